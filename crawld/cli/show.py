"""`crawld show`: prints a job as crawld understands it."""

from pathlib import Path

import click

from crawld.cli.options import config_option
from crawld.config import paths
from crawld.config.suggest import suggest
from crawld.exceptions import ConfigError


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
    click.echo(load_job(_file_of(job, config_dir), defaults).to_toml(), nl=False)


def _file_of(job: str, config_dir: Path) -> Path:
    if job.endswith(".toml") or "/" in job:
        return Path(job)
    files = {path.stem: path for path in paths.job_files(config_dir)}
    if job not in files:
        raise ConfigError(f"there is no job {job!r} in {config_dir}{suggest(job, files)}")
    return files[job]
