"""The end of a run: the store's review, and whether the run has failed."""

from crawld import signals
from crawld.engine.baseline import Baseline
from crawld.engine.commit import Committer
from crawld.engine.context import Context
from crawld.problems import CHECKS, RUN_FAILED, Problem
from crawld.store.changes import AGREEING_RUNS
from crawld.store.records import Held, Review, Tally

_PASS_GOES_ON = tuple(
    f"closespider_{limit}" for limit in ("pagecount", "itemcount", "errorcount", "timeout")
)


class Verdict:
    """Gathers the problems of a run that is ending, from `[checks]`, health and held changes."""

    def __init__(self, context: Context, committer: Committer) -> None:
        self._context = context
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
        self._error = text and self._context.job.secrets.mask_message(text)

    def report(self, problem: Problem) -> None:
        if problem.code not in self._context.job.health.ignore:
            message = self._context.job.secrets.mask_message(problem.message)
            self.problems.append(problem._replace(message=message))

    async def reach(self, reason: str, start_error: str | None, *, whole: bool, more: bool) -> None:
        """`whole`: the pass is complete. `more`: requests are left, or are still to be drawn."""
        context, run = self._context, self._context.run
        run.cut = more and reason in _PASS_GOES_ON
        await self._committer.review(Review("pages", context.item_kinds))
        self.tally = await context.thread.call(context.store.tally, run, Baseline.of(run).fills_run)
        run.error = self.error = self.error or start_error
        await context.signals.send_and_wait(signals.run_ending, reason=reason)
        if self.error:
            self.problems.insert(0, Problem(RUN_FAILED, self.error, True))
            return
        if context.job.emit == "changes":
            await self._review_changes(whole)
        failing = [problem for problem in self.problems if problem.is_failing]
        missed = [problem for problem in failing if problem.code in CHECKS]
        self.error = "; ".join(problem.message for problem in missed or failing[:1]) or None

    async def _review_changes(self, whole: bool) -> None:
        review = Review("readings", whole=whole)
        if "changes_held" in self._context.job.health.ignore:
            review = review._replace(holds=False)
        if failing := [problem.code for problem in self.problems if problem.is_failing]:
            review = review._replace(trust="none" if set(failing) & set(CHECKS) else "agreed")
        emptied = await self._committer.review(review)
        gone = None
        if not self._context.run.overrides:
            gone = await self._committer.review(review._replace(step="gone"))
        if emptied or gone:
            self.report(Problem("changes_held", self._held_message(emptied, gone), True))

    def _held_message(self, emptied: Held | None, gone: Held | None) -> str:
        found = {word: held for word, held in (("gone", gone), ("changed", emptied)) if held}
        self._context.stats.set_value("changes/held", sum(held.items for held in found.values()))
        counts = ", ".join(f"{held.items:,} {word}" for word, held in found.items())
        cause = next((held.cause for held in found.values() if held.cause), "the run has failed")
        return (
            f"changes are held back ({counts}), since {cause}. A maintenance page, a captcha or a "
            f"redesign would look like that, so they are told once {AGREEING_RUNS} runs over a "
            f"day agree. If they are real, run `crawld accept {self._context.job.name}`"
        )
