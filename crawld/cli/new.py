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


@click.command()
@click.argument("name")
@click.argument("url")
@config_option
def new(name: str, url: str, config: Path | None) -> None:
    """Write a job file to start from.

    It goes in the config directory, where a running daemon starts it at once. A NAME that ends in
    .toml is the path to write instead. No file is ever overwritten.

    \b
    Example:
      crawld new books https://books.example/
    """
    from crawld.config import job_from_dict
    from crawld.config.writing import to_toml

    is_path = name.endswith(".toml")
    path = Path(name) if is_path else _directory(config) / f"{name}.toml"
    job = job_from_dict({"start": url}, path.stem if is_path else name, path.parent)
    if path.name == paths.SETTINGS_FILE:
        raise ConfigError(f"{path.name} holds the daemon's settings; choose another name")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE.format(start=to_toml({"start": job.start[0].url})))
    except FileExistsError as error:
        raise CrawldError(f"{error.filename} already exists; choose another name") from None
    except OSError as error:
        advice = "choose a directory with --config"
        raise CrawldError(f"cannot write {path}: {error.strerror}; {advice}") from None
    click.echo(
        f"Wrote {path}. Next:\n  crawld try {quote(str(path))}\n  crawld run {quote(str(path))}"
    )


def _directory(flag: Path | None) -> Path:
    """On a machine with no /etc/crawld, a first job goes in ./etc."""
    directory = paths.config_dir(flag)
    return Path("etc") if directory == paths.SYSTEM_DIR and not directory.exists() else directory
