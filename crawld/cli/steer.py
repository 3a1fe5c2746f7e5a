"""crawld est, tune, add, block, unblock, queue and wake: the console's verbs, from the shell."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from crawld.cli.control import ask_daemon, echo_lines
from crawld.cli.options import config_option, json_option, state_option
from crawld.cli.text import printable_json
from crawld.daemon.queue_text import queue_text
from crawld.worker.repl import outline


def _echo_json(value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    click.echo(printable_json(text.encode(errors="backslashreplace")))


@click.command()
@click.argument("job")
@json_option
@config_option
@state_option
def est(job: str, as_json: bool, config: Path | None, state: Path | None) -> None:
    """Show a job's engine status, with what each busy host waits for.

    JOB is a name or a glob.

    \b
    Example:
      crawld est books
    """
    described = ask_daemon(config, state, "est", job)
    if as_json:
        _echo_json(described)
    else:
        echo_lines([outline(described)])


@click.command()
@click.argument("job")
@click.option("--delay", metavar="TIME", help="Between requests to a host, as in 5s or 250ms.")
@click.option("--per-host", type=int, metavar="N", help="Transfers at once to one host.")
@click.option("--concurrency", type=int, metavar="N", help="Pages at once, on all hosts.")
@config_option
@state_option
def tune(job: str, config: Path | None, state: Path | None, **limits: Any) -> None:
    """Change a job's speed, until its run ends.

    It says where a stricter limit overrules the new one. JOB is a name or a glob.

    \b
    Example:
      crawld tune books --delay 5s --per-host 1
    """
    given = {name: value for name, value in limits.items() if value is not None}
    if not given:
        raise click.UsageError("give --delay, --per-host or --concurrency")
    with suppress(KeyError, ValueError):  # so that -1 and .5 are judged as numbers
        given["delay"] = float(given["delay"])
    echo_lines(ask_daemon(config, state, "tune", job, **given))


@click.command()
@click.argument("job")
@click.argument("url")
@click.option("--kind", metavar="KIND", help="Its kind of page. [default: the job's first]")
@config_option
@state_option
def add(job: str, url: str, kind: str | None, config: Path | None, state: Path | None) -> None:
    """Queue a URL in a job's open run.

    As with a link, it is left out if it is out of scope or has been seen.

    \b
    Example:
      crawld add books https://shop.example/books/new/ --kind list
    """
    echo_lines(ask_daemon(config, state, "add", job, url=url, kind=kind))


@click.command()
@click.argument("job")
@click.argument("regex", metavar="RE")
@config_option
@state_option
def block(job: str, regex: str, config: Path | None, state: Path | None) -> None:
    """Drop the URLs that match a regex, until the run ends.

    Those that are queued are dropped as their turn comes. JOB is a name or a glob.

    \b
    Example:
      crawld block books '[?&]sort='
    """
    echo_lines(ask_daemon(config, state, "block", job, regex=regex))


@click.command()
@click.argument("job")
@click.argument("regex", metavar="RE")
@config_option
@state_option
def unblock(job: str, regex: str, config: Path | None, state: Path | None) -> None:
    """Take back a `crawld block` of the same regex.

    Pages that it has dropped wait for the next run. JOB is a name or a glob.

    \b
    Example:
      crawld unblock books '[?&]sort='
    """
    echo_lines(ask_daemon(config, state, "unblock", job, regex=regex))


@click.command()
@click.argument("job")
@click.option("-n", "--limit", default=20, metavar="N", help="How many to list. [default: 20]")
@json_option
@config_option
@state_option
def queue(job: str, limit: int, as_json: bool, config: Path | None, state: Path | None) -> None:
    """Show what a job has queued: its hosts, and its oldest requests.

    The job need not be running.

    \b
    Example:
      crawld queue books -n 100
    """
    summary = ask_daemon(config, state, "queue", job, limit=limit)
    if as_json:
        _echo_json(summary)
    else:
        echo_lines([queue_text(summary)])


@click.command()
@click.argument("job")
@click.argument("host", required=False)
@config_option
@state_option
def wake(job: str, host: str | None, config: Path | None, state: Path | None) -> None:
    """End the rest of a job's hosts, or of one host.

    A host rests after a 429, a 503 or a ban page. Its rest ends for every job. JOB is a name or a
    glob.

    \b
    Example:
      crawld wake books shop.example
    """
    echo_lines(ask_daemon(config, state, "wake", job, host=host))
