"""Loads a project as `scrapy crawl` does: its settings, its spider and its components."""

import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import scrapy
from scrapy.addons import AddonManager
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured, ScrapyDeprecationWarning
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.project import ENVVAR, get_project_settings

from crawld.config import Job
from crawld.config.document import suggest
from crawld.config.scrapy import PROJECT_FILE, SETTINGS_MODULE, Scrapy
from crawld.exceptions import ConfigError, describe
from crawld.scrapy_bridge import private, settings
from crawld.scrapy_bridge.side_effects import printing_to_stderr, spare_files
from crawld.scrapy_bridge.stats import SharedStats
from crawld.util.user_code import USER_ERRORS

log = logging.getLogger("scrapy.middleware")


class Project:
    """One spider of a project, with Scrapy's own Crawler and the components that it names."""

    def __init__(self, job: Job, table: Scrapy, arguments: Mapping[str, Any]) -> None:
        self.folder = table.project
        self.arguments = arguments
        self.job_sets_user_agent = "user_agent" in job.http.model_fields_set
        _refuse_untested_version()
        private.quicken_links()
        given = _project_settings(self.folder, table.settings.get("SETTINGS_MODULE"))
        settings.override(given, job, table)
        AddonManager.load_pre_crawler_settings(given)
        loader = get_spider_loader(given)
        if table.spider not in (names := loader.list()):
            hint = suggest(table.spider, names) or f"; it has {', '.join(sorted(names)) or 'none'}"
            raise ConfigError(f"the project has no spider {table.spider!r}{hint}")
        self.crawler = crawler = Crawler(loader.load(table.spider), given)
        self.spider = crawler.spider = crawler.spidercls.from_crawler(crawler, **arguments)
        settings.override_attributes(self.spider, crawler.settings, job)

        # Before they are applied, for a clear message; and after, for what add-ons have set.
        settings.refuse_unsupported(crawler.settings)
        self.notes = settings.notes(crawler.settings)
        if crawler.settings["JOBDIR"] and not hasattr(self.spider, "state"):
            vars(self.spider)["state"] = {}
        settings.leave_out_twins(crawler.settings, SharedStats)
        private.apply_settings(crawler)
        settings.refuse_unsupported(crawler.settings)
        settings.refuse_unbuilt_feeds(crawler)

        self.job = settings.job_with(crawler.settings, job)
        self.downloader_middlewares = self._build(settings.downloader_middlewares(crawler, job))
        self.spider_middlewares = self._build(settings.listed(crawler, "SPIDER_MIDDLEWARES"))
        self._pipeline_classes = settings.listed(crawler, "ITEM_PIPELINES")
        self.pipelines: list[Any] = []
        self.dupefilter = self._build([load_object(crawler.settings["DUPEFILTER_CLASS"])])[0]
        settings.refuse_unsent_signals(crawler)

    def build_pipelines(self) -> None:
        """Only once the run is open: many empty their file in __init__, which a check must not."""
        self.pipelines += self._build(self._pipeline_classes)

    def _build(self, classes: list[Any]) -> list[Any]:
        built = []
        for cls in classes:
            try:
                if hasattr(cls, "from_settings") and not hasattr(cls, "from_crawler"):
                    built.append(cls.from_settings(self.crawler.settings))  # as older Scrapy did
                else:
                    built.append(build_from_crawler(cls, self.crawler))
            except NotConfigured as reason:
                if reason.args:
                    log.warning("%s is left out: %s", cls.__name__, reason.args[0])
        return built


def spider_classes(folder: Path) -> dict[str, type[scrapy.Spider]]:
    with loading(folder, str(folder), will_run=False):
        _refuse_untested_version()
        loader = get_spider_loader(_project_settings(folder))
        return {name: loader.load(name) for name in sorted(loader.list())}


@contextmanager
def loading(folder: Path, where: str, *, will_run: bool) -> Iterator[None]:
    """Runs a project's code in its folder, and turns what it raises into a ConfigError."""
    if not will_run:
        spare_files()
    try:
        with chdir(folder), printing_to_stderr():
            yield
    except ConfigError as error:
        raise ConfigError("\n".join(f"{where}: {one}" for one in str(error).splitlines())) from None
    except USER_ERRORS as error:
        place = _place_of(error, folder)
        raise ConfigError(f"{where}: cannot be loaded: {place}{describe(error)}") from error


def _place_of(error: BaseException, folder: Path) -> str:
    """The last of the project's own lines that led to the error."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [one for one in frames if Path(one.filename).is_relative_to(folder.resolve())]
    own = [one for one in own if "site-packages" not in one.filename]
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: "
    return f"{own[-1].filename}:{own[-1].lineno}: " if own else ""


def _project_settings(folder: Path, module: object = None) -> Settings:
    # They say what a later Scrapy will drop, and the bridge goes on calling the old hooks.
    warnings.filterwarnings("ignore", category=ScrapyDeprecationWarning)
    sys.path.insert(0, str(folder.resolve()))
    if not (folder / PROJECT_FILE).exists():
        module = module or SETTINGS_MODULE
        if (folder / "__init__.py").exists():  # its modules may name it as their package
            sys.path.append(str(folder.resolve().parent))
    # A daemon runs many projects, so a module named in its environment cannot be meant for all.
    os.environ.pop(ENVVAR, None)
    if module:
        os.environ[ENVVAR] = str(module)  # for the project's own calls of get_project_settings
    return get_project_settings()


def _refuse_untested_version() -> None:
    if not private.OLDEST <= scrapy.version_info[:2] <= private.NEWEST:
        oldest, newest = (".".join(map(str, one)) for one in (private.OLDEST, private.NEWEST))
        raise ConfigError(
            f"Scrapy {scrapy.__version__} is installed, and crawld is tested with {oldest} to "
            f"{newest}: pip install 'scrapy=={newest}.*'"
        )
