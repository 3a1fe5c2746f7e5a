"""The end of a run: the store's review, and whether the run has failed."""

from crawld import signals
from crawld.config import Job
from crawld.engine.baseline import Baseline
from crawld.engine.commit import Committer
from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import Coordinator
from crawld.problems import CHECKS, RUN_FAILED, Problem
from crawld.store.changes import AGREEING_RUNS
from crawld.store.records import Held, Review, Tally

_PASS_GOES_ON = tuple(
    f"closespider_{limit}" for limit in ("pagecount", "itemcount", "errorcount", "timeout")
)


class Verdict:
    """Gathers the problems of a run that is ending, from `[checks]`, health and held changes."""

    def __init__(
        self, crawler: BaseCrawler, coordinator: Coordinator, committer: Committer
    ) -> None:
        self._crawler = crawler
        self._coordinator = coordinator
        self._committer = committer
        self.tally = Tally()
        self.problems: list[Problem] = []
        self._error: str | None = None

    @property
    def error(self) -> str | None:
        """Why the run has failed. It may quote a URL, and is shown in many places."""
        return self._error

    @error.setter
    def error(self, text: str | None) -> None:
        self._error = text and self._crawler.settings.secrets.mask_message(text)

    def report(self, problem: Problem) -> None:
        if problem.code not in self._crawler.settings.health.ignore:
            message = self._crawler.settings.secrets.mask_message(problem.message)
            self.problems.append(problem._replace(message=message))

    async def reach(self, reason: str, start_error: str | None, *, whole: bool, more: bool) -> None:
        """`whole`: the pass is complete. `more`: requests are left, or are still to be drawn."""
        crawler, run = self._crawler, self._crawler.run
        run.cut = more and reason in _PASS_GOES_ON
        await self._committer.review(Review("pages", _item_kinds(crawler.settings)))
        call, store = self._coordinator.call, self._coordinator.store
        self.tally = await call(store.tally, run, Baseline.of(run).fills_run)
        run.error = self.error = self.error or start_error
        await crawler.signals.send_and_wait(signals.run_ending, reason=reason)
        if self.error:
            self.problems.insert(0, Problem(RUN_FAILED, self.error, True))
            return
        if crawler.settings.emit == "changes":
            await self._review_changes(whole)
        failing = [problem for problem in self.problems if problem.is_failing]
        missed = [problem for problem in failing if problem.code in CHECKS]
        self.error = "; ".join(problem.message for problem in missed or failing[:1]) or None

    async def _review_changes(self, whole: bool) -> None:
        review = Review("readings", whole=whole)
        if "changes_held" in self._crawler.settings.health.ignore:
            review = review._replace(holds=False)
        if failing := [problem.code for problem in self.problems if problem.is_failing]:
            review = review._replace(trust="none" if set(failing) & set(CHECKS) else "agreed")
        emptied = await self._committer.review(review)
        gone = None
        if not self._crawler.run.overrides:
            gone = await self._committer.review(review._replace(step="gone"))
        if emptied or gone:
            self.report(Problem("changes_held", self._held_message(emptied, gone), True))

    def _held_message(self, emptied: Held | None, gone: Held | None) -> str:
        found = {word: held for word, held in (("gone", gone), ("changed", emptied)) if held}
        self._crawler.stats.set_value("changes/held", sum(held.items for held in found.values()))
        counts = ", ".join(f"{held.items:,} {word}" for word, held in found.items())
        cause = next((held.cause for held in found.values() if held.cause), "the run has failed")
        job = self._crawler.settings
        return (
            f"changes are held back ({counts}), since {cause}. A maintenance page, a captcha or a "
            f"redesign would look like that, so they are told once {AGREEING_RUNS} runs over a "
            f"day agree. If they are real, run `crawld accept {job.name}`"
            + f"; after a redesign, `crawld repair {job.name}`"
            * bool(job.pages)
        )


def _item_kinds(job: Job) -> frozenset[str]:
    """The kinds of page that are there for an item of their own, and not to lead to more."""
    return frozenset(
        name
        for name, rule in job.pages.items()
        if rule.has_items and not (rule.each or rule.paginate)
        if all(follow.kind not in (None, name) for follow in rule.follow)
    )
