"""`crawld show`: prints a job as crawld understands it."""

from pathlib import Path

import click

from crawld.cli.options import config_option
from crawld.config import paths


@click.command()
@click.argument("job")
@config_option
def show(job: str, config: Path | None) -> None:
    """Print a job with its defaults filled in and its secrets masked.

    JOB is the name of a job in the config directory, or the path of a job file.

    \b
    Example:
      crawld show books
    """
    from crawld.config import load_job, load_settings

    config_dir = paths.config_dir(config)
    defaults = load_settings(config_dir).defaults
    click.echo(load_job(paths.job_file(job, config_dir), defaults).to_toml(), nl=False)
