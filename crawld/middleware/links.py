"""Cleans up or drops the links that a page gives: session IDs, crawler traps and `nofollow`."""

import fnmatch
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote_plus

from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, IgnoreRequest, NotConfigured
from crawld.extract.robots_tags import says_nofollow
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware, count_dropped, meta_words
from crawld.middleware.robots import product_token

# Servers add these session IDs to links until they see their cookie come back. Names with other
# uses too, such as "sid", are left out.
_SESSION = r"(?i:jsessionid|phpsessid|aspsessionid[a-z]*|cfid|cftoken|oscsid|zenid)"
_ANY_SESSION = re.compile(rf"[;?&]{_SESSION}=")
_SESSION_IN_PATH = re.compile(rf";{_SESSION}=[^;/]*")

MAX_URL_LENGTH = 4096
MAX_REPEATS = 4  # of one segment, in a path that is longer than that of the linking page
MAX_FILLER_REPEATS = 6  # once a path has this many repeats in all, fillers count as repeats too
MAX_REPEATS_EVER = 32  # of one segment, in any path

# Fillers are segments that repeat in ordinary paths: /2020/1/1/1/1/1, /list/0/0/all/-/-.
_FILLER = re.compile(r"[-_\d]*|all|any", re.IGNORECASE)
_TRAP_CAUSES = {
    "url_length": f"the URL is longer than {MAX_URL_LENGTH:,} bytes",
    "repeated_segments": "the path grows by repeating one of its segments",
}


class ParamFilter:
    """Removes parameters from URLs, and leaves the rest as written. Names may hold `*`."""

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

    If the job keeps no cookies, session IDs stay, because nothing else holds the session.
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


def trap_in(url: str, parent: str | None = None) -> str | None:
    """The name of the limit that a URL breaks, if any. `parent` is the page that links to it."""
    if len(url) > MAX_URL_LENGTH:
        return "url_length"
    if url.count("/") > MAX_REPEATS + 2:
        segments = _segments(url)
        if len(segments) - len(set(segments)) >= MAX_REPEATS:
            before = segments[:-1] if parent is None else _segments(parent)
            return "repeated_segments" if _is_growing(segments, before) else None
    return None


def _segments(url: str) -> list[str]:
    return url.partition("#")[0].partition("?")[0].removesuffix("/").split("/")[3:]


def _is_growing(segments: list[str], before: list[str]) -> bool:
    """A path that merely repeats itself is one page. A trap adds a repeat with every link."""
    counts, earlier = Counter(segments), Counter(before)
    if max(counts.values()) > MAX_REPEATS_EVER:
        return True
    is_long = len(before) - len(earlier) >= MAX_FILLER_REPEATS
    return len(segments) > len(before) and any(
        count > MAX_REPEATS
        and count > earlier[segment] > 1
        and (is_long or not _FILLER.fullmatch(segment))
        for segment, count in counts.items()
    )


class Traps(Middleware):
    """Drops and counts the endless URLs that broken relative links and growing queries make."""

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        page = response.url
        return [one for one in result if not (isinstance(one, Request) and self._caught(one, page))]

    def process_request(self, request: Request) -> None:
        if hops := request.meta.get("redirect_urls"):
            page = request.meta.get("referrer") or hops[0]
            if trap := self._caught(request, hops[-1]) or self._caught(request, page):
                if request.is_start:
                    raise DownloadError(f"after a redirect, {_TRAP_CAUSES[trap]}", "trap")
                raise IgnoreRequest(_TRAP_CAUSES[trap])

    def _caught(self, request: Request, parent: str) -> str | None:
        trap = trap_in(request.url, parent)
        # A file has no links to follow, and often has a path such as /0/0/0/0/0/1.jpg.
        if trap is None or request.meta.get("any_host"):
            return None
        count_dropped(self.crawler, f"traps/{trap}", request.url, _TRAP_CAUSES[trap])
        return trap


class NoFollow(Middleware):
    """Follows no link from a page whose robots meta tag or X-Robots-Tag says `nofollow`."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not crawler.settings.http.robots:
            raise NotConfigured
        self._token = product_token(crawler.settings.http.user_agent)

    def process_spider_input(self, response: Response) -> None:
        meta = response.meta
        meta.pop("nofollow", None)  # a spider may have copied it from another page
        if meta.get("any_host") or meta.get("dont_obey_robotstxt"):
            return
        words = meta_words(response)
        may_say = "nofollow" in words or "none" in words or b"X-Robots-Tag" in response.headers
        if may_say and says_nofollow(response, self._token):
            meta["nofollow"] = True
            # A later 304 would bring the page's links back, without the tag that forbids them.
            response.headers.pop(b"ETag")
            response.headers.pop(b"Last-Modified")

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        if not (response.meta.get("nofollow") and any(map(_is_link, result))):
            return result
        self.crawler.stats.inc_value("robotstxt/nofollow")
        if self.crawler.stats.get_value("robotstxt/nofollow") == 1:
            self.crawler.log.warning("%s says nofollow, so its links are left", response.url)
        kept = [output for output in result if not _is_link(output)]
        self.crawler.stats.inc_value("nofollow/filtered", len(result) - len(kept))
        return kept


def _is_link(output: Any) -> bool:
    """Forms that are posted, and a page's files, are not links."""
    return (
        isinstance(output, Request) and output.method == "GET" and not output.meta.get("any_host")
    )
