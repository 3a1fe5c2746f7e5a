"""crawld status"""

import json
from pathlib import Path

import click

from crawld.cli.control import ask_daemon
from crawld.cli.options import config_option, state_option
from crawld.cli.text import printable_json
from crawld.daemon.table import job_table


@click.command()
@click.argument("job", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@config_option
@state_option
def status(job: str | None, as_json: bool, config: Path | None, state: Path | None) -> None:
    """Show the daemon's jobs.

    Under a running job it gives the speed, and the one thing that limits it.
    JOB is a name or a glob. Exits with 3 if no daemon is running.

    \b
    Example:
      crawld status 'news-*' --json
    """
    answer = ask_daemon(config, state, "status", job)
    text = json.dumps(answer, indent=2, ensure_ascii=False) if as_json else job_table(answer)
    click.echo(printable_json(text.encode(errors="backslashreplace")))
