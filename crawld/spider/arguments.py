"""A run's arguments: how they travel with its requests, and what a page's rules see of them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from crawld.config import Job
from crawld.config.arguments import constants, spelled
from crawld.config.pages import Page
from crawld.config.placeholders import Pattern
from crawld.config.sources import arguments_among, names_in_pages, row_names
from crawld.engine.component import Crawler
from crawld.exceptions import ConfigError, NotConfigured
from crawld.extract.templates import Argument
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.store.records import Run

META_KEY = "args"


def as_begun(job: Job, run: Run) -> Job:
    """The job with the overrides of the unfinished run that it is about to continue."""
    if not run.stats:  # it was killed before its first commit, which would have stored them
        return job
    if job.overrides and job.overrides != run.overrides:
        began = f"with {spelled(run.overrides)}" if run.overrides else "without -a"
        raise ConfigError(
            job.secrets.mask_message(
                f"{job.name}: run {run.number} began {began}, and is unfinished. Leave out -a to "
                "continue it, or add --fresh to drop it"
            )
        )
    return job.with_overrides(run.overrides)


def names_used(job: Job) -> set[str]:
    return names_in_pages(job.model_dump(include={"pages"}, exclude_defaults=True, by_alias=True))


def of_this_run(crawler: Crawler) -> dict[str, Any]:
    """The arguments that a later run may not have, such as a day or an override.

    They go with each start request, so a page that is tried again later is read as it would have
    been now. A list goes along only if some page reads it.
    """
    job = crawler.settings
    fixed, used = constants(job.args), names_used(job) if job.args else ()
    return {
        name: value
        for name, value in crawler.arguments.items()
        if (name not in fixed or fixed[name] != value)
        and (name in used or not isinstance(value, list))
    }


class InheritArguments:
    """A spider middleware that hands a request's arguments on to the requests of its page."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        job = crawler.settings
        if not (job.args or job.start_from or job.start_table):
            raise NotConfigured
        return cls()

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        if arguments := response.meta.get(META_KEY):
            for output in result:
                if isinstance(output, Request):
                    output.meta[META_KEY] = arguments | output.meta.get(META_KEY, {})
        return result


class PageArguments:
    """Gives templates and expressions the arguments that they name."""

    def __init__(self, job: Job, crawler: Crawler) -> None:
        self._crawler = crawler
        self._fixed = constants(job.args)
        self._known = {*job.args, *job._columns_read}
        if source := job.start_from:
            self._known.update(row_names(source.field, source.template, ()))
        used = names_used(job)
        self._plain = used if job.start_table else used & self._known
        patterns = (
            Pattern(f"{{{name}}}", self._known, ranges=False) for name in used - self._known
        )
        self._days = {pattern.text[1:-1]: pattern for pattern in patterns if pattern}

    def of(self, of_request: Mapping[str, Any]) -> dict[str, Any]:
        """By what stands in the braces, such as "day" or "day:%Y"; None if there is no value."""
        if not (self._plain or self._days):
            return {}
        known = {**self._crawler.arguments, **self._fixed, **of_request}
        found = {name: known[name] for name in self._plain if name in known}
        for name, pattern in self._days.items():
            found[name] = None
            with suppress(KeyError, ValueError):  # a cell that should hold a date may not
                found[name] = next(pattern.values(known, self._crawler.times, 1))
        return {name: Argument(v) if isinstance(v, str) else v for name, v in found.items()}

    def in_items_of(self, rule: Page) -> tuple[tuple[str, Any], ...]:
        """For `PageKind.arguments`."""
        if not self._known:
            return ()
        shaping = rule.model_dump(include={"fields", "where"}, exclude_defaults=True, by_alias=True)
        names = arguments_among(names_in_pages(shaping), self._known)
        return tuple((name, self._fixed.get(name)) for name in names)
