"""Health: whether a job's results can be trusted, and the problems that say why not."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

Health: TypeAlias = Literal["ok", "warning", "failing"]
# Those that `[health] ignore` may name.
Code: TypeAlias = Literal[
    "no_items",
    "empty_field",
    "where_failed",
    "fewer_items",
    "failed_pages",
    "changes_held",
    "host_resting",
    "stalled",
    "endless",
    "crashed",
    "output_behind",
]
CHECKS = ("min_items", "max_drop", "min_fill", "max_error_rate")
# What an output says of itself while it works through a backlog.
CATCHING_UP = "some items are still to be delivered"
RUN_FAILED = "run_failed"  # for any other cause


class Problem(NamedTuple):
    """Its message names the cause, gives the figures and says what to do."""

    code: str
    message: str
    is_failing: bool = False


def as_report(problems: Iterable[Problem]) -> dict[str, Any]:
    """`health` and `problems`, as stats.json and the commands give them. The worst come first."""
    listed = sorted(problems, key=lambda problem: not problem.is_failing)
    health: Health = "ok" if not listed else "failing" if listed[0].is_failing else "warning"
    shown = [{"code": problem.code, "message": problem.message} for problem in listed]
    return {"health": health, "problems": shown}


def report_of(stats: Mapping[str, Any], error: str | None) -> dict[str, Any]:
    """A run's report. One that has none in its stats is judged by its error alone."""
    if "health" in stats:
        return {"health": stats["health"], "problems": stats.get("problems", [])}
    return as_report([Problem(RUN_FAILED, error, True)] if error else [])


def crashed(job: str, number: int, latest: str) -> Problem:
    """`number` counts the crashes of one run."""
    times = f" ({number} times in this run)" * (number > 1)
    advice = f"Nothing that was committed is lost; `crawld failed {job}` shows any page set aside"
    return Problem("crashed", f"{latest}{times}. {advice}")


def outputs_behind(troubles: Mapping[str, str]) -> list[Problem]:
    advice = "Its items are kept, and it catches up once that is mended"
    return [
        Problem("output_behind", f"output {label} is behind: {trouble}. {advice}")
        for label, trouble in troubles.items()
    ]
