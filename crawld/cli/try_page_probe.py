"""What `crawld try` puts into a crawl to make it read one page, and no more."""

from __future__ import annotations

import mimetypes
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import click

from crawld import signals
from crawld.config import Job
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError, IgnoreRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import encode_query, is_web, normalize
from crawld.middleware.scope import SourceSites
from crawld.spider.arguments import META_KEY, of_this_run
from crawld.spider.requests import first_kind, kind_meta
from crawld.spider.sources import Sources

_STARTS_SEARCHED = 10_000
_SAVED_FROM = re.compile(rb"<!-- saved from url=\(\d+\)(\S+) -->")  # as browsers write it
_IS_SAVED = "saved_page"


@dataclass(frozen=True)
class SavedPage:
    """A file that stands in for a response."""

    path: Path
    body: bytes

    @classmethod
    def read(cls, path: Path, most: int) -> Self:
        try:
            with path.open("rb") as file:
                body = file.read(most + 1)
        except OSError as error:
            raise CrawldError(f"cannot read {path}: {error.strerror}") from None
        if len(body) > most:
            raise CrawldError(f"{path} is larger than [http] max_size, which is {most:,} bytes")
        return cls(path, body)

    @property
    def own_url(self) -> str | None:
        """Where the page says that it came from."""
        with suppress(ValueError):
            if found := _SAVED_FROM.search(self.body, 0, 1024):
                url = found[1].decode()
            else:
                page = self.response(Request("http://localhost/"))
                url = page.css('link[rel="canonical"]::attr(href)').get("") if page.is_html else ""
            return normalize(url) if is_web(url) else None
        return None

    def response(self, request: Request, encoding: str | None = None) -> Response:
        kind, compression = mimetypes.guess_type(self.path.name)
        # Anything else, such as page.php or page.txt, is known by how it starts.
        is_known = re.search("html|xml|json|csv", kind or "") and not compression
        headers = {"Content-Type": kind} if is_known else {}
        return Response(request.url, 200, headers, self.body, request, encoding)


def url_or_file(given: str, job: Job | None) -> str | Path:
    """Raises BadParameter if it is neither."""
    if "://" not in given and Path(given).exists():
        return Path(given)
    try:
        url = normalize(encode_query(given, job.http.typed_encoding if job else "utf-8"))
        if not is_web(url):
            raise ValueError(f"{given!r} does not begin with http:// or https://")
    except ValueError as error:
        cause = str(error) if "://" in given else f"there is no such file, and {error}"
        raise click.BadParameter(cause, param_hint="URL or FILE") from None
    return url


class Probe:
    """Lets one start request through, and keeps for itself the requests that its page gives."""

    def __init__(self, crawler: Crawler) -> None:
        self.response: Response | None = None
        self.links: dict[str, Request] = {}
        self.dropped: list[Any] = []
        self._crawler = crawler
        self._url: str | None = None
        self._kind: str | None = None
        self._saved: SavedPage | None = None
        self._started = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Probe:
        probe = cls(crawler)
        crawler.signals.connect(lambda item: probe.dropped.append(item), signals.item_dropped)
        crawler.signals.connect(
            lambda: crawler.engine.close_spider(reason="finished"), signals.spider_idle
        )
        return probe

    def aim(self, url: str | None, kind: str | None, saved: SavedPage | None) -> None:
        spider = self._crawler.spider
        kinds = [name for name in spider.page_kinds if not name.startswith("_")]
        if kind and kinds and kind not in kinds:
            message = f"the job has no kind {kind!r}; it has {', '.join(kinds)}"
            raise click.BadParameter(message, param_hint="--kind")
        if kind and not kinds and not callable(getattr(spider._own, kind, None)):
            raise click.BadParameter(f"the spider has no method {kind!r}", param_hint="--kind")
        self._url, self._kind, self._saved = url, kind, saved

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Request]:
        if self._started or not (request := self._choose(start_requests)):
            return
        self._started = True
        if self._kind:
            request = self._read_as(self._kind, request)
        elif self._saved and (request.kind or "").startswith("_"):  # a sitemap's
            request = self._read_as(first_kind(self._crawler.settings) or "parse", request)
        if self._saved:
            SourceSites(self._crawler).add(request.url)  # as fetching it would have done
            request.meta |= {_IS_SAVED: True, "dont_redirect": True, "dont_check_blocked": True}
            request.meta |= {"render": False, "wait_for": None}
        yield request

    def process_request(self, request: Request) -> Response | None:
        if not self._saved:
            return None
        if not request.meta.get(_IS_SAVED):
            raise IgnoreRequest("nothing is fetched for a saved page")
        return self._saved.response(request)

    def _choose(self, start_requests: Iterable[Any]) -> Request | None:
        """A start request is taken whole where one fits: it may have a body, kind and arguments."""
        job = self._crawler.settings
        sources = Sources(self._crawler)
        for start in islice(sources.starts(), _STARTS_SEARCHED):
            if start.url == self._url or (not self._url and start.kind == self._kind):
                return start
        requests = (one for one in start_requests if isinstance(one, Request))
        if not self._url:
            return next(requests, None)
        with suppress(CrawldError):  # a list that cannot be read need not keep us from this URL
            for start in islice(
                requests, _STARTS_SEARCHED if job.start_table or job.start_from else 0
            ):
                if start.url == self._url:
                    return start
        first = next(sources.starts(), None)
        arguments = first.meta.get(META_KEY) if first else of_this_run(self._crawler)
        request = Request(self._url, meta={META_KEY: arguments} if arguments else {})
        kind = sources.kind_for(self._url) or first_kind(job)
        return self._read_as(kind, request) if kind else request

    def _read_as(self, kind: str, request: Request) -> Request:
        job = self._crawler.settings
        if job.scrapy:
            return request.replace(kind=kind, meta=request.meta | {"scrapy_callback": kind})
        if not self._crawler.spider.page_kinds:
            return request.replace(callback=kind)
        meta = kind_meta(job, kind) | {k: v for k, v in request.meta.items() if k == META_KEY}
        return request.replace(kind=kind, meta=meta, callback=None, cb_kwargs={})

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        self.response = response
        for output in result:
            if isinstance(output, Request):
                self.links.setdefault(output.fingerprint, output)
        return [output for output in result if not isinstance(output, Request)]
