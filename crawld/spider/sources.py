"""The first requests of a job: `start`, `start_file` and `sitemaps`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from twisted.internet.defer import Deferred

from crawld.config.job_secrets import note_keys
from crawld.config.placeholders import expand
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import encode_query, is_web, normalize, resolve
from crawld.selector import DocumentError
from crawld.spider.base import PageError
from crawld.spider.requests import build_request, first_kind, kind_meta, typed_encoding
from crawld.util.clock import sleep, wall_time

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

SITEMAP_KIND = "_sitemap"
MAX_SITEMAP_LEVELS = 5

_CALLBACK = "_parse_sitemap"


class Sources:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._job = job = crawler.settings
        self._matches = [(page.match, kind) for kind, page in job.pages.items() if page.match]
        self._encoding = typed_encoding(job)
        self._start_file = None
        if job.start_file:
            from crawld.spider.start_file import StartFile

            self._start_file = StartFile(crawler, job.start_file)

    def lend_to(self, spider: object) -> None:
        """A queued request names its callback, so that must be found on the spider."""
        setattr(spider, _CALLBACK, self._parse_sitemap)
        vars(spider)["_source_urls"] = self._unwritten_urls  # for the `sources` middleware

    def requests(self) -> Iterator[Request | PageError | Deferred[None] | None]:
        """A skipped URL gives None, which lets the engine breathe; a Deferred is waited for."""
        job = self._job
        yield from self.starts()
        for pattern in job.sitemaps:
            for url in expand(pattern, self._today()):
                yield _sitemap_request(url, level=1)
        for line in self._lines():
            if isinstance(line, str):
                note_keys(job.secrets, line, is_listed=True)
            yield self._listed(line) if isinstance(line, str) else line

    def starts(self) -> Iterator[Request]:
        """Those of `start` alone."""
        job = self._job
        for start in job.start:
            kind = start.kind or first_kind(job)
            options = {"kind": kind, "meta": kind_meta(job, kind), "dont_filter": start.dont_filter}
            if start.post_form:
                options["encoding"] = self._encoding
            for written in expand(start.url, self._today()):
                url = encode_query(written, self._encoding)
                yield build_request(url, start, start.post_form, start.post_json, **options)

    def _unwritten_urls(self) -> Iterator[str | Deferred[None]]:
        """The start URLs whose hosts are not written in the job file."""
        for number, url in enumerate(self._crawler.spider.start_urls, 1):
            with suppress(ValueError):
                yield normalize(url)
            if number % 1000 == 0:
                yield sleep(self._crawler.reactor, 0)
        for line in self._lines():
            if isinstance(line, str) and self._matches and not self.kind_for(line):
                continue
            if not isinstance(line, PageError):
                yield line

    def _lines(self) -> Iterator[str | PageError | Deferred[None]]:
        if self._start_file:
            from crawld.spider.url_list import read_urls_aside

            yield from read_urls_aside(self._crawler.reactor, self._start_file, self._encoding)

    def kind_for(self, url: str) -> str | None:
        """The first kind whose `match` is in the URL."""
        return next((kind for pattern, kind in self._matches if pattern.search(url)), None)

    def _today(self) -> date:
        """The day on which the run began, so that it has the same URLs when it is continued."""
        crawler = self._crawler
        zone = ZoneInfo(self._job.timezone) if self._job.timezone else None
        now = datetime.fromtimestamp(wall_time(crawler.reactor), zone)
        return date.fromisoformat(crawler.run.notes.setdefault("today", now.date().isoformat()))

    def _listed(self, url: str, changed_at: float | None = None) -> Request | None:
        job = self._job
        kind = self.kind_for(url) if self._matches else first_kind(job)
        if self._matches and kind is None:
            self._crawler.stats.inc_value("sources/unmatched")
            return None
        page = job.pages.get(kind or "")
        return Request(
            url.partition("#")[0],
            kind=kind,
            meta=kind_meta(job, kind),
            revisit=job.revisit if page is None or page.revisit is None else page.revisit,
            changed_at=changed_at,
        )

    def _parse_sitemap(
        self, response: Response, level: int
    ) -> Iterator[Request | PageError | None]:
        from crawld.extract.sitemaps import read_sitemap

        stats = self._crawler.stats
        try:
            for entry in read_sitemap(response.body, response.url):
                url = resolve(response.url, entry.link)
                if url is None or not is_web(url):
                    stats.inc_value("sitemap/bad_urls")
                    yield None
                elif not entry.is_sitemap:
                    stats.inc_value("sitemap/urls")
                    yield self._listed(url, entry.changed_at)
                elif level < MAX_SITEMAP_LEVELS:
                    yield _sitemap_request(url, level + 1)
                else:
                    yield PageError(f"sitemaps are nested more than {MAX_SITEMAP_LEVELS} deep")
        except DocumentError as error:
            yield PageError(str(error))


def _sitemap_request(url: str, level: int) -> Request:
    from crawld.extract.sitemaps import MAX_SIZE

    return Request(
        url,
        _CALLBACK,
        kind=SITEMAP_KIND,
        meta={"any_host": True, "download_maxsize": MAX_SIZE},
        cb_kwargs={"level": level},
        # The pages that one sitemap lists go first, which keeps the queue short.
        priority=-1,
        revisit=None if level == 1 else "always",
    )
