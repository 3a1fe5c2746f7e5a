"""The command line: arguments in, tables and progress out."""

from importlib import import_module
from typing import Any

import click

from crawld.cli.completion import JobName
from crawld.exceptions import ConfigError, CrawldError
from crawld.util.text import printable

# By task, each command and its module. That is imported only when the command runs, which keeps
# `crawld status` quick.
_TASKS = {
    "Write and mend a job": {
        "new": "new",
        "check": "check",
        "try": "try_page",
        "shell": "shell",
        "run": "run",
        "test": "test_job",
        "repair": "repair",
        "show": "show",
        "schema": "schema",
    },
    "Run the daemon": {
        "daemon": "daemon",
        "demo": "demo",
        "reload": "control",
        "shutdown": "control",
    },
    "See how jobs are doing": {
        "status": "status",
        "est": "steer",
        "queue": "steer",
        "logs": "logs",
        "runs": "history",
        "failed": "history",
    },
    "Start and stop jobs": {
        "start": "start",
        **dict.fromkeys(("pause", "resume", "stop", "cancel"), "control"),
    },
    "Steer a run": dict.fromkeys(("tune", "add", "block", "unblock", "wake"), "steer"),
    "Get items out, and look after the state": {
        "export": "export",
        **dict.fromkeys(("accept", "retry", "forget", "import-seen"), "maintain"),
        **dict.fromkeys(("backup", "restore"), "backup"),
    },
}
_MODULE_OF = {name: module for task in _TASKS.values() for name, module in task.items()}


class _Commands(click.Group):
    """Loads a command when it is asked for, and lists them all by task."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_OF))
        for task, names in _TASKS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            rows = [(f"{one.name:{width}}", one.get_short_help_str(200)) for one in commands]
            with formatter.section(task):
                formatter.write_dl(rows)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        members = vars(import_module(f"crawld.cli.{_MODULE_OF[cmd_name]}")).values()
        command = next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)
        for parameter in command.params:
            if parameter.name == "job":
                parameter.type = JobName()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CrawldError as error:
            click.echo(printable(str(error), keep="\n"), err=True)
            ctx.exit(2 if isinstance(error, ConfigError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="crawld")
def main() -> None:
    """A crawler daemon that can be left unattended.

    \b
    Example:
      crawld new docs https://example.org/
      crawld run etc/docs.toml
    """
