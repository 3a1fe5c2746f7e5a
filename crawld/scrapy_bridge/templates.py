"""The job files that `crawld new --scrapy` writes."""

import inspect
import re
from pathlib import Path

from scrapy import Spider

from crawld.config import paths
from crawld.config.writing import to_toml
from crawld.exceptions import ConfigError
from crawld.scrapy_bridge.project import spider_classes

_SETTINGS = "# settings = { DOWNLOAD_DELAY = 2 } # as Scrapy's -s\n"
_ARGUMENTS = "[args]                              # as Scrapy's -a\n"


def job_files(folder: Path) -> dict[str, str]:
    """The text of a job for each of a project's spiders, by file name."""
    files: dict[str, str] = {}
    for name, cls in spider_classes(folder).items():
        stem = re.sub(r"[^\w.-]+", "-", name).lstrip(".-")[:60] or "spider"
        while f"{stem}.toml" in (*files, paths.SETTINGS_FILE):
            stem += "_"
        table = to_toml({"scrapy": {"project": str(folder), "spider": name}})
        files[f"{stem}.toml"] = table + _SETTINGS + _arguments(cls)
    if not files:
        raise ConfigError(
            f"{folder}: the project has no spiders; see SPIDER_MODULES in its settings"
        )
    return files


def _arguments(cls: type[Spider]) -> str:
    """Those that the spider's __init__ names, for the user to fill in."""
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]  # after self
    lines = [
        f'# {one.name} = ""{"  # the spider needs this one" * (one.default is one.empty)}\n'
        for one in parameters
        if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY) and one.name != "name"
    ]
    return f"\n{_ARGUMENTS}{''.join(lines)}" if lines else ""
