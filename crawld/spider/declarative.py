"""The spider that a job file's [pages] compile to."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

from crawld import signals
from crawld.exceptions import DropItem
from crawld.extract.fields import Tally
from crawld.http.response import Response
from crawld.spider.arguments import META_KEY, PageArguments
from crawld.spider.base import PageError, PageKind, Spider
from crawld.spider.files import Files
from crawld.spider.kinds import Kind, Reading, TitleAndStatus
from crawld.spider.requests import DEFAULT_KIND
from crawld.spider.sources import SITEMAP_KIND, Sources
from crawld.util.threads import BlockingThread

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class DeclarativeSpider(Spider):
    """Gives each response to its kind, and passes on the items and requests that it holds."""

    page_kinds: dict[str, PageKind]

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        job = crawler.settings
        self.name = job.name
        tally = Tally(crawler.stats, crawler.log)
        self._kinds = {name: Kind(job, name, rule, tally) for name, rule in job.pages.items()}
        self._kinds = self._kinds or {DEFAULT_KIND: TitleAndStatus(job, DEFAULT_KIND, tally)}
        self.page_kinds = {name: kind.page_kind for name, kind in self._kinds.items()} | {
            SITEMAP_KIND: PageKind(revisit="always", leads=True, follow_hash=job.crawl_hash)
        }
        self._arguments = PageArguments(job, crawler)
        for name, rule in job.pages.items():
            if used := self._arguments.in_items_of(rule):
                self.page_kinds[name] = replace(self.page_kinds[name], arguments=used)
        self._files = Files(crawler)
        self._sources = Sources(crawler)
        self._sources.lend_to(self)
        if any(kind.date_locales for kind in self._kinds.values()):
            crawler.signals.connect(self._load_date_languages, signals.spider_opened)

    async def _load_date_languages(self) -> None:
        from crawld.extract.dates import load_languages

        worker = BlockingThread(self.crawler.reactor, "dates")
        try:
            for locale in {one for kind in self._kinds.values() for one in kind.date_locales}:
                await worker.call(load_languages, locale)
        finally:
            worker.stop()

    def start_requests(self) -> Iterator[Any]:
        return self._sources.requests()

    def parse(self, response: Response, **cb_kwargs: Any) -> Any:
        # A request from elsewhere, such as the console, may have no kind.
        kind = self._kinds.get(response.request.kind or "") or next(iter(self._kinds.values()))
        reading = Reading(
            response,
            cb_kwargs.get("carried", {}),
            cb_kwargs.get("hidden", []),
            self._arguments.of(response.meta.get(META_KEY, {})),
        )
        if kind.wants_files:
            return self._with_files(kind, reading)
        return chain(kind.read(reading), self._outputs(kind, reading))

    async def _with_files(self, kind: Kind, reading: Reading) -> AsyncIterator[Any]:
        for pause in kind.read(reading):
            yield pause
        # Its tree would otherwise stay in memory, and keep other pages out, while the files come.
        links = sum(len(lead.urls) + len(lead.requests) for lead in reading.leads)
        self.crawler.internals.free_document(len(reading.items) + links)
        response = reading.response
        failures: list[str] = []
        for item in reading.items:
            if not kind.fields.missing(item):
                item.update(await self._files.fetch_into(item, response, failures))
        for lead in reading.leads:
            if lead.urls or lead.requests:
                lead.carried = await self._files.fetch_into(lead.carried, response, failures)
        for failure in failures:
            yield PageError(failure)
        for output in self._outputs(kind, reading):
            yield output

    def _outputs(self, kind: Kind, reading: Reading) -> Iterator[Any]:
        response = reading.response
        if reading.content:
            self.crawler.internals.note_content(reading.content)
        for item in reading.items:
            missing = kind.fields.missing(item)
            yield self._drop(item, missing, response) if missing else kind.kept(item, reading)
        for lead in reading.leads:
            if (lead.urls or lead.requests) and (missing := lead.rule.carry.missing(lead.carried)):
                yield self._drop(lead.carried, missing, response)
            else:
                yield from lead.new_requests(self.crawler.internals.unseen)
        if reading.next_page:
            yield reading.next_page
        if reading.error:
            yield PageError(reading.error)

    def _drop(self, item: dict[str, Any], missing: list[str], response: Response) -> PageError:
        names = ", ".join(map(repr, missing))
        cause = f"no value for the required field{'s' * (len(missing) > 1)} {names}"
        self.crawler.signals.send(
            signals.item_dropped,
            item=item,
            response=response,
            exception=DropItem(cause),
            spider=self,
        )
        return PageError(cause)
