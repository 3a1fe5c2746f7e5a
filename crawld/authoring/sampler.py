"""The extension that keeps sample pages. Every run loads it, so it imports none of the search."""

from bisect import insort
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import orjson

from crawld.authoring import samples
from crawld.authoring.samples import KindSamples, Sample
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError, NotConfigured
from crawld.extensions.base import Extension
from crawld.http.response import Response
from crawld.spider.arguments import META_KEY, PageArguments
from crawld.store.content import NO_VALUE

PAGES_PER_KIND = 20
BYTES_PER_KIND = 4 << 20
BYTES_PER_JOB = 16 << 20
# For so long, samples outlive runs that pass although they look like a redesign.
HELD_SECONDS = 30 * 86_400

_OF_AN_OPEN_RUN = ".samples-open.zip"
_NEARLY_ALWAYS, _SELDOM = 0.9, 0.3


@dataclass(slots=True)
class _Chosen:
    """A page that is a sample unless one of lower rank displaces it."""

    rank: int
    response: Response
    filled: list[str]
    items: list[dict[str, Any]] | None


class Sampler(Extension):
    """Holds a few pages of each kind in memory, and stores them if the run passes."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._job = job = crawler.settings
        if not job.pages:
            raise NotConfigured
        self._room = min(BYTES_PER_KIND, BYTES_PER_JOB // len(job.pages))
        self._chosen: dict[str, list[_Chosen]] = {kind: [] for kind in job.pages}
        self._cutoff = dict.fromkeys(job.pages, 1 << 32)  # no page of this rank or above is taken
        self._rules = {kind: job.secrets.mask_data(one.dump()) for kind, one in job.pages.items()}
        self._calling = {
            kind for kind, rules in self._rules.items() if b'"call":' in orjson.dumps(rules)
        }
        # Rows slide from a list's page to the next, so its first pages are of most use together.
        self._lists = {kind for kind, one in job.pages.items() if one.each or not one.has_items}
        self._arguments = PageArguments(job, crawler)
        self._pages_seen = 0
        self._is_judged = False

    def process_spider_output(self, response: Response, outputs: list[Any]) -> list[Any]:
        request = response.request
        kind = request.kind or ""
        self._pages_seen += 1
        # The lowest checksums are a fair draw from the site, and the same one in each run.
        is_list = kind in self._lists
        rank = self._pages_seen if is_list else crc32(request.body, crc32(request.url.encode()))
        if rank < self._cutoff.get(kind, 0) and 0 < len(response.body) <= self._room:
            self._take(kind, rank, response, [one for one in outputs if type(one) is dict])
        return outputs

    def _take(self, kind: str, rank: int, response: Response, items: list[dict[str, Any]]) -> None:
        if response.status >= 300 and not items:
            return
        names = self._job.pages[kind].item_fields
        filled = [name for name in names if any(item.get(name) not in NO_VALUE for item in items)]
        kept = deepcopy(items) if kind in self._calling else None  # pipelines may change them
        bare = response.replace(encoding=response.encoding)  # without its parsed document
        if arguments := self._arguments.of(response.meta.get(META_KEY, {})):
            meta = response.meta | {samples.ARGUMENTS_AS_READ: arguments}
            bare.request = response.request.replace(meta=meta)
            bare.request.attempt.headers = response.request.attempt.headers
        chosen = self._chosen[kind]
        insort(chosen, _Chosen(rank, bare, filled, kept), key=lambda one: one.rank)
        size = sum(len(one.response.body) for one in chosen)
        while len(chosen) > PAGES_PER_KIND or size > self._room:
            last = chosen.pop()
            size, self._cutoff[kind] = size - len(last.response.body), last.rank

    def run_ending(self) -> None:
        self._is_judged = True

    async def spider_closed(self, reason: str) -> None:
        # In a fleet only one node judges the run. The others learn that it has finished.
        has_ended = self._is_judged or reason == "finished" or bool(self.crawler.run.error)
        in_doubt = any(problem.code == "fewer_items" for problem in self.crawler.internals.problems)
        in_doubt = in_doubt or bool(self.stats.get_value("pages/doubtful"))
        thread = self.crawler._start_thread()
        try:
            await thread.call(self._store, has_ended, in_doubt)
        finally:
            thread.stop()
            self._cutoff.clear()
            self._chosen.clear()

    def _store(self, has_ended: bool, in_doubt: bool) -> None:
        directory, run = self.crawler.directory, self.crawler.run
        try:
            if not run.error:
                fresh = self._of_this_run()
                if fresh and has_ended:
                    samples.save(directory / samples.FILE, self._with_earlier(fresh, in_doubt))
                elif fresh:
                    samples.save(directory / _OF_AN_OPEN_RUN, fresh)
            if has_ended:
                (directory / _OF_AN_OPEN_RUN).unlink(missing_ok=True)
        except (OSError, CrawldError) as error:
            self.crawler.log.warning("No sample pages were kept: %s", error)

    def _of_this_run(self) -> dict[str, KindSamples]:
        """With those that it had before it was stopped and continued."""
        run, before, kinds = self.crawler.run, self._load(_OF_AN_OPEN_RUN), {}
        for kind, chosen in self._chosen.items():
            pages = [Sample.of(one.response, self._job, one.filled, one.items) for one in chosen]
            if (old := before.get(kind)) and (old.run, old.rules) == (
                run.number,
                self._rules[kind],
            ):
                pages = self._fitting([*old.pages, *pages])
            if pages:
                kinds[kind] = KindSamples(self._rules[kind], run.number, run.started, pages)
        return kinds

    def _with_earlier(
        self, fresh: dict[str, KindSamples], in_doubt: bool
    ) -> dict[str, KindSamples]:
        """A run skips the pages that are done, so earlier samples fill the places that are left."""
        kinds = {kind: old for kind, old in self._load(samples.FILE).items() if kind in self._rules}
        for kind, new in fresh.items():
            if (old := kinds.get(kind)) and old.rules == new.rules:
                is_worse = in_doubt or _has_lost_a_field(old.pages, new.pages)
                if is_worse and new.time - old.time < HELD_SECONDS:
                    continue
                new.pages = self._fitting([*new.pages, *old.pages])
            kinds[kind] = new
        for kept in kinds.values():  # each kind's share shrinks as the job gains kinds
            kept.pages = self._fitting(kept.pages)
        return {kind: kinds[kind] for kind in self._rules if kind in kinds}

    def _load(self, name: str) -> dict[str, KindSamples]:
        try:
            return samples.load(self.crawler.directory / name)
        except samples.DamagedSamples:
            return {}

    def _fitting(self, pages: Iterable[Sample]) -> list[Sample]:
        kept: dict[tuple[str, str], Sample] = {}
        room = self._room
        for page in pages:
            key = page.request["url"], page.request["body"]
            if key not in kept and len(kept) < PAGES_PER_KIND and len(page.body) <= room:
                kept[key] = page
                room -= len(page.body)
        return list(kept.values())


def _has_lost_a_field(old: list[Sample], new: list[Sample]) -> bool:
    def share(pages: list[Sample], name: str) -> float:
        return sum(name in page.filled for page in pages) / len(pages)

    names = {name for page in old for name in page.filled}
    return any(share(old, name) >= _NEARLY_ALWAYS and share(new, name) <= _SELDOM for name in names)
