"""`crawld run`: one job in the foreground."""

from __future__ import annotations

import os
import signal
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crawld.cli.options import argument_option, cache_option, config_option, state_option
from crawld.exceptions import CrawldError
from crawld.util.process import end_start_up, prepare_process

if TYPE_CHECKING:
    from crawld.crawler import Crawler
    from crawld.store.records import Run

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command()
@click.argument("job_file", metavar="JOB.toml", type=click.Path())
@argument_option
@cache_option
@click.option(
    "--fresh", is_flag=True, help="Drop the queue, or the cache, and fetch everything again."
)
@click.option("--now", is_flag=True, help="Crawl at once, though it is outside the job's hours.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write the site's items here, in the format that the extension names; - for JSON Lines.",
)
@click.option("--only-new", is_flag=True, help="With -o: only the items that this run gives.")
@config_option
@state_option
def run(
    job_file: str,
    arguments: tuple[str, ...],
    cache: bool,
    fresh: bool,
    now: bool,
    output: Path | None,
    only_new: bool,
    config: Path | None,
    state: Path | None,
) -> None:
    """Run one job in the foreground, or continue its unfinished run.

    A job in the config directory may be given by name. Ctrl-C stops it and keeps its queue. It
    exits with 1 if the run has failed or an output is behind.

    \b
    Example:
      crawld run etc/books.toml -o books.csv
    """
    if only_new and not output:
        raise click.UsageError("--only-new needs -o FILE")
    prepare_process()  # first, as it speeds up the imports

    from crawld import scrapy_bridge
    from crawld.cli.progress import Progress
    from crawld.config import load_job, load_settings, paths
    from crawld.crawler import Crawler
    from crawld.daemon.beside import runtime_beside
    from crawld.daemon.summary import exit_status, first_failures, summarize
    from crawld.extensions.hours import KeepHours
    from crawld.util.clock import steady_reactor

    config_dir = paths.config_dir(config)
    job = load_job(paths.job_file(job_file, config_dir), load_settings(config_dir).defaults)
    job = job.with_arguments(arguments)
    scrapy_bridge.prepare_process(job)
    if output:
        from crawld.cli.output_file import OutputFile, OutputStream
    state_dir = paths.state_dir(state, config_dir)
    directory = state_dir / "jobs" / job.name
    if cache:
        from crawld.cli import run_rehearsal as rehearsal

        job, cache_dir = rehearsal.without_outputs(job), rehearsal.cache_directory(job, state_dir)
        directory = cache_dir / "rehearsal"
        rehearsing = rehearsal.rehearsing(cache_dir, directory, fresh=fresh)
        responses = click.get_current_context().with_resource(rehearsing)
    is_piped = str(output) == "-"
    file = OutputFile(output, only_new=only_new) if output and not is_piped else None
    if file:
        job = file.prepare(job, directory)
    received: list[int] = []
    with Progress() as progress:
        if cache:
            crawler: Crawler = rehearsal.Rehearsal(job, directory, state_dir, responses)
        else:
            crawler = Crawler(job, runtime_beside(steady_reactor(), state_dir), directory, fresh)
        if job.hours and not now:
            KeepHours.from_crawler(crawler)
        progress.follow(crawler)
        stream = OutputStream(crawler, only_new=only_new) if is_piped else None
        closed = _crawl(crawler, received)
    with closing(crawler._make_store()) as store:
        failures = first_failures(store) if closed.stats.get("request_failed_count") else []
    summary = summarize(crawler.settings, closed, directory, failures, is_rehearsal=cache)
    click.echo(summary, err=is_piped)
    for number in _STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if file:
        click.echo(file.finish(crawler, closed))
    try:
        if stream:
            stream.finish(crawler, closed)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # a normal exit would try to flush, and complain
    except OSError as error:
        raise CrawldError(f"the output is incomplete: {error.strerror}") from None
    if received and closed.ended is None:
        raise SystemExit(128 + received[0])
    raise SystemExit(exit_status(closed))


def _crawl(crawler: Crawler, received: list[int] | None = None) -> Run:
    """The signals that stop it are added to `received`."""
    from twisted.internet.defer import Deferred
    from twisted.python.failure import Failure

    from crawld.config.cross_checks import python_in
    from crawld.util.open_files import flush_all

    reactor = crawler.reactor
    results: list[Run | Failure] = []

    def begin() -> None:
        crawling = Deferred.fromCoroutine(crawler.crawl())
        crawling.addBoth(results.append).addBoth(lambda _: reactor.stop())

    def interrupt(number: int, frame: Any) -> None:
        if received is not None:
            received.append(number)
        # Nothing is lost by leaving at once, so a second Ctrl-C does.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
        reactor.callFromThread(crawler.engine.stop, "shutdown")

    for number in _STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    reactor.callWhenRunning(begin)
    end_start_up()
    reactor.run(installSignalHandlers=False)
    if python_in(crawler.settings):
        flush_all()
    if isinstance(result := results[0], Failure):
        raise result.value  # type: ignore[misc]
    return result
