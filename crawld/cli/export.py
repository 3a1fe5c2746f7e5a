"""crawld export. It only reads, so it works beside a running crawl."""

import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from crawld.cli.options import config_option, state_option
from crawld.cli.stored_job import StoredJob, find_job
from crawld.cli.text import counted
from crawld.config.document import Document, listed
from crawld.config.extends import JobFile
from crawld.exceptions import ConfigError, CrawldError
from crawld.store.interface import Maintenance
from crawld.util.text import printable, printable_json


@click.command()
@click.argument("job")
@click.option("--current", is_flag=True, help="Only the latest of each item, unless it is gone.")
@click.option("--run", "number", metavar="N", type=click.IntRange(1), help="Only that run's items.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write them here, in the format that the extension names: .csv, .xlsx, .json, .db, ...",
)
@config_option
@state_option
def export(
    job: str,
    current: bool,
    number: int | None,
    output: Path | None,
    config: Path | None,
    state: Path | None,
) -> None:
    """Print the items of all of a job's runs as JSON Lines, or write them to a file.

    JOB is a name or the path of a job file.

    \b
    Example:
      crawld export books --current -o books.xlsx
    """
    if current and number:
        raise click.UsageError("give --current or --run, not both: a run has only its own items")
    found = find_job(job, config, state)
    # Not loaded as a job: that needs its secrets, which may be only in the daemon's environment.
    snapshot = found.directory / "latest" / "job.toml"
    as_crawled = Document.read(snapshot).data if snapshot.exists() else {}
    with closing(found.store()) as store:
        lines = _current(found, store, as_crawled) if current else _runs(found, store, number)
        if output and str(output) != "-":
            count = _write(output, lines, found)
            click.echo(printable(f"Wrote {counted(count, 'item')} to {output}."))
        else:
            _print(lines)


def _print(lines: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(map(printable_json, lines))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # as after `| head`, which click passes over in silence
    except OSError as error:
        raise CrawldError(f"the export is incomplete: {error.strerror}") from None


def _write(path: Path, lines: Iterable[bytes], found: StoredJob) -> int:
    from crawld.config import Job
    from crawld.outputs import destinations
    from crawld.outputs.whole_file import write_items

    # A file needs no more of the job than its name; the items themselves give the columns.
    job = Job()
    job._name = found.name
    destinations.check_file(job, path, found.directory.absolute())
    return write_items(path, lines, job)


def _runs(job: StoredJob, store: Maintenance, number: int | None) -> Iterable[bytes]:
    from crawld.outputs.archive import lines_of
    from crawld.outputs.export import all_items

    kept = store.run_numbers()
    if number is None:
        if kept and kept[0] > 1:
            note = f"The runs before run {kept[0]} were removed; --current has their latest items."
            click.echo(note, err=True)
        return all_items(store)
    if number not in kept:
        has = f"it has runs {kept[0]} to {kept[-1]}" if kept else "it has not run yet"
        raise ConfigError(f"{job.name} has no run {number}: {has}")
    return lines_of(store, number)


def _current(job: StoredJob, store: Maintenance, as_crawled: dict[str, Any]) -> Iterable[bytes]:
    from crawld.config.job_secrets import secrets_in_urls
    from crawld.outputs.export import latest_items

    as_written = JobFile.read(job.file).data if job.file else as_crawled
    if (as_crawled or as_written).get("emit") == "changes":
        return (line + b"\n" for line in store.current_items())
    keys = {}
    for document in (as_crawled, as_written):
        with suppress(AttributeError):  # a file that is being edited need not hold tables
            pages = document.get("pages", {})
            keys.update({kind: listed(page.get("key", [])) for kind, page in pages.items()})
    # An earlier release stored URLs with their keys.
    mask = secrets_in_urls(as_written).mask_json
    return (mask(line) + b"\n" for line in latest_items(store, keys))
