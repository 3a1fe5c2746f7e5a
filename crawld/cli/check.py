"""`crawld check`: finds what is wrong with job files, without crawling."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from crawld.cli.options import config_option
from crawld.cli.text import printable
from crawld.config import paths
from crawld.exceptions import ConfigError

if TYPE_CHECKING:
    from crawld.config import Job
    from crawld.config.settings import DaemonSettings


@click.command()
@click.argument("targets", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@config_option
def check(targets: tuple[Path, ...], config: Path | None) -> None:
    """Check job files and crawld.toml, without crawling.

    A PATH is a file, a directory or a job's name; with none, the config directory is checked.
    Python that a job names is imported. The exit status is 2 if anything is wrong.

    \b
    Example:
      crawld check etc/books.toml
    """
    from crawld.config import load_settings

    config_dir = paths.config_dir(config)
    errors = []

    def report(error: ConfigError) -> None:
        errors.append(error)
        click.echo(error, err=True)

    @cache
    def settings_in(directory: Path) -> DaemonSettings | None:
        try:
            settings = load_settings(directory)
        except ConfigError as error:
            report(error)
            return None
        if _has_settings(directory):
            click.echo(f"{directory / paths.SETTINGS_FILE}: ok")
        return settings

    for target in targets or (config_dir,):
        if not target.exists() and (named := config_dir / f"{target}.toml").is_file():
            target = named
        # A directory with a crawld.toml of its own is checked as the daemon would read it.
        is_config = target.is_dir() and _has_settings(target)
        if target.name == paths.SETTINGS_FILE and target.exists():
            settings_in(paths.absolute(target.parent))
            continue
        settings = settings_in(paths.absolute(target) if is_config else config_dir)
        files = paths.job_files(target) if target.is_dir() else [target]
        if not files and not is_config:
            report(ConfigError(f"{target}: holds no job files; `crawld new NAME URL` writes one"))
        for path in files:
            try:
                notes = _check_job(path, settings)
                click.echo(f"{path}: ok")
                for note in notes:
                    click.echo(printable(f"{path}: note: {note}"))
            except ConfigError as error:
                report(error)
    if errors:
        raise click.exceptions.Exit(2)


def _has_settings(directory: Path) -> bool:
    return (directory / paths.SETTINGS_FILE).exists()


def _check_job(path: Path, settings: DaemonSettings | None) -> list[str]:
    """Raises ConfigError, or returns notes on the job."""
    from twisted.internet.task import Clock

    from crawld import scrapy_bridge
    from crawld.config import load_job
    from crawld.config.cross_checks import check_references
    from crawld.config.document import Problem
    from crawld.config.extends import JobFile
    from crawld.crawler import Crawler
    from crawld.download.chromium import find_chromium
    from crawld.engine.runtime import Runtime
    from crawld.fleet.settings import address_for

    job = load_job(path, settings.defaults if settings else None)
    if settings:
        address_for(job, settings)
    document = JobFile.read(path)
    check_references(job, document)
    rendered = [kind for kind, page in job.pages.items() if page.render]
    if rendered and not job.http.browser and not find_chromium():
        cause = "needs Chromium: install it (apt install chromium), or name it in [http] browser"
        raise ConfigError(document.place(Problem(("pages", rendered[0], "render"), cause))[1])
    try:
        # Building a crawler builds every plug-in, and touches neither disk nor network.
        build = partial(Crawler, job, Runtime(Clock()), Path("jobs", job.name))
        if job.scrapy:
            return scrapy_bridge.check_apart(job, build)
        build()
    except ConfigError as error:
        raise ConfigError("\n".join(f"{path}: {one}" for one in str(error).splitlines())) from None
    return list(_notes(job))


def _notes(job: Job) -> Iterator[str]:
    """What is allowed, but may well be a mistake."""
    from crawld.config.document import suggest
    from crawld.config.placeholders import BRACES, Pattern
    from crawld.config.sources import strings_in
    from crawld.spider.url_list import table_advice

    if isinstance(job.start_file, Path) and (advice := table_advice(job.start_file)):
        yield advice
    written = strings_in(job.model_dump(include={"start", "sitemaps"}))
    for name in dict.fromkeys(name for text in written for name in BRACES.findall(text)):
        is_filled = Pattern(f"{{{name}}}", job.args) or not name.isidentifier()
        if not is_filled and (advice := suggest(name, job.args)).endswith("?"):
            yield f"{{{name}}} is no argument, so it is sent as it is{advice}"
