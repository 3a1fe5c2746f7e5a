"""The first requests of a job: `start`, `start_file`, `start_from` and `sitemaps`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred

from crawld.config.arguments import combinations
from crawld.config.job_secrets import note_keys
from crawld.config.pages import Start
from crawld.config.placeholders import Pattern, as_text
from crawld.config.sources import strings_in
from crawld.engine.component import Crawler
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.url_patterns import found_in
from crawld.http.urls import encode_query, is_web, normalize, resolve
from crawld.selector import DocumentError
from crawld.spider.arguments import META_KEY, of_this_run
from crawld.spider.base import PageError
from crawld.spider.requests import build_request, first_kind, kind_meta
from crawld.util.clock import sleep

if TYPE_CHECKING:
    from crawld.spider.start_rows import RowUrl

SITEMAP_KIND = "_sitemap"
MAX_SITEMAP_LEVELS = 5

_CALLBACK = "_parse_sitemap"
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]+")


class Sources:
    """Makes the requests that a run begins with, and reads the sitemaps among them."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._job = job = crawler.settings
        self._matches = [(page.match, kind) for kind, page in job.pages.items() if page.match]
        self._encoding = job.http.typed_encoding
        self._start_file = self._other_job = None
        if file := job.start_file:
            from crawld.spider.start_file import StartFile

            self._start_file = StartFile(crawler, file if isinstance(file, Path) else file.path)
        if job.start_from:
            from crawld.spider.start_from import OtherJobsItems

            self._other_job = OtherJobsItems(crawler, job.start_from)

    def lend_to(self, spider: object) -> None:
        """Adds the sitemap callback to the spider, where a queued request looks for it by name."""
        setattr(spider, _CALLBACK, self._parse_sitemap)
        vars(spider)["_source_urls"] = self._unwritten_urls  # for the `sources` middleware

    def requests(self) -> Iterator[Request | PageError | Deferred[None] | None]:
        """A skipped URL gives None, so that the engine can pause. It waits for a Deferred."""
        crawler, job, of_run = self._crawler, self._job, of_this_run(self._crawler)
        yield from self.starts()
        for written in job.sitemaps:
            pattern = Pattern(written, job.args)
            for chosen in combinations(pattern.names, crawler.arguments):
                for url in pattern.urls(crawler.arguments | chosen, crawler.times, self._encoding):
                    yield _with_arguments(_sitemap_request(url, level=1), of_run | chosen)
        for entry in self._entries():
            if isinstance(entry, PageError | Deferred):
                yield entry
                continue
            url, own = (entry, of_run) if isinstance(entry, str) else (entry[0], of_run | entry[1])
            note_keys(job.secrets, url, is_listed=True)
            request = self._listed(url)
            yield request and _with_arguments(request, own)

    def starts(self) -> Iterator[Request]:
        """Those of `start` alone."""
        crawler, of_run = self._crawler, of_this_run(self._crawler)
        for start in self._job.start:
            pattern = Pattern(start.url, self._job.args)
            in_body = self._names_in([start.post_form, start.post_json])
            names = dict.fromkeys([*pattern.names, *in_body])
            # Headers are no part of a fingerprint, so the dupefilter would let only one through.
            only_in_headers = [
                name
                for name in self._names_in(start.headers)
                if name not in names and isinstance(crawler.arguments[name], list)
            ]
            for chosen in combinations([*names, *only_in_headers], crawler.arguments):
                for request in self._start(start, pattern, crawler.arguments | chosen):
                    request.dont_filter = start.dont_filter or bool(only_in_headers)
                    yield _with_arguments(request, of_run | chosen)

    def _start(self, start: Start, url: Pattern, values: Mapping[str, Any]) -> Iterator[Request]:
        kind = start.kind or first_kind(self._job)
        form = self._filled(start.post_form, values, keeps_types=False)
        json = self._filled(start.post_json, values, keeps_types=True)
        headers = self._filled(start.headers, values, keeps_types=False)
        options: dict[str, Any] = {
            "kind": kind,
            "meta": kind_meta(self._job, kind),
            # An argument must not start a header of its own.
            "headers": {name: _CONTROLS.sub(" ", text) for name, text in headers.items()},
        }
        if form:
            options["encoding"] = self._encoding
        for written in url.urls(values, self._crawler.times, self._encoding):
            yield build_request(encode_query(written, self._encoding), start, form, json, **options)

    def _names_in(self, data: Any) -> list[str]:
        patterns = (Pattern(text, self._job.args, ranges=False) for text in strings_in(data))
        return list(dict.fromkeys(name for pattern in patterns for name in pattern.names))

    def _filled(self, data: Any, values: Mapping[str, Any], *, keeps_types: bool) -> Any:
        if isinstance(data, dict):
            return {k: self._filled(v, values, keeps_types=keeps_types) for k, v in data.items()}
        if isinstance(data, list):
            return [self._filled(member, values, keeps_types=keeps_types) for member in data]
        if isinstance(data, str) and (pattern := Pattern(data, values, ranges=False)):
            value = next(pattern.values(values, self._crawler.times, 1))
            return value if keeps_types else as_text(value)
        return data

    def _unwritten_urls(self) -> Iterator[str | Deferred[None]]:
        """The start URLs whose hosts are not written in the job file."""
        for number, url in enumerate(self._crawler.spider.start_urls, 1):
            with suppress(ValueError):
                yield normalize(url)
            if number % 1000 == 0:
                yield sleep(self._crawler.reactor, 0)
        for entry in self._entries(quietly=True):
            if isinstance(entry, Deferred):
                yield entry
            elif not isinstance(entry, PageError):
                url = entry if isinstance(entry, str) else entry.url
                if not self._matches or self.kind_for(url):
                    yield url

    def _entries(
        self, *, quietly: bool = False
    ) -> Iterator[str | RowUrl | PageError | Deferred[None]]:
        """What `start_file` and `start_from` list."""
        if self._start_file or self._other_job:
            from crawld.spider.url_list import read_on_thread

            yield from read_on_thread(self._crawler.reactor, self._read_entries(quietly))

    def _read_entries(self, quietly: bool) -> Iterator[str | RowUrl | PageError]:
        from crawld.spider.start_rows import RowUrls, read_rows
        from crawld.spider.url_list import at_least_one, read_urls, table_advice

        crawler, job, file = self._crawler, self._job, self._start_file
        if file and (table := job.start_table):
            urls = RowUrls(table.template, crawler.arguments, crawler.times, self._encoding)
            rows = read_rows(file, job, urls)
            yield from at_least_one(rows, str(file), "row of start_file gives")
        elif file:
            if not quietly and (advice := table_advice(file)):
                crawler.reactor.callFromThread(crawler.log.warning, "%s", advice)
            yield from read_urls(file, self._encoding)
        if self._other_job and (source := job.start_from):
            urls = RowUrls(source.template, crawler.arguments, crawler.times, self._encoding)
            label = f"the job {source.job}"
            yield from at_least_one(self._other_job.urls(urls), label, f"item of {label} gives")

    def kind_for(self, url: str) -> str | None:
        """The first kind whose `match` is in the URL."""
        return next((kind for pattern, kind in self._matches if found_in(pattern, url)), None)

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


def _with_arguments(request: Request, arguments: dict[str, Any]) -> Request:
    if arguments:
        request.meta[META_KEY] = arguments
    return request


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
