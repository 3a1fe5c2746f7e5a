"""Jobs as people read them. `crawld status` imports this, so it needs only the standard library."""

from datetime import datetime
from typing import Any, NotRequired, TypedDict

from crawld.util.text import columns_of, printable


class JobStatus(TypedDict):
    """One job in `crawld status --json`. docs/console.md says what each key means."""

    name: str
    state: str
    health: str
    problems: list[dict[str, str]]
    invalid: bool
    run: int | None
    pages: int
    items: int
    failed: int
    queued: int
    started: str | None
    ended: str | None
    outcome: str | None
    next_run: str | None
    reason: str | None
    error: str | None
    pages_per_minute: float | None
    latency: float | None
    seconds_left: int | None
    limited_by: dict[str, str | None] | None
    slowed_by: list[str]
    outputs: dict[str, str]
    pid: int | None
    memory: int
    cpu_seconds: float
    restarts: int
    directory: str
    nodes: NotRequired[list[dict[str, Any]]]


class DaemonStatus(TypedDict):
    """All of `crawld status --json`."""

    jobs: list[JobStatus]
    time: str
    config: str
    console: dict[str, Any] | None
    error: str | None


_HEADINGS = ("JOB", "STATE", "RUN", "PAGES", "ITEMS", "QUEUED", "LAST RUN", "NEXT RUN", "HEALTH")
_NUMBERS = range(2, 6)


def job_table(status: DaemonStatus) -> str:
    """One row for each job, and under it whatever needs saying."""
    rows = [_HEADINGS, *(_row(job, status["time"]) for job in status["jobs"])]
    widths = [max(map(columns_of, column)) for column in zip(*rows, strict=True)]
    lines = [_aligned(_HEADINGS, widths) if status["jobs"] else f"No jobs in {status['config']}."]
    for job, row in zip(status["jobs"], rows[1:], strict=True):
        lines += [_aligned(row, widths), *(f"  {printable(note)}" for note in _notes(job))]
    if status["error"]:
        lines += ["", *map(printable, status["error"].splitlines())]
    return "\n".join(lines)


def _row(job: JobStatus, now: str) -> tuple[str, ...]:
    state = job["state"]
    if job["invalid"] and state != "invalid":
        state += ", invalid"
    figures = (job["run"], job["pages"], job["items"], job["queued"])
    counts = (f"{figure:,}" if job["run"] else "-" for figure in figures)
    last = f"{job['outcome']} {_relative(job['ended'], now)}" if job["ended"] else "-"
    upcoming = _relative(job["next_run"], now) if job["next_run"] else "-"
    return (printable(job["name"]), state, *counts, last, upcoming, job["health"])


def _notes(job: JobStatus) -> list[str]:
    notes = [*(job["reason"] or "").splitlines(), *(job["error"] or "").splitlines()]
    notes += [
        f"{problem['code']}: {problem['message']}"
        for problem in job["problems"]
        if problem["message"] not in (job["error"] or "")
    ]
    if speed := speed_in_words(job):
        notes.append(speed)
    if (limiter := job["limited_by"]) and limiter["code"] != "hours":  # which is its `reason` too
        notes.append(f"limited by {limiter['message']}")
    return notes + [_node_line(node) for node in job.get("nodes", ())]


def speed_in_words(job: JobStatus) -> str:
    """As in "58 pages a minute, latency 120 ms, about 14m left". Empty if nothing is known."""
    rate, latency, left = job["pages_per_minute"], job["latency"], job["seconds_left"]
    parts = []
    if rate is not None:
        parts.append(f"{f'{rate:,.0f}' if rate >= 10 else f'{rate:.2g}'} pages a minute")
    if latency is not None:
        parts.append(
            f"latency {latency:.1f} s" if latency >= 1 else f"latency {latency * 1000:.0f} ms"
        )
    if left is not None:
        parts.append(f"about {_span(left + 30 if left >= 60 else left)} left")
    return ", ".join(parts)


def _node_line(node: dict[str, Any]) -> str:
    line = f"node {node['name']}{' (this one)' * node['self']}: {node['state']}"
    if node["hosts"]:
        line += f", {node['hosts']:,} host{'s' * (node['hosts'] != 1)}"
    return line if node["agrees"] else f"{line}; its job file differs from this one's"


def _aligned(row: tuple[str, ...], widths: list[int]) -> str:
    cells = []
    for column, (text, width) in enumerate(zip(row, widths, strict=True)):
        padding = " " * (width - columns_of(text))
        cells.append(padding + text if column in _NUMBERS else text + padding)
    return "  ".join(cells).rstrip()


def _relative(moment: str, now: str) -> str:
    seconds = round((datetime.fromisoformat(moment) - datetime.fromisoformat(now)).total_seconds())
    return f"in {_span(seconds)}" if seconds > 0 else f"{_span(-seconds)} ago"


def _span(seconds: int) -> str:
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d {hour}h"
    return f"{hour}h {minute}m" if hour else f"{minute}m" if minute else f"{second}s"
