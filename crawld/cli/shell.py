"""`crawld shell`: a Python prompt for trying selectors on a page."""

import tempfile
from pathlib import Path

import click

from crawld.cli.options import argument_option, config_option, state_option


@click.command()
@click.argument("page", metavar="[URL or FILE]", required=False)
@click.option(
    "--job", "job_file", metavar="JOB", help="Fetch as this job does, logged in as it is."
)
@argument_option
@config_option
@state_option
def shell(
    page: str | None,
    job_file: str | None,
    arguments: tuple[str, ...],
    config: Path | None,
    state: Path | None,
) -> None:
    """Open a Python prompt on a page, with `response`, `fetch(url)` and `field({...})`.

    \b
    Example:
      crawld shell https://shop.example/books/42
      >>> field({"css": ".price", "type": "float"})
    """
    from crawld import scrapy_bridge
    from crawld.cli.progress import Progress
    from crawld.cli.shell_session import Session, stand_in_job
    from crawld.cli.try_page_probe import url_or_file
    from crawld.config import load_job, load_settings, paths

    config_dir = paths.config_dir(config)
    defaults = load_settings(config_dir).defaults
    job = load_job(paths.job_file(job_file, config_dir), defaults) if job_file else None
    first = url_or_file(page, job) if page else None
    job = (job or stand_in_job(first, defaults)).with_arguments(arguments)
    scrapy_bridge.prepare_process(job, will_run=False)
    with (
        tempfile.TemporaryDirectory(prefix="crawld-shell-") as scratch,
        Progress(),
        Session(job, Path(scratch), paths.state_dir(state, config_dir)) as session,
    ):
        if first:
            session.fetch(first)
        session.interact()
