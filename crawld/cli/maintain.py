"""crawld accept, retry, forget and import-seen. They change the state of a job at rest."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import click

from crawld.cli.options import config_option, state_option
from crawld.cli.stored_job import StoredJob, find_job
from crawld.cli.text import counted
from crawld.config.extends import JobFile
from crawld.daemon.client import NoDaemon, ask
from crawld.exceptions import ConfigError, CrawldError, JobLocked
from crawld.store import layout
from crawld.store.interface import Maintenance
from crawld.store.seen import ScrapySeen


@contextmanager
def _changing(job: StoredJob) -> Iterator[Maintenance]:
    if os.geteuid() == 0 and job.directory.parent.is_dir():
        nearest = job.directory if job.directory.is_dir() else job.directory.parent
        if owner := nearest.stat().st_uid:
            raise CrawldError(
                f"{nearest} belongs to user {owner}, who could not write the files that root "
                f"would leave there: run this with `sudo -u '#{owner}'`"
            )
    try:
        with closing(job.store()) as store:
            yield store
    except JobLocked:
        raise CrawldError(
            f"{job.name} is running or paused, so nothing was changed. Let it finish, or stop it "
            f"(`crawld stop {job.name}`, or Ctrl-C in `crawld run`)"
        ) from None


def _spider_asks_again(job: StoredJob, store: Maintenance) -> bool:
    """Whether the next run is a Scrapy spider's, from its start and of every page.

    A stored request would go out before that spider has logged in, with the last run's `meta` and
    callback, and would make the spider's own request for the page a repeat.
    """
    last = store.last_run()
    if last is None or last.ended is None or last.cut:
        return False
    with suppress(ConfigError):
        ran_with = JobFile.read(job.directory / "latest" / "job.toml").data
        return "scrapy" in ran_with and ran_with.get("revisit") == "always"
    return False


def _ask_daemon(job: StoredJob, command: str) -> str:
    # To the daemon a name is a glob.
    return "\n".join(ask(job.state_dir, command, re.sub(r"[*?[]", r"[\g<0>]", job.name)))


@click.command()
@click.argument("job")
@config_option
@state_option
def accept(job: str, config: Path | None, state: Path | None) -> None:
    """Say that a job's latest run shows the site as it really is.

    Later runs are compared with it, and the changes that it held are released. JOB is a name or
    the path of a job file.

    \b
    Example:
      crawld accept books
    """
    from crawld.engine import baseline

    found = find_job(job, config, state)
    with _changing(found) as store:
        held = store.accept(partial(baseline.accept, job=found.name))
        run = store.last_run()
    click.echo(f"Later runs of {found.name} are compared with run {run and run.number}.")
    if held:
        click.echo("The changes that it held come with the next run, if that still finds them.")
    with suppress(NoDaemon, ConfigError):
        _ask_daemon(found, "accepted")
        if held:
            click.echo(_ask_daemon(found, "start"))


@click.command()
@click.argument("job")
@config_option
@state_option
def retry(job: str, config: Path | None, state: Path | None) -> None:
    """Queue the pages that failed, and start the job if a daemon is running.

    JOB is a name or the path of a job file.

    \b
    Example:
      crawld retry books
    """
    found = find_job(job, config, state)
    with _changing(found) as store:
        by_spider = _spider_asks_again(found, store)
        queued = 0 if by_spider else store.retry()
        # Start requests that each run gives anew, and requests that the job can no longer make.
        others = sum(1 for _ in store.failures())
    if not queued and not others:
        click.echo(f"{found.name} has no failed pages.")
        return
    if by_spider:
        click.echo(f"The next run fetches everything, with {counted(others, 'failed page')}.")
    else:
        click.echo(f"Queued {counted(queued, 'failed page')}.")
        if others:
            click.echo(f"{counted(others, 'other')} will be fetched if the job still starts there.")
    try:
        click.echo(_ask_daemon(found, "start"))
    except NoDaemon:
        click.echo("No daemon is running, so they wait for the job's next run.")
    except ConfigError as refusal:
        click.echo(f"They wait for the job's next run. The daemon says: {refusal}")


@click.command()
@click.argument("job")
@click.option("--match", metavar="RE", help="Only the pages whose URL this regex is found in.")
@config_option
@state_option
def forget(job: str, match: str | None, config: Path | None, state: Path | None) -> None:
    """Clear a job's seen set, so that its next run fetches those pages again.

    Items and the queue are kept. JOB is a name or the path of a job file.

    \b
    Example:
      crawld forget books --match '/2024/'
    """
    found = find_job(job, config, state)
    if match == "":  # as from a shell variable that is not set
        raise ConfigError("--match is empty; leave it out to forget every page")
    try:
        pattern = None if match is None else re.compile(match)
    except (re.error, OverflowError, RecursionError) as error:
        raise ConfigError(f"--match: {match!r} is not a regex: {error}") from None
    with _changing(found) as store:
        click.echo(f"Forgot {counted(store.forget(pattern), 'page')}.")


@click.command("import-seen")
@click.argument("job")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@config_option
@state_option
def import_seen(job: str, file: Path, config: Path | None, state: Path | None) -> None:
    """Add the requests in Scrapy's requests.seen to a job's, as pages that are done.

    FILE is that file, from any version of Scrapy, or its JOBDIR. JOB is a name or the path of a
    job file.

    \b
    Example:
      crawld import-seen books crawls/books/requests.seen
    """
    found = find_job(job, config, state)
    fingerprints = ScrapySeen(file / layout.SEEN if file.is_dir() else file)
    with _changing(found) as store:
        given, new = store.import_seen(fingerprints)
    click.echo(f"Imported {counted(new, 'fingerprint')}; {given - new:,} already known.")
    if fingerprints.is_torn:
        click.echo("The file ends in part of a fingerprint, which was left out.", err=True)
