"""`crawld run`: one job in the foreground."""

from __future__ import annotations

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crawld.cli.options import config_option, state_option
from crawld.cli.process import end_start_up, prepare_process

if TYPE_CHECKING:
    from crawld.crawler import Crawler
    from crawld.store.facts import Run


@click.command()
@click.argument("job_file", metavar="JOB.toml", type=click.Path())
@click.option("--fresh", is_flag=True, help="Drop the queue and fetch everything again.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write this run's items here, in the format that the extension names.",
)
@config_option
@state_option
def run(
    job_file: str, fresh: bool, output: Path | None, config: Path | None, state: Path | None
) -> None:
    """Run one job in the foreground, or continue its unfinished run.

    A job in the config directory may be given by name. Ctrl-C stops it and keeps its queue.

    \b
    Example:
      crawld run etc/books.toml -o books.csv
    """
    prepare_process()  # first, as it speeds up the imports

    from crawld.cli.progress import Progress
    from crawld.cli.summary import summarize
    from crawld.clock import steady_reactor
    from crawld.config import load_job, load_settings, paths
    from crawld.crawler import Crawler
    from crawld.engine.runtime import Runtime
    from crawld.outputs import for_file

    config_dir = paths.config_dir(config)
    job = load_job(paths.job_file(job_file, config_dir), load_settings(config_dir).defaults)
    if output:
        job = for_file(job, output)
    directory = paths.state_dir(state, config_dir) / "jobs" / job.name
    runtime = Runtime(steady_reactor())
    with Progress() as progress:
        crawler = Crawler(job, runtime, directory, fresh)
        progress.follow(crawler)
        closed = _crawl(crawler)
    click.echo(summarize(crawler, closed))
    undelivered = output and closed.stats.get("outputs/problems")
    raise SystemExit(1 if closed.status == "failed" or undelivered else 0)


def _crawl(crawler: Crawler) -> Run:
    from twisted.internet.defer import Deferred
    from twisted.python.failure import Failure

    reactor = crawler.reactor
    results: list[Run | Failure] = []

    def begin() -> None:
        crawling = Deferred.fromCoroutine(crawler.crawl())
        crawling.addBoth(results.append).addBoth(lambda _: reactor.stop())

    def interrupt(number: int, frame: Any) -> None:
        # Nothing is lost by leaving at once, so a second Ctrl-C does.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
        reactor.callFromThread(crawler.engine.stop, "shutdown")

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    reactor.callWhenRunning(begin)
    end_start_up()
    reactor.run(installSignalHandlers=False)
    if isinstance(result := results[0], Failure):
        raise result.value  # type: ignore[misc]
    return result
