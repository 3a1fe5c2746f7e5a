"""Fetches a few pages for `crawld new` and `crawld repair`, and stores nothing."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from crawld.authoring.fetching import Fetcher, fetching_job
from crawld.cli.run import _crawl
from crawld.cli.run_rehearsal import Rehearsal, for_one_page
from crawld.config import Job
from crawld.exceptions import CrawldError
from crawld.http.request import Request
from crawld.http.response import Response

_UNTIL_FIRST_REQUEST = 0.2  # seconds


def fetch(
    job: Job,
    requests: Sequence[Request] | None,
    state_dir: Path,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Response | str]:
    """For each request its response, or why it has none. None stands for the job's first page.

    `meanwhile` is called during the delay after robots.txt, if there is one to fill.
    """
    with tempfile.TemporaryDirectory(prefix="crawld-") as directory:
        fetching = fetching_job(for_one_page(job))
        crawler = Rehearsal(fetching, Path(directory), state_dir, extension=Fetcher)
        fetcher: Fetcher = crawler.extensions["rehearsal"]
        fetcher.ask(requests, job)
        crawler.reactor.callLater(_UNTIL_FIRST_REQUEST, meanwhile)
        interrupts: list[int] = []
        run = _crawl(crawler, interrupts)
    if interrupts:
        raise SystemExit(128 + interrupts[0])
    if run.error and not (fetcher.responses or fetcher.failures):
        raise CrawldError(run.error)
    forbidden = crawler.stats.get_value("robotstxt/forbidden")
    skipped = "robots.txt forbids it" if forbidden else "it leads out of the job's scope"
    return [
        fetcher.responses.get(number)
        or job.secrets.mask_message(fetcher.failures.get(number, skipped))
        for number in range(1 if requests is None else len(requests))
    ]
