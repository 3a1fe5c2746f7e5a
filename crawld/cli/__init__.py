"""The command line: arguments in, tables and progress out."""

from importlib import import_module
from typing import Any

import click

from crawld.cli.completion import JobName
from crawld.exceptions import ConfigError, CrawldError
from crawld.util.text import printable

# A command's module is imported only when it runs, which keeps `crawld status` quick.
_MODULE_OF = {
    "run": "run",
    "check": "check",
    "new": "new",
    "show": "show",
    "schema": "schema",
    "try": "try_page",
    "shell": "shell",
    "test": "test_job",
    "repair": "repair",
    "daemon": "daemon",
    "demo": "demo",
    "status": "status",
    "start": "control",
    "pause": "control",
    "resume": "control",
    "stop": "control",
    "cancel": "control",
    "reload": "control",
    "shutdown": "control",
    "runs": "history",
    "failed": "history",
    "export": "export",
    "backup": "backup",
    "restore": "backup",
    "accept": "maintain",
    "retry": "maintain",
    "forget": "maintain",
    "import-seen": "maintain",
}


class _Commands(click.Group):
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
