"""What runs are compared with: the figures of those that passed. There is no I/O here."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from crawld.exceptions import CrawldError
from crawld.problems import Problem, as_report
from crawld.store.records import Run, Tally

_STEADY = 0.98
_COUNTS_KEPT = 10
# What `crawld accept` answers, as each comes of a comparison with earlier runs.
_COMPARISONS = ("no_items", "empty_field", "fewer_items", "changes_held", "max_drop")


@dataclass(slots=True)
class Baseline:
    """The usual figures of a job, which each run hands to the next, for health and `[checks]`."""

    counts: list[int] = field(default_factory=list)  # of items, in recent whole passes
    dropped: int = 0  # how many of the last count `where` dropped
    crawl_hash: str = ""  # of the job that they were counted under
    had_items_at: float = 0
    accepts_none: bool = False  # the operator has said that the site has no items
    pages: int = 0
    seconds: float = 0
    # By kind: its items, and for each field those that have a value.
    fills: dict[str, tuple[int, dict[str, int]]] = field(default_factory=dict)
    fills_run: int = 0
    # By kind: the fields without which an item is doubtful. `store.rules` reads this.
    steady: dict[str, list[str]] = field(default_factory=dict)
    ever_filled: list[str] = field(default_factory=list)  # as KIND.FIELD

    @classmethod
    def of(cls, run: Run) -> Self:
        """A run with overrides is compared with no other."""
        return cls() if run.overrides else cls(**run.kept.get("baseline", {}))

    def after(self, run: Run, tally: Tally, seconds: float, *, whole: bool) -> dict[str, Any]:
        """What it becomes if this run passes, or is accepted."""
        new = Baseline(**asdict(self))
        fills = {kind: (fill.items, dict(fill.filled)) for kind, fill in tally.site.items()}
        for kind, (items, filled_by_field) in fills.items():
            # Part of a pass is a worse sample than the whole of an earlier one.
            if whole or items >= self.fills.get(kind, (0, {}))[0]:
                new.fills[kind] = (items, filled_by_field)
                new.steady[kind] = [f for f, n in filled_by_field.items() if n >= _STEADY * items]
        new.fills_run = run.number
        filled = (f"{k}.{name}" for k, (_, by) in fills.items() for name, n in by.items() if n)
        new.ever_filled = sorted({*self.ever_filled, *filled})[:10_000]
        if tally.found:
            new.had_items_at, new.accepts_none = run.started, False
        if whole and not tally.blank_list:
            earlier = self.counts if self.crawl_hash in ("", run.crawl_hash) else []
            new.counts, new.crawl_hash = [*earlier, tally.found][-_COUNTS_KEPT:], run.crawl_hash
            new.pages, new.dropped = tally.pages, tally.dropped
            new.seconds = max(seconds, self.seconds / 2)  # a quiet day's run is not the usual
        return asdict(new)


def accept(run: Run, job: str) -> None:
    """Makes a run the one that later runs are compared with."""
    if not run.number:
        raise CrawldError(f"{job} has not run yet")
    if run.ended is None:
        raise CrawldError(f"run {run.number} of {job} is not over: let it end, or cancel it")
    if run.overrides:
        raise CrawldError(f"run {run.number} of {job} had -a, so no run is compared with it")
    if (figures := run.notes.get("figures")) is None:
        why = f"failed ({run.error})" if run.error else "was not judged"
        raise CrawldError(f"run {run.number} of {job} {why}, so it has no figures to go by")
    baseline = Baseline(**figures)
    baseline.counts = baseline.counts[-1:]
    problems = [Problem(*problem) for problem in run.kept.get("problems", [])]
    baseline.accepts_none |= any(problem.code == "no_items" for problem in problems)
    left = [problem for problem in problems if problem.code not in _COMPARISONS]
    run.kept["baseline"] = asdict(baseline)
    run.kept["problems"] = [list(problem) for problem in left]
    run.stats |= as_report(left)
    if run.status == "failed" and not any(problem.is_failing for problem in left):
        run.status, run.reason, run.error = "finished", "accepted", None
        run.stats["finish_reason"] = run.reason
