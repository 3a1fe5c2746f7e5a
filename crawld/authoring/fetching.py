"""Fetches chosen pages as a job would: with its delay, robots.txt rules, login and browser."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from twisted.python.failure import Failure

from crawld import signals
from crawld.config import Job
from crawld.config.job import Component
from crawld.engine.component import Crawler
from crawld.exceptions import describe
from crawld.extensions.base import Extension
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.requests import kind_meta

_NUMBER = "fetcher_number"


def fetching_job(job: Job) -> Job:
    """The job with kinds that take nothing from their pages, and so download no files."""
    idle: dict[str, Any] = {
        "each": None,
        "follow": [],
        "paginate": None,
        "fields": {},
        "all_fields": False,
    }
    pages = {
        name: page.model_copy(update=idle | {"where": None}) for name, page in job.pages.items()
    }
    no_samples = Component.model_validate({"use": "samples", "enabled": False})
    return job.model_copy(update={"pages": pages, "extensions": [no_samples]})


class Fetcher(Extension):
    """Puts its own requests in the place of the job's, and keeps what they bring by number."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.responses: dict[int, Response] = {}
        self.failures: dict[int, str] = {}
        self._requests: Sequence[Request] | None = ()
        self._job = crawler.settings
        crawler.signals.connect(
            lambda: crawler.engine.close_spider(reason="finished"), signals.spider_idle
        )

    def ask(self, requests: Sequence[Request] | None, job: Job) -> None:
        """None stands for the job's own first request."""
        self._requests, self._job = requests, job

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Request]:
        own = islice((one for one in start_requests if isinstance(one, Request)), 1)
        requests, self._requests = own if self._requests is None else self._requests, ()
        for number, request in enumerate(requests):
            meta = request.meta | kind_meta(self._job, request.kind) | {_NUMBER: number}
            # In order, since a list's page may set the cookie that its items need.
            yield request.replace(meta=meta, priority=-number)

    def process_spider_output(self, response: Response, outputs: list[Any]) -> list[Any]:
        if _NUMBER in response.meta:
            self.responses[response.meta[_NUMBER]] = response
        return []

    def request_failed(self, request: Request, failure: Failure) -> None:
        if _NUMBER in request.meta and failure.value:
            self.failures[request.meta[_NUMBER]] = describe(failure.value)
