"""`crawld new`: writes a job file to start from."""

from pathlib import Path
from shlex import quote

import click

from crawld.cli.options import config_option
from crawld.config import paths
from crawld.exceptions import ConfigError, CrawldError

_TEMPLATE = """\
{start}\
# schedule = "@daily"               # or cron, or "every 6h"; without one, the job runs once

[pages.page]
follow = {{ css = "a" }}              # links to other sites are never followed

[pages.page.fields]                 # a bare string is a CSS selector
title = "title"
heading = "h1"
# price = {{ css = ".price", type = "float" }}

# [http]
# delay = "1s"                      # between requests to a host

# [limits]
# pages = 100
"""
_SETTINGS = "# The daemon's settings go here. This file makes ./etc the config directory.\n"


@click.command()
@click.argument("name")
@click.argument("url")
@config_option
def new(name: str, url: str, config: Path | None) -> None:
    """Write a job file to start from.

    It goes in the config directory, where a running daemon starts it at once; on a machine that
    has none, ./etc is made one. A NAME that ends in .toml is the path to write instead. No file is
    ever overwritten.

    \b
    Example:
      crawld new books https://books.example/
    """
    from crawld.config import job_from_dict
    from crawld.config.writing import to_toml

    directory = paths.config_dir(config)
    is_path = name.endswith(".toml")
    is_first_job = not is_path and directory == paths.SYSTEM_DIR and not directory.exists()
    path = Path(name) if is_path else (Path("etc") if is_first_job else directory) / f"{name}.toml"
    job = job_from_dict({"start": url}, path.stem if is_path else name, path.parent)
    if path.name == paths.SETTINGS_FILE:
        raise ConfigError(f"{path.name} holds the daemon's settings; choose another name")
    _create(path, _TEMPLATE.format(start=to_toml({"start": job.start[0].url})))
    if is_first_job:
        _create(path.with_name(paths.SETTINGS_FILE), _SETTINGS)
    argument = quote(str(path))
    click.echo(f"Wrote {path}. Next:\n  crawld try {argument}\n  crawld run {argument}")


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise CrawldError(f"{error.filename} already exists; choose another name") from None
    except OSError as error:
        advice = "choose a directory with --config"
        raise CrawldError(f"cannot write {path}: {error.strerror}; {advice}") from None
