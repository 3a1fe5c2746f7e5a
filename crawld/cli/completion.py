"""Shell completion of job names."""

import click
from click.shell_completion import CompletionItem
from click.types import StringParamType

from crawld.exceptions import ConfigError


class JobName(StringParamType):
    """A job's name on the command line, which the shell can complete."""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from crawld.config import paths

        try:
            files = paths.job_files(paths.config_dir(ctx.params.get("config")))
        except ConfigError:
            return []
        return [CompletionItem(file.stem) for file in files if file.stem.startswith(incomplete)]
