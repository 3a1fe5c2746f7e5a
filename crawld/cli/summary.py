"""What `crawld run` says when it has ended."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from crawld.cli.text import counted, printable
from crawld.crawler import Crawler
from crawld.problems import report_of
from crawld.spider.arguments import spelled
from crawld.store import layout
from crawld.store.records import Run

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


def summarize(crawler: Crawler, run: Run, *, is_rehearsal: bool = False) -> str:
    return "\n".join(printable(line) for line in _lines(crawler, run, is_rehearsal))


def _lines(crawler: Crawler, run: Run, is_rehearsal: bool) -> Iterator[str]:
    def count(key: str) -> float:
        value: float = run.stats.get(key, 0)
        return value

    which = "the rehearsal" if is_rehearsal else f"run {run.number}"
    yield (
        f"{crawler.settings.name}: {which} {_outcome(run)} after "
        f"{count('elapsed_time_seconds'):,.1f} s, with {counted(count('page_count'), 'page')} "
        f"and {counted(count('item_scraped_count'), 'item')}."
    )
    if run.overrides:
        yield f"Arguments: {crawler.settings.secrets.mask_message(spelled(run.overrides))}"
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
    if crawler.settings.emit == "changes":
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
        with closing(crawler._make_store()) as store:
            for page in islice(store.failures(), min(int(failed), _FAILURES_SHOWN)):
                yield f"  {page.url}: {page.cause}"
        if failed > _FAILURES_SHOWN and not is_rehearsal:
            yield f"  `crawld failed {crawler.settings.name}` lists them all."
    if "output_behind" in crawler.settings.health.ignore:
        for label, problem in run.stats.get("outputs/problems", {}).items():
            yield f"Output {label} is behind: {problem}"
    if run.queued:
        goes_on = "" if is_rehearsal else ": the same command goes on from here"
        yield f"{counted(run.queued, 'request')} still queued{goes_on}."
    yield f"Items: {layout.run_directory(crawler.directory, run.number) / layout.ITEMS}"


def _outcome(run: Run) -> str:
    if run.ended is None:
        return "stopped"
    if run.reason == "host_given_up":
        return "gave up on a host"
    if run.reason in _LIMITS:
        return f"reached {_LIMITS[run.reason]}"
    return run.status if run.reason == run.status else f"ended ({run.reason})"
