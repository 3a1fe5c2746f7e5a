"""Takes session and tracking parameters out of URLs, so that one page has one address."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_plus

from crawld.exceptions import NotConfigured
from crawld.middleware.base import Middleware
from crawld.request import Request
from crawld.response import Response

if TYPE_CHECKING:
    from crawld.crawler import Crawler


class ParamFilter:
    """Names may hold `*`. The rest of the query stays as it was written."""

    def __init__(self, names: Sequence[str]) -> None:
        patterns = (fnmatch.translate(name.replace("[", "[[]")) for name in names)
        self._unwanted = re.compile("|".join(patterns) or "(?!)")

    def strip(self, url: str) -> str:
        address, hash_sign, fragment = url.partition("#")
        path, _, query = address.partition("?")
        if not query:
            return url
        pairs = query.split("&")
        kept = [one for one in pairs if not self._unwanted.match(unquote_plus(one.split("=")[0]))]
        return f"{path}{'?' if kept else ''}{'&'.join(kept)}{hash_sign}{fragment}"


class DropParams(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not (names := crawler.settings.scope.drop_params):
            raise NotConfigured
        self._filter = ParamFilter(names)

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Any]:
        return map(self._clean, start_requests)

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        return [self._clean(output) for output in result]

    def _clean(self, output: Any) -> Any:
        if isinstance(output, Request) and (url := self._filter.strip(output.url)) != output.url:
            return output.replace(url=url)
        return output
