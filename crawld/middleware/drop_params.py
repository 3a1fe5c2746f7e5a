"""Takes session and tracking parameters out of URLs, so that one page has one address."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_plus

from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

# Servers add these to links until they see their cookie come back. No name here has another use,
# as "sid" has.
_SESSION = r"(?i:jsessionid|phpsessid|aspsessionid[a-z]*|cfid|cftoken|oscsid|zenid)"
_ANY_SESSION = re.compile(rf"[;?&]{_SESSION}=")
_SESSION_IN_PATH = re.compile(rf";{_SESSION}=[^;/]*")


class ParamFilter:
    """Names may hold `*`. The rest of the URL stays as it was written."""

    def __init__(self, names: Sequence[str], *, sessions: bool = True) -> None:
        patterns = [fnmatch.translate(name.replace("[", "[[]")) for name in names]
        self._unwanted = re.compile("|".join(patterns + [f"{_SESSION}$"] * sessions) or "(?!)")
        self._sessions = sessions

    def strip(self, url: str) -> str:
        address, hash_sign, fragment = url.partition("#")
        path, question_mark, query = address.partition("?")
        if self._sessions and ";" in path:
            path = _SESSION_IN_PATH.sub("", path)
        if not query:
            return f"{path}{question_mark}{hash_sign}{fragment}"
        pairs = query.split("&")
        kept = [one for one in pairs if not self._unwanted.match(unquote_plus(one.split("=")[0]))]
        return f"{path}{'?' if kept else ''}{'&'.join(kept)}{hash_sign}{fragment}"


class DropParams(Middleware):
    """Drops the job's `drop_params`, and well-known session IDs.

    Where the job keeps no cookies, the ID is all that holds a session, and it stays.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        job = crawler.settings
        self._has_names = bool(job.scope.drop_params)
        self._filter = ParamFilter(job.scope.drop_params, sessions=job.http.cookies is not False)

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Any]:
        return map(self._clean, start_requests)

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        for output in result:
            if isinstance(output, Request) and (self._has_names or "=" in output.url):
                return list(map(self._clean, result))
        return result

    def _clean(self, output: Any) -> Any:
        if not isinstance(output, Request):
            return output
        if not (self._has_names or ("=" in output.url and _ANY_SESSION.search(output.url))):
            return output
        url = self._filter.strip(output.url)
        return output if url == output.url else output.replace(url=url)
