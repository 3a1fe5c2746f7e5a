"""A job file as a whole."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import PrivateAttr

from crawld.config.arguments import (
    SOME_RUN,
    Argument,
    ArgumentName,
    constants,
    parse_overrides,
    resolve,
)
from crawld.config.fetching import Http, Login, Scope, UrlPattern
from crawld.config.hours import DailyRange
from crawld.config.job_secrets import secrets_of
from crawld.config.modules import load_object
from crawld.config.outputs import Output
from crawld.config.pages import Page, Start
from crawld.config.placeholders import Pattern
from crawld.config.results import Checks, Health, Limits, Log
from crawld.config.scrapy import Scrapy
from crawld.config.sources import (
    JobName,
    StartFile,
    StartFrom,
    StartTable,
    check_start_url,
    strings_in,
    with_arguments,
)
from crawld.config.table import REQUIRED, Many, Shorthand, Table, key
from crawld.config.values import (
    Flag,
    Line,
    Option,
    Period,
    Positive,
    Reference,
    Revisit,
    Size,
    Timetable,
    Timezone,
)
from crawld.config.writing import to_toml
from crawld.exceptions import ConfigError
from crawld.masking import Secrets


class Component(Table):
    """A middleware, pipeline or extension."""

    terse = True

    use: Line = key(REQUIRED, '"module:Class", or the name of a built-in one')
    options: dict[str, Option] = key({}, "Keyword arguments for the class; each may be a secret")
    before: Line | None = key(None, "The name of the component that this one goes before")
    after: Line | None = key(None, "The name of the component that this one goes after")
    enabled: Flag = key(True, "false leaves it out, even if it is built in")


Components = Many[Annotated[Component, Shorthand("use")]]


class Worker(Table):
    """Limits on the process that a daemon runs the job in."""

    memory: Size | None = key(None, "The most that the job's process may hold")
    timeout: Period = key("5m", "The longest that it may go without answering")


class SharedKeys(Table):
    """The keys of a job that crawld.toml may give defaults for."""

    schedule: Timetable | None = key(None, 'Cron, "@daily" and its kin, or "every 15m"')
    hours: Many[DailyRange] = key([], 'Crawl only at these times of day, as in "22:00-06:00"')
    timezone: Timezone | None = key(None, "The zone of cron, hours and {today}; else the machine's")
    overlap: Literal["skip", "queue"] = key("skip", "What becomes of a tick during a run")
    enabled: Flag = key(True, "false parks the job")
    revisit: Revisit = key("auto", "When a page that is done is fetched again")
    emit: Literal["all", "changes"] = key("all", "Every item, or those new, changed or gone")
    previous: Flag | None = key(None, "Give a changed item `_previous`, with its old values")
    keep_runs: Positive | None = key(None, "How many runs' files to keep; else all")
    fleet: Flag = key(False, "The daemons of a fleet crawl this job together")
    scope: Scope = key({}, "Which URLs may be fetched")
    http: Http = key({}, "Speed, manners and the details of requests")
    login: Login | None = key(None, "A form to log in with")
    limits: Limits = key({}, "What ends a run early")
    checks: Checks = key({}, "What a run must achieve, or be marked as failed")
    health: Health = key({}, "The problems that every job is watched for")
    worker: Worker = key({}, "Limits on the process that a daemon runs the job in")
    log: Log = key({}, "What a run writes to crawl.log and events.jsonl")
    outputs: Many[Output] = key([], "Places that items are delivered to, besides items.jsonl")
    middlewares: Components = key([], "Classes that see requests, responses and spider output")
    pipelines: Components = key([], "Classes that see each item")
    extensions: Components = key([], "Classes that listen to signals")


class OwnKeys(Table):
    """The keys that make a job what it is."""

    start: Many[Annotated[Start, Shorthand("url")]] = key([], "URLs that every run begins with")
    start_file: StartFile | None = key(None, "A file of URLs, one a line, or a CSV file")
    start_from: StartFrom | None = key(None, "Another job, whose current items give the URLs")
    sitemaps: Many[UrlPattern] = key([], "Sitemap, sitemap index, RSS, Atom or robots.txt URLs")
    spider: Reference | None = key(None, '"module:Class": a Python spider in place of [pages]')
    scrapy: Scrapy | None = key(None, "A spider of a Scrapy project, in place of all these")
    pages: dict[Line, Page] = key({}, "The kinds of page; start URLs get the first")
    args: dict[ArgumentName, Argument] = key({}, "Values for {name} in URLs; -a overrides them")
    extends: Line | None = key(None, "A file that is merged under this one")
    run_after: JobName | None = key(None, "Run whenever a run of this other job finishes")


class Job(SharedKeys, OwnKeys):
    """A crawld job file."""

    _name: str = PrivateAttr("")
    _file: Path | None = PrivateAttr(None)  # None for a job that was given as a dict
    _folders: tuple[Path, ...] = PrivateAttr(())  # its own, its bases', then that of its defaults
    _job_folders: tuple[Path, ...] = PrivateAttr(())  # where the jobs that it names may be
    _bases: tuple[Path, ...] = PrivateAttr(())
    _origins_behind: tuple[str, ...] = PrivateAttr(())  # the sources of the job in `start_from`
    _columns_read: tuple[str, ...] = PrivateAttr(())  # those of `start_file` that pages name
    _overrides: dict[str, Any] = PrivateAttr({})

    @property
    def name(self) -> str:
        return self._name

    @property
    def base_dir(self) -> Path:
        return self._folders[0]

    @property
    def bases(self) -> tuple[Path, ...]:
        """The files that it extends, the nearest first."""
        return self._bases

    @property
    def start_table(self) -> StartTable | None:
        return self.start_file if isinstance(self.start_file, StartTable) else None

    @property
    def overrides(self) -> dict[str, Any]:
        """The arguments that `-a` has given. `args` and the hashes stay those of the file."""
        return self._overrides

    def with_overrides(self, overrides: Mapping[str, Any]) -> Self:
        job = self.model_copy()
        job._overrides = {
            name: value for name, value in overrides.items() if name in self.args or self.scrapy
        }
        for cached in ("secrets", "source_urls"):
            vars(job).pop(cached, None)
        return job

    def with_arguments(self, pairs: Iterable[str]) -> Self:
        """The job with each NAME=VALUE of `-a`. Raises ConfigError."""
        pairs = list(pairs)
        # A Scrapy spider takes any argument, and may act on the lack of one.
        undeclared = {pair.partition("=")[0]: "" for pair in pairs if self.scrapy}
        try:
            if not (overrides := parse_overrides(undeclared | self.args, pairs)):
                return self
            values = resolve(self.args, overrides, SOME_RUN)
            for url in (*(start.url for start in self.start), *self.sitemaps):
                check_start_url(url, values)
        except ValueError as error:
            raise ConfigError(f"{self.name}: {error}") from None
        return self.with_overrides(overrides)

    @property
    def _written_urls(self) -> list[str]:
        templates = [one.template for one in (self.start_table, self.start_from) if one]
        return [*(start.url for start in self.start), *self.sitemaps, *filter(None, templates)]

    @cached_property
    def source_urls(self) -> list[str]:
        """The URLs by which the job names its sites. They may still hold ranges and dates."""
        declared = constants(self.args)
        urls = [*with_arguments(self._written_urls, declared), *self._origins_behind]
        if self.overrides:
            values = resolve(self.args, self.overrides, SOME_RUN)
            given = {name: value for name, value in values.items() if name in self.overrides}
            urls += with_arguments(self._written_urls, declared | given)
        return urls

    @property
    def is_dated(self) -> bool:
        """Whether what it asks for moves on with the days."""
        bodies = [[start.post_form, start.post_json] for start in self.start]
        texts = strings_in([self._written_urls, bodies, self.args])
        return any(Pattern(text).is_dated for text in texts)

    @property
    def crawl_hash(self) -> str:
        """Changes when the sources, arguments, scope, pages or spider do."""
        # Defaults are left out, so that a release with a new key does not rerun every job.
        keys = set(OwnKeys.model_fields) - {"run_after"}
        own = self.model_dump(include=keys, exclude_defaults=True)
        if self.start_table:
            own["start_file"]["path"] = self._relative(self.start_table.path)
        elif isinstance(self.start_file, Path):
            own["start_file"] = self._relative(self.start_file)
        scope = self.scope.model_dump(exclude_defaults=True)
        text = json.dumps([own, scope, list(self.pages)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _relative(self, path: Path) -> str:
        return str(path.relative_to(self.base_dir) if path.is_relative_to(self.base_dir) else path)

    @property
    def part_hashes(self) -> dict[str, str]:
        """As `crawl_hash`, apart for where a run starts and for what it does with a page."""
        parts = {"sources": {"start", "sitemaps", "spider", "args"}, "rules": {"pages", "scope"}}
        dumps = {
            name: json.dumps(self.model_dump(include=keys, exclude_defaults=True), sort_keys=True)
            for name, keys in parts.items()
        }
        return {
            name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in dumps.items()
        }

    @property
    def keeps_previous(self) -> bool:
        """A notice shows old values, so a job that sends one keeps them unless it says no."""
        notifies = any(output.format == "notify" for output in self.outputs)
        return self.emit == "changes" and (notifies if self.previous is None else self.previous)

    @cached_property
    def secrets(self) -> Secrets:
        return secrets_of(self, self.overrides, self.source_urls if self.args else [])

    def __getstate__(self) -> dict[Any, Any]:
        # A worker finds the secrets again, which is what makes it mask them.
        state = super().__getstate__()
        fields = {name: state["__dict__"][name] for name in type(self).model_fields}
        return state | {"__dict__": fields}

    def to_toml(self) -> str:
        """The job with its defaults filled in and its secrets masked."""
        job = self.model_copy(update={"args": self.args | self.overrides}) if self.args else self
        return to_toml(self.secrets.mask_data(job.dump()))

    def load(self, reference: str) -> Any:
        """Imports "module:name", looking beside the job file first. Raises ConfigError."""
        return load_object(reference, self._folders)
