"""A crawl that leaves its job's state and outputs alone: `try`, `shell` and `run --cache`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

from crawld.config import Job
from crawld.crawler import Crawler
from crawld.daemon.beside import runtime_beside
from crawld.exceptions import CrawldError
from crawld.middleware import cache
from crawld.problems import Code
from crawld.store import layout
from crawld.store.passes import last_finished
from crawld.store.records import Run
from crawld.util.clock import steady_reactor


class Rehearsal(Crawler):
    """Crawls into a scratch directory, and reads `last_run` and `start_from` from the real state.

    `extension` is a class that joins the job's own, farthest from the network.
    """

    def __init__(
        self,
        job: Job,
        scratch: Path,
        state_dir: Path,
        responses: cache.Responses | None = None,
        extension: type | None = None,
    ) -> None:
        self._last_real_run = _last_real_run(job, state_dir)
        if responses:
            builder: Any = partial(cache.Cache, self, responses)
            self._built_in_middlewares = {**self._built_in_middlewares, "cache": builder}
        if extension:
            self._built_in_extensions = {"rehearsal": extension, **self._built_in_extensions}
        changes: dict[str, Any] = {"fleet": False}
        super().__init__(
            job.model_copy(update=changes), runtime_beside(steady_reactor(), state_dir), scratch
        )
        self.jobs_directory = state_dir / "jobs"

    def _last_finished(self, last: Run | None) -> float | None:
        return last_finished(self._last_real_run)


def _last_real_run(job: Job, state_dir: Path) -> Run | None:
    if "last_run" in str(job.model_dump(exclude_defaults=True)):
        from crawld.spider.start_from import stored_job

        with (
            suppress(CrawldError),
            closing(stored_job(job.name, job, state_dir / "jobs")[0]) as store,
        ):
            return store.last_run()
    return None


def without_outputs(job: Job) -> Job:
    changes: dict[str, Any] = {"outputs": []}
    if job.scrapy:
        settings: dict[str, Any] = job.scrapy.settings | {"FEEDS": {}, "FEED_URI": None}
        changes["scrapy"] = job.scrapy.model_copy(update={"settings": settings})
    return job.model_copy(update=changes)


def for_one_page(job: Job) -> Job:
    """The job without its outputs, pipelines, extensions, checks, limits and retries."""
    changes: dict[str, Any] = {
        "outputs": [],
        "pipelines": [],
        "scrapy": job.scrapy and job.scrapy.without_side_effects(),
        "extensions": [],
        "emit": "all",
        "checks": type(job.checks).model_validate({}),
        "health": type(job.health).model_validate({"ignore": list(get_args(Code))}),
        "limits": type(job.limits).model_validate({}),
        "http": job.http.model_copy(update={"retries": 0}),
    }
    return job.model_copy(update=changes)


def cache_directory(job: Job, state_dir: Path) -> Path:
    return state_dir / "cache" / job.name


@contextmanager
def opened_cache(directory: Path) -> Iterator[cache.Responses]:
    try:
        layout.make_directory(directory)
        directory.chmod(0o700)  # responses hold session cookies
    except OSError as error:
        raise CrawldError(f"cannot keep a cache in {directory}: {error.strerror}") from None
    with closing(cache.Responses(directory / cache.FILE_NAME)) as responses:
        yield responses


@contextmanager
def rehearsing(directory: Path, scratch: Path, *, fresh: bool) -> Iterator[cache.Responses]:
    """The cache of `run --cache`. It clears away what the last rehearsal left in `scratch`."""
    with opened_cache(directory) as responses:
        lock = layout.lock(directory)
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            if fresh:
                responses.clear()
            yield responses
        finally:
            os.close(lock)
