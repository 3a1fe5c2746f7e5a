"""Gives a continued run's earlier items to the project again.

A pipeline that opens its file with "w", or that drops repeats, starts from nothing in each process.
Fed the earlier items first, it ends as it would have if the run had never been interrupted.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import orjson
from scrapy import Request, signals
from scrapy.http import HtmlResponse, Response

from crawld.engine.component import Crawler
from crawld.scrapy_bridge.feeds import Feeds
from crawld.scrapy_bridge.hooks import receivers
from crawld.scrapy_bridge.items import Pipelines
from crawld.scrapy_bridge.pickles import Pickles, Unpicklable
from crawld.scrapy_bridge.project import Project
from crawld.scrapy_bridge.starts import STARTS_FILE
from crawld.scrapy_bridge.tasks import start_task
from crawld.store import layout

ITEMS_FILE = "scrapy-items.replay"  # of a run
_FIRST_RUN: Final = "scrapy_first_run"
_READ_BYTES = 2**20


class Replay:
    """Stores items with their pages: as the spider gave them, or only for FEEDS as they ended."""

    def __init__(
        self,
        crawler: Crawler,
        project: Project,
        pipelines: Pipelines,
        feeds: Feeds,
        pickles: Pickles,
    ) -> None:
        self._crawler = crawler
        self._project = project
        self._pipelines = pipelines
        self._pickles = pickles
        self._feeds = feeds
        self._has_warned = False
        self.wants_given = self.wants_final = False

    async def open(self) -> None:
        """Before the project opens its files."""
        crawler, run = self._crawler, self._crawler.run
        before = run.kept.get(_FIRST_RUN, run.number)
        # An extra run for failed pages gives few items, and must not leave a file with only those.
        if not run.retry:
            run.kept[_FIRST_RUN] = run.number
            await asyncio.to_thread(_delete_files, crawler.directory, range(before, run.number))
        await asyncio.to_thread(self._feeds.sizes.rewind, run.kept.setdefault(_FIRST_RUN, before))

    async def run(self) -> None:
        """Once the spider is open, and its signal handlers are connected."""
        crawler, project = self._crawler, self._project
        table = crawler.settings.scrapy
        has_takers = bool(project.pipelines or receivers(project.crawler, signals.item_scraped))
        self.wants_given = bool(table and table.replay and has_takers)
        self.wants_final = bool(self._feeds.exporters) and not self.wants_given
        if not (self.wants_given or self.wants_final):
            return
        stats, count = dict(crawler.stats.get_stats()), 0
        limit = project.crawler.settings.getint("CONCURRENT_ITEMS")
        busy: set[asyncio.Task[Any]] = set()
        async for is_final, item, response in self._stored():
            count += 1
            await asyncio.sleep(0)  # or a pipeline that blocks would make the worker look hung
            if is_final or self.wants_final:
                self._feeds.export(item)
            elif self._pipelines.may_wait:
                busy.add(
                    start_task(
                        crawler.internals, self._pipelines.process(item, response, quiet=True)
                    )
                )
                if len(busy) >= limit:
                    _, busy = await asyncio.wait(busy, return_when=asyncio.FIRST_COMPLETED)
            else:
                await self._pipelines.process(item, response, quiet=True)
        await asyncio.gather(*busy)
        if count:
            _put_back_counts(crawler.stats.get_stats(), stats)
            crawler.log.info("Gave the project %d earlier items again", count)

    def line_for(self, item: Any, response: Response | None) -> bytes | None:
        try:
            text = self._pickles.as_text(self._pickles.dump(item))
        except Unpicklable as error:
            self._warn(f"An item cannot be stored, so a continued run will not replay it: {error}")
            return None
        page = response and [response.url, response.status]
        return orjson.dumps(self._pickles.seal([self.wants_final, text, page])) + b"\n"

    def store(self, lines: list[bytes]) -> None:
        """With the page in hand, so that they are there if and only if it is."""
        if lines:
            self._crawler.internals.append(ITEMS_FILE, b"".join(lines), with_page=True)

    async def _stored(self) -> AsyncIterator[tuple[bool, Any, Response | None]]:
        internals, run = self._crawler.internals, self._crawler.run
        for number in range(run.kept[_FIRST_RUN], run.number + 1):
            offset = 0
            while lines := await internals.read(number, ITEMS_FILE, offset, _READ_BYTES):
                offset += len(lines)
                for line in lines.splitlines():
                    try:
                        is_final, text, page = self._pickles.unseal(orjson.loads(line))
                        yield is_final, self._pickles.load(text), page and _response_of(*page)
                    except (Unpicklable, ValueError) as error:
                        self._warn(f"An earlier item no longer loads, so is not replayed: {error}")

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._crawler.log.warning("%s", message)


def _response_of(url: str, status: int) -> Response:
    """For handlers of item_scraped, which often note where an item came from. It has no body."""
    return HtmlResponse(url, status, encoding="utf-8", request=Request(url or "data:,"))


def _delete_files(directory: Path, runs: range) -> None:
    for number in runs:
        for name in (ITEMS_FILE, STARTS_FILE):
            with suppress(OSError):
                (layout.run_directory(directory, number) / name).unlink()


def _put_back_counts(stats: dict[str, Any], before: dict[str, Any]) -> None:
    """What the pipelines counted for these items was stored with their pages."""
    for key, value in list(stats.items()):
        if type(value) is int and key in before:
            stats[key] = before[key]
        elif type(value) is int:
            del stats[key]
