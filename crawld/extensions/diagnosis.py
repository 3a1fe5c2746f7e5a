"""What is wrong with the results of a run that has ended. There is no I/O here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import exp, lgamma
from typing import Any

from crawld.config import Job
from crawld.engine.baseline import Baseline
from crawld.problems import Problem
from crawld.store.records import Failures, Run, Tally

# Even a small site has a few dead links.
_DEAD_LINKS_FORGIVEN = 2
# Fewer pages or items than this say nothing about the others.
_LEAST_SAMPLE = 3
_LEAST_TO_FALL_FROM = 10
_NEARLY_ALWAYS, _SELDOM = 0.9, 0.3
_TOO_UNLIKELY = 2e-4
# A site with a page for each day may have nothing over a long weekend.
_DAYS_OFF = 4 * 86_400


@dataclass(frozen=True)
class Diagnosis:
    """Compares a run with earlier good ones. `whole` says that it has seen the whole site."""

    job: Job
    run: Run
    stats: Mapping[str, Any]
    tally: Tally
    baseline: Baseline
    whole: bool

    def problems(self) -> Iterator[Problem]:
        yield from self._failed_pages()
        yield from self._hosts_given_up()
        # Dropped items are not counted, and a pipeline may drop every item that it has seen before.
        is_counted = not (self.job.pipelines and self.stats.get("item_dropped_count"))
        if self.whole and is_counted and not self.tally.unknown:
            yield from self._fewer_items() if self.tally.found else self._no_items()
        yield from self._empty_fields()
        yield from self._lookalikes()
        yield from self._failed_filters()

    @property
    def _try_it(self) -> str:
        return f"`crawld try {self.job.name}`"

    @property
    def _or_repair(self) -> str:
        """A repair needs rules to mend, and the samples of a run that has passed."""
        can_help = self.job.pages and self.baseline.pages
        return f", and `crawld repair {self.job.name}` looks for new selectors" if can_help else ""

    @property
    def _if_real(self) -> str:
        return f"If the site has really changed so, run `crawld accept {self.job.name}`"

    def _failed_pages(self) -> Iterator[Problem]:
        tally, groups = self.tally, self.tally.failures
        if sum(group.pages for group in groups if group.are_missing) <= _DEAD_LINKS_FORGIVEN:
            groups = [group for group in groups if not group.are_missing]
        put_off = self.stats.get("scheduler/put_off/outage", 0)
        failed, pages = sum(group.pages for group in groups) + put_off, tally.pages + put_off
        which = "pages"
        # Judge new pages alone too: on a large site, the many skipped pages would hide their share.
        new = sum(group.new for group in groups if not group.are_missing)
        if new >= _LEAST_SAMPLE and new * pages > failed * tally.new_pages:
            failed, pages, which = new, tally.new_pages, "pages that this run fetched"
        advice = f"`crawld failed {self.job.name}` lists them, and later runs try them again"
        if 10 * failed > pages:
            worst = max(groups, key=lambda group: group.pages, default=None)
            cause = f", such as {worst.url}: {worst.cause}" if worst else " or could not be tried"
            if worst and "required field" in worst.cause and self._or_repair:
                advice += f". {self._try_it} shows what a page gives{self._or_repair}"
            figures = f"{failed:,} of {pages:,} {which} failed ({failed / pages:.0%})"
            yield Problem("failed_pages", f"{figures}{cause}. {advice}", 2 * failed > pages)
        elif lists := [group for group in groups if self._is_lost_list(group)]:
            count, first = sum(group.recent for group in lists), lists[0]
            yield Problem(
                "failed_pages",
                f"{count:,} of the pages that list others failed, such as {first.url}: "
                f"{first.cause}, so what they lead to may be missing. {advice}",
            )
        elif tally.blank_list and self.job.emit == "all":  # else it shows as held changes
            yield Problem(
                "failed_pages",
                f"{tally.blank_list} has lost its list and its link to the next page, so what it "
                f"leads to may be missing. {self._try_it} with that URL shows what it gives"
                f"{self._or_repair}; the next runs look at it again",
            )

    def _is_lost_list(self, group: Failures) -> bool:
        if group.are_missing or not group.recent:
            return False
        if (rule := self.job.pages.get(group.kind)) is None:
            return group.kind == "_sitemap"
        # A rule that takes every link is bound to find some pages that are not for the public.
        takes_any = any(not (one.has_source or one.json_ or one.re) for one in rule.follow)
        if takes_any and 400 <= (group.status or 0) < 500:
            return False
        return bool(rule.follow or rule.paginate) and bool(rule.each or not rule.has_items)

    def _hosts_given_up(self) -> Iterator[Problem]:
        if causes := list(self.run.notes.get("put_off", {}).values()):
            others = f", and {len(causes) - 1} more hosts likewise" * (len(causes) > 1)
            yield Problem(
                "host_resting",
                f"{causes[0]}{others}. {self.stats.get('scheduler/put_off', 0):,} requests wait "
                "for the next run, which goes on from here; if the site limits visits, a longer "
                "[http] delay may help",
            )

    def _no_items(self) -> Iterator[Problem]:
        tally, baseline = self.tally, self.baseline
        before = baseline.counts[-1] if baseline.counts else 0
        has_fields = any(rule.has_items for rule in self.job.pages.values())
        if baseline.accepts_none or not (has_fields or before):
            return
        is_true = tally.empty_lists and not (tally.doubtful or self.stats.get("sources/unmatched"))
        if is_true:
            yield from self._fewer_items()
        if is_true or (self.job.is_dated and self.run.started - baseline.had_items_at < _DAYS_OFF):
            return
        since = f"; the last run that passed had {before:,}" if before else ""
        if forbidden := self.stats.get("robotstxt/forbidden"):
            advice = f"robots.txt forbids {forbidden:,} pages, which may be those with the items"
        elif tally.failures and sum(group.pages for group in tally.failures) == tally.pages:
            advice = f"{tally.failures[0].url} has failed: {tally.failures[0].cause}"
        else:
            advice = (
                "The site may be showing a maintenance page, or the selectors no longer fit it: "
                f"{self._try_it} shows what a page gives{self._or_repair}"
            )
        figures = f"no items on {tally.pages:,} page{'s' * (tally.pages != 1)}{since}"
        yield Problem("no_items", f"{figures}. {advice}. {self._if_real}", True)

    def _fewer_items(self) -> Iterator[Problem]:
        counts = self.baseline.counts
        if (
            not counts
            or self.job.is_dated
            or self.baseline.crawl_hash not in ("", self.run.crawl_hash)
        ):
            return
        # Leave out the last two runs, so that a drop is reported three times and is then normal.
        usual = min(counts[:-2] or counts[:1])
        if usual >= _LEAST_TO_FALL_FROM and 2 * self.tally.found < usual:
            yield Problem(
                "fewer_items",
                f"the run found {self.tally.found:,} items on the site, where recent runs saw at "
                f"least {usual:,}. A list page or a follow rule may have stopped working: "
                f"{self._try_it} shows what a page gives{self._or_repair}. {self._if_real}",
            )

    def _empty_fields(self) -> Iterator[Problem]:
        for kind, name, is_sure in self.falling_fields():
            if is_sure:
                now, (items, filled) = self.tally.recent[kind], self.baseline.fills[kind]
                yield Problem(
                    "empty_field",
                    f"{name} has a value in {now.filled[name]:,} of the last {now.items:,} {kind} "
                    f"items, and had one in {filled[name]:,} of {items:,}. Its selector may no "
                    f"longer fit the site: {self._try_it} shows what a page gives"
                    f"{self._or_repair}. {self._if_real}",
                    True,
                )
        for kind, fill in self.tally.site.items():
            never = [
                name
                for name, count in fill.filled.items()
                if not count and f"{kind}.{name}" not in self.baseline.ever_filled
                if not self._is_sites_own(kind, name)
            ]
            if never and (self.whole or fill.items >= 20):
                yield Problem(
                    "empty_field",
                    f"none of {fill.items:,} {kind} items has a value for {', '.join(never[:10])}. "
                    f"Check the selector with {self._try_it}; a field that is seldom there can be "
                    "given a default",
                )

    def _is_sites_own(self, kind: str, name: str) -> bool:
        """Whether a field is there only by `all_fields`, so that no selector can be wrong."""
        rule = self.job.pages.get(kind)
        return bool(rule and rule.all_fields and name not in rule.fields)

    def falling_fields(self) -> Iterator[tuple[str, str, bool]]:
        """Yields (kind, name, is_sure) for each field that used to be filled and now seldom is."""
        for kind, now in self.tally.recent.items():
            items, filled = self.baseline.fills.get(kind, (0, {}))
            lost = {name: 0 for name in filled if self._is_sites_own(kind, name)}
            for name, count in (lost | now.filled).items():
                if not items or filled.get(name, 0) < _NEARLY_ALWAYS * items:
                    continue
                if count <= _SELDOM * now.items:
                    is_gone = not self.tally.site[kind].filled[name]
                    has_vanished = is_gone and filled[name] == items >= _LEAST_SAMPLE
                    chance = _chance(count, now.items, filled[name], items)
                    is_sure = has_vanished or chance < _TOO_UNLIKELY
                    yield kind, name, is_sure and now.items >= _LEAST_SAMPLE

    def _lookalikes(self) -> Iterator[Problem]:
        kind, url, count = self.tally.lookalikes
        items = self.tally.site[kind].items if kind in self.tally.site else 0
        if count >= _LEAST_SAMPLE and 10 * count > items:
            yield Problem(
                "empty_field",
                f"{count:,} of {items:,} {kind} pages, such as {url}, answered with one and the "
                "same page, which fills few fields or none: a maintenance page or a captcha, "
                "perhaps. The next runs look at them again; [http.blocked] makes a run wait",
            )

    def _failed_filters(self) -> Iterator[Problem]:
        """What `where` drops is no sign of trouble, unless it was dropped for an error."""
        read = max(self.tally.found, self.stats.get("page_count", 0))
        for stat, count in self.stats.items():
            if stat.startswith("fields/failed/") and stat.endswith(".where") and 10 * count > read:
                yield Problem(
                    "where_failed",
                    f"{stat.removeprefix('fields/failed/')} could not be evaluated {count:,} "
                    f"time{'s' * (count != 1)}, and dropped what it was given. "
                    f"`crawld logs {self.job.name}` says why",
                )


def _chance(filled: int, items: int, filled_before: int, items_before: int) -> float:
    """The probability of so few filled fields if nothing has changed (Fisher's exact test)."""

    def log_choose(n: int, k: int) -> float:
        return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

    total, all_filled = items + items_before, filled + filled_before
    # The terms shrink so quickly that the first hundred are all that count.
    counts = range(filled, max(filled - 100, all_filled - items_before - 1, -1), -1)
    ways = (log_choose(items, n) + log_choose(items_before, all_filled - n) for n in counts)
    return sum(exp(way - log_choose(total, all_filled)) for way in ways)
