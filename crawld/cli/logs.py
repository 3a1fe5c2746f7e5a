"""crawld logs"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from crawld.cli.control import ask_daemon, find_daemon
from crawld.cli.options import config_option, state_option
from crawld.cli.stored_job import find_job
from crawld.cli.text import printable
from crawld.daemon.crawl_log import Piece, find_tail, read_on
from crawld.exceptions import CrawldError

_FOLLOW_SECONDS = 0.25


@click.command()
@click.argument("job")
@click.option("-f", "--follow", is_flag=True, help="Go on printing, through later runs too.")
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 10**9),
    default=20,
    metavar="N",
    help="How many of its last lines. [default: 20]",
)
@click.option("--run", type=click.IntRange(1), metavar="N", help="[default: the latest]")
@config_option
@state_option
def logs(
    job: str, follow: bool, lines: int, run: int | None, config: Path | None, state: Path | None
) -> None:
    """Print the end of a job's crawl.log.

    It needs no daemon. JOB is a name or the path of a job file.

    \b
    Example:
      crawld logs books -f
    """
    tail, onward = _readers(job, config, state)
    try:
        piece = tail(lines=lines, run=run)
        if not piece.run:
            click.echo(f"{printable(job)} has not run yet.", err=True)
        while True:
            piece = onward(run=piece.run, offset=piece.offset, across_runs=follow)
            if piece.text:
                click.echo(printable(piece.text, keep="\n\t"), nl=False)
            elif follow:
                time.sleep(_FOLLOW_SECONDS)
            else:
                return
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except BrokenPipeError:
        raise  # which click ends quietly
    except OSError as error:
        raise CrawldError(f"{error.filename} cannot be read: {error.strerror}") from None


def _readers(
    job: str, config: Path | None, state: Path | None
) -> tuple[Callable[..., Piece], Callable[..., Piece]]:
    """A member of `[control] group` may use the daemon, and yet not be let into the state."""

    def ask(command: str, **arguments: Any) -> Piece:
        return Piece(*ask_daemon(config, state, command, job, **arguments))

    try:
        os.listdir(find_daemon(config, state)[0] / "jobs")  # noqa: PTH208
    except PermissionError:
        return partial(ask, "find_tail"), partial(ask, "read_log")
    except OSError:
        pass
    directory = find_job(job, config, state).directory
    return partial(find_tail, directory), partial(read_on, directory)
