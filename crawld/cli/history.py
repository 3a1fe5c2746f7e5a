"""crawld runs and failed. They only read, so they work beside a running crawl."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click
import orjson

from crawld.cli.options import config_option, state_option
from crawld.cli.stored_job import find_job
from crawld.cli.text import counted, printable, printable_json
from crawld.problems import report_of
from crawld.store.records import Run
from crawld.util.clock import iso_time

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
_COLUMNS = "{:>6}  {:<9}  {:<16}  {:>9}  {:>9}  {:>9}  {:>7}  {}"


@click.command()
@click.argument("job")
@_json_option
@config_option
@state_option
def runs(job: str, as_json: bool, config: Path | None, state: Path | None) -> None:
    """List a job's runs, newest first.

    JOB is a name or the path of a job file.

    \b
    Example:
      crawld runs books
    """
    found = find_job(job, config, state)
    with closing(found.store()) as store:
        if as_json:
            _print_json("runs", map(_figures, store.runs()))
            return
        lines = [line for run in store.runs() for line in _run_lines(_figures(run))]
    heading = _COLUMNS.format(
        "RUN", "STATUS", "STARTED (UTC)", "TOOK", "PAGES", "ITEMS", "FAILED", "HEALTH"
    )
    click.echo("\n".join([heading, *lines]) if lines else f"{found.name} has not run yet.")


def _figures(run: Run) -> dict[str, Any]:
    return {
        "run": run.number,
        "status": run.status,
        "reason": run.reason,
        "error": run.error,
        "started": iso_time(run.started),
        "ended": None if run.ended is None else iso_time(run.ended),
        "seconds": run.stats.get("elapsed_time_seconds", 0),
        "pages": run.stats.get("page_count", 0),
        "items": run.stats.get("item_scraped_count", 0),
        "failed": run.stats.get("request_failed_count", 0),
        **report_of(run.stats, run.error),
    }


def _run_lines(run: dict[str, Any]) -> Iterator[str]:
    minutes, second = divmod(round(run["seconds"]), 60)
    took = f"{minutes // 60}:{minutes % 60:02}:{second:02}"
    started = run["started"][:16].replace("T", " ")
    counts = (f"{run[name]:,}" for name in ("pages", "items", "failed"))
    yield printable(
        _COLUMNS.format(run["run"], run["status"], started, took, *counts, run["health"])
    )
    if (note := run["error"] or run["reason"]) and note != run["status"]:
        yield " " * 8 + printable(note)
    for problem in run["problems"]:
        if problem["message"] not in (note or ""):
            yield " " * 8 + printable(f"{problem['code']}: {problem['message']}")


@click.command()
@click.argument("job")
@_json_option
@config_option
@state_option
def failed(job: str, as_json: bool, config: Path | None, state: Path | None) -> None:
    """List the pages that failed, and why.

    Later runs try them again. JOB is a name or the path of a job file.

    \b
    Example:
      crawld failed books
    """
    found = find_job(job, config, state)
    with closing(found.store()) as store:
        if as_json:
            _print_json("failed", (page._asdict() for page in store.failures()))
            return
        count = 0
        for page in store.failures():
            count += 1
            source = f", linked from {page.referrer}" if page.referrer else ""
            cause, *stack = str(page.cause).split("\n")
            details = f"{cause} (run {page.run}, {counted(page.attempts, 'attempt')}{source})"
            click.echo("\n  ".join(map(printable, [page.url, details, *stack])))
    if not count:
        click.echo(f"{found.name} has no failed pages.")


def _print_json(name: str, members: Iterable[dict[str, Any]]) -> None:
    out, separator = sys.stdout.buffer, b"\n  "
    out.write(b'{"%b": [' % name.encode())
    for member in members:
        out.write(separator + printable_json(orjson.dumps(member)))
        separator = b",\n  "
    out.write(b"\n]}\n")
    out.flush()
