"""The table that names a spider of a Scrapy project. Reading it runs none of the project."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeAlias

from crawld.config.document import Problem, Raw
from crawld.config.paths import absolute
from crawld.config.table import REQUIRED, Parsed, Table, key
from crawld.config.values import Flag, Line, Option

PROJECT_FILE = "scrapy.cfg"
SETTINGS_MODULE = "settings"  # of a project that has no scrapy.cfg, and is started by a script

# Keys that do not go with [scrapy], and why.
_EXCLUDED = {
    **dict.fromkeys(
        ("start", "start_file", "start_from", "sitemaps"), "its spider says where to start"
    ),
    **dict.fromkeys(("spider", "pages"), "its spider reads the pages"),
    "login": "its spider keeps the cookies, and must log in itself",
    "fleet": "its spider's attributes and cookies live in one process",
}


def project_folder(text: str, base_dir: Path) -> Path:
    """Raises ValueError, and names the right folder if it is close by."""
    folder = absolute(text, base_dir)
    try:
        if (folder / PROJECT_FILE).is_file():
            return folder
        if not folder.exists():
            raise ValueError(f"there is no {folder}")
        nearby = [*(up / PROJECT_FILE for up in folder.parents), *folder.glob(f"*/{PROJECT_FILE}")]
        found = next((file.parent for file in nearby if file.is_file()), None)
        if not found and (folder / f"{SETTINGS_MODULE}.py").is_file():
            return folder
        found = found or next(
            (file.parent for file in folder.glob(f"*/{SETTINGS_MODULE}.py")), None
        )
    except OSError as error:
        raise ValueError(f"cannot read {folder}: {error.strerror}") from None
    advice = f"; did you mean {found}?" if found else ""
    raise ValueError(f"{folder} is not a folder that holds {PROJECT_FILE}{advice}")


ProjectFolder: TypeAlias = Annotated[
    Path, Parsed(project_folder, {"type": "string"}, str, with_base_dir=True)
]


class Scrapy(Table):
    """A spider of a Scrapy project, which runs as it is."""

    project: ProjectFolder = key(REQUIRED, "The folder that holds scrapy.cfg")
    spider: Line = key(REQUIRED, "The spider's name, as for `scrapy crawl`")
    settings: dict[Line, Option] = key({}, "Settings, as Scrapy's -s; each may be a secret")
    replay: Flag = key(True, "A continued run passes its earlier items through the pipelines again")

    def without_side_effects(self) -> "Scrapy":
        """The same spider, without what the project has for storing or sending its items."""
        off: dict[str, object] = {
            "ITEM_PIPELINES": {},
            "EXTENSIONS": {},
            "FEEDS": {},
            "FEED_URI": None,
        }
        return self.model_copy(update={"settings": self.settings | off})


def check_scrapy(job: Raw) -> Iterator[Problem]:
    if isinstance(job["scrapy"].value, dict):
        for name in job.given(*_EXCLUDED):
            yield job[name].problem(f"cannot be used with [scrapy]: {_EXCLUDED[name]}")
        if browser := job["http"]["browser"]:
            yield browser.problem("cannot be used with [scrapy]: its pages are not rendered")
