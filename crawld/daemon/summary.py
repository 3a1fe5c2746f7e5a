"""What `crawld run` and `crawld start --wait` say of a run that is over."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from crawld.config import Job
from crawld.config.arguments import spelled
from crawld.problems import report_of
from crawld.store import layout
from crawld.store.interface import Maintenance, Store
from crawld.store.records import FailedPage, Run
from crawld.util.text import counted, printable

_FAILURES_SHOWN = 5
# Links that were left out though the job did not ask for that.
_DROPPED = {
    "traps/url_length": "with too long a URL",
    "traps/repeated_segments": "whose path keeps growing",
    "logout/filtered": "that would log out",
}
_LIMITS = {
    "closespider_pagecount": "limits.pages",
    "closespider_itemcount": "limits.items",
    "closespider_errorcount": "limits.errors",
    "closespider_timeout": "limits.time",
    "closespider_host_pagecount": "limits.pages_per_host",
}


def summarize(
    job: Job, run: Run, directory: Path, failures: list[FailedPage], *, is_rehearsal: bool = False
) -> str:
    return "\n".join(map(printable, _lines(job, run, directory, failures, is_rehearsal)))


def first_failures(store: Store | Maintenance) -> list[FailedPage]:
    """As many as a summary shows. It blocks."""
    return list(islice(store.failures(), _FAILURES_SHOWN))


def exit_status(run: Run) -> int:
    return 1 if run.status == "failed" or run.stats.get("outputs/problems") else 0


def shown_overrides(job: Job, overrides: dict[str, Any]) -> str:
    return job.with_overrides(overrides).secrets.mask_message(spelled(overrides))


def _lines(
    job: Job, run: Run, directory: Path, failures: list[FailedPage], is_rehearsal: bool
) -> Iterator[str]:
    def count(key: str) -> float:
        value: float = run.stats.get(key, 0)
        return value

    which = "the rehearsal" if is_rehearsal else f"run {run.number}"
    yield (
        f"{job.name}: {which} {_outcome(run)} after "
        f"{count('elapsed_time_seconds'):,.1f} s, with {counted(count('page_count'), 'page')} "
        f"and {counted(count('item_scraped_count'), 'item')}."
    )
    if run.overrides:
        yield f"Arguments: {shown_overrides(job, run.overrides)}"
    if is_rehearsal:
        yield f"Cache: {count('cache/hits'):,} from disk, {count('cache/stored'):,} added."
    report = report_of(run.stats, run.error)
    if run.error:
        yield f"Cause: {run.error}"
    if run.ended is not None or report["problems"]:
        yield f"Health: {report['health']}"
    for problem in report["problems"]:
        is_told = problem["message"] in (run.error or "")
        yield f"  {problem['code']}: {'see above' if is_told else problem['message']}"
    if job.emit == "changes":
        changes = ("new", "changed", "gone")
        yield "Changes: " + ", ".join(f"{count(f'changes/{one}'):,} {one}" for one in changes) + "."
    if skipped := count("revisit/skipped"):
        yield f"Skipped {counted(skipped, 'page')} as already seen; --fresh fetches everything."
    if same := count("revisit/same_items"):
        yield f"Left out {counted(same, 'item')} that earlier runs gave, unchanged."
    if forbidden := count("robotstxt/forbidden"):
        yield f"robots.txt forbids {counted(forbidden, 'page')}."
    for key, why in _DROPPED.items():
        if links := count(key):
            example = f", such as {url}" if (url := run.stats.get(f"example/{key}")) else ""
            yield f"Did not follow {counted(links, 'link')} {why}{example}."
    if unusable := count("sources/unusable"):
        yield f"Could not use {counted(unusable, 'start URL')}; crawl.log says why."
    if dropped := count("item_dropped_count"):
        yield f"Dropped {counted(dropped, 'item')}."
    if failed := count("request_failed_count"):
        later = "" if is_rehearsal else ", to be tried again in the next run"
        yield f"{counted(failed, 'page')} failed{later}:"
        yield from (f"  {page.url}: {page.cause}" for page in failures[: int(failed)])
        if failed > _FAILURES_SHOWN and not is_rehearsal:
            yield f"  `crawld failed {job.name}` lists them all."
    if "output_behind" in job.health.ignore:
        for label, problem in run.stats.get("outputs/problems", {}).items():
            yield f"Output {label} is behind: {problem}"
    if run.queued:
        goes_on = "" if is_rehearsal else ": the same command goes on from here"
        yield f"{counted(run.queued, 'request')} still queued{goes_on}."
    if job.fleet:
        yield f"Items: crawld export {job.name} --run {run.number}"
    else:
        yield f"Items: {layout.run_directory(directory, run.number) / layout.ITEMS}"


def _outcome(run: Run) -> str:
    if run.ended is None:
        return "stopped"
    if run.reason == "host_given_up":
        return "gave up on a host"
    if run.reason in _LIMITS:
        return f"reached {_LIMITS[run.reason]}"
    return run.status if run.reason == run.status else f"ended ({run.reason})"
