"""crawld pause, resume, stop, cancel, reload and shutdown"""

import os
from pathlib import Path
from typing import Any

import click

from crawld.cli.options import config_option, state_option
from crawld.config import paths
from crawld.daemon.client import NoDaemon, ask
from crawld.exceptions import ConfigError
from crawld.util.text import printable

NO_DAEMON = 3
_SYSTEM_STATE = Path("/var/lib/crawld")  # the system unit's StateDirectory


def find_daemon(config: Path | None, state: Path | None) -> tuple[Path, ConfigError | None]:
    """Its state directory, and why that is only a guess."""
    try:
        config_dir = paths.config_dir(config)
        is_system = config_dir == paths.SYSTEM_DIR and config_dir.exists()
        if is_system and not (os.access(config_dir, os.X_OK) or os.environ.get("CRAWLD_STATE")):
            return state or _SYSTEM_STATE, None  # for a member of `[control] group`
        return paths.state_dir(state, config_dir), None
    except ConfigError as error:
        # A daemon runs on with a crawld.toml that has since been broken: try the usual place.
        return paths.state_dir(state, Path(os.devnull)), error


def ask_daemon(
    config: Path | None, state: Path | None, command: str, job: str | None, /, **arguments: Any
) -> Any:
    state_dir, unreadable = find_daemon(config, state)
    try:
        return ask(state_dir, command, job, **arguments)
    except NoDaemon as error:
        if unreadable:
            raise unreadable from None
        click.echo(error, err=True)
        raise click.exceptions.Exit(NO_DAEMON) from None


def echo_lines(lines: list[str], *, err: bool = False) -> None:
    click.echo(printable("\n".join(lines), keep="\n"), err=err)


def _command(name: str, summary: str, details: str, *, takes_job: bool = True) -> click.Command:
    def send(config: Path | None, state: Path | None, job: str | None = None) -> None:
        echo_lines(ask_daemon(config, state, name, job))

    command = config_option(state_option(send))
    example = f"crawld {name}"
    if takes_job:
        command = click.argument("job")(command)
        details += " JOB is a name or a glob."
        example += " books"
    return click.command(name, help=f"{summary}\n\n{details}\n\n\b\nExample:\n  {example}")(command)


pause = _command(
    "pause", "Pause a job.", "Transfers in flight end and none starts, even after a restart."
)
resume = _command("resume", "Let a paused job go on.", "Its schedule applies again.")
stop = _command(
    "stop", "Close a job's run and keep its queue.", "Nothing runs until `crawld start`."
)
cancel = _command("cancel", "End a job's run and drop its queue.", "Its items are kept.")
reload = _command(
    "reload",
    "Read crawld.toml and every job file again.",
    "So are secrets and users' Python modules. A bad crawld.toml changes nothing.",
    takes_job=False,
)
shutdown = _command(
    "shutdown",
    "Stop the daemon.",
    "Returns once it has stopped. Running jobs continue when it next starts.",
    takes_job=False,
)
