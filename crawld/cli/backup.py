"""crawld backup and restore."""

import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from crawld.cli.options import config_option, state_option
from crawld.cli.text import counted
from crawld.config import paths
from crawld.config.document import Document
from crawld.exceptions import ConfigError
from crawld.util.text import printable


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
@state_option
def backup(file: Path, config: Path | None, state: Path | None) -> None:
    """Copy the state of every job into one file, also beside a running daemon.

    \b
    Example:
      crawld backup /srv/backups/crawld.tar.gz
    """
    from crawld.store.backup.create import back_up

    if str(file) == "-":
        raise click.UsageError("a backup goes to a file, not to standard output")
    _clean_up_on_sigterm()
    state_dir = paths.state_dir(state, paths.config_dir(config))
    contents = back_up(state_dir, file)
    size = f"{max(file.stat().st_size / 1e6, 0.1):,.1f} MB"
    click.echo(printable(f"Copied {counted(len(contents.jobs), 'job')} to {file} ({size})."))
    for link in contents.links:
        click.echo(printable(f"Left out {link}, which is a symbolic link."), err=True)
    for name in contents.jobs:
        with suppress(ConfigError):
            if Document.read(state_dir / "jobs" / name / "latest" / "job.toml").data.get("fleet"):
                note = "has its queue and items in the fleet's database: copy that with pg_dump"
                click.echo(printable(f"{name} {note}."), err=True)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@config_option
@state_option
def restore(file: Path, config: Path | None, state: Path | None) -> None:
    """Unpack a backup into an empty state directory.

    \b
    Example:
      crawld restore /srv/backups/crawld.tar.gz
    """
    from crawld.store.backup import restore

    _clean_up_on_sigterm()
    state_dir = paths.state_dir(state, paths.config_dir(config))
    jobs = restore.restore(file, state_dir)
    click.echo(printable(f"Restored {counted(len(jobs), 'job')} to {state_dir}."))


def _clean_up_on_sigterm() -> None:
    """As an exception, it lets the temporary files be removed, which may be large."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
