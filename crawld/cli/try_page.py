"""`crawld try`: one page of a job, shown and not stored."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from crawld.cli.options import config_option
from crawld.cli.text import counted, printable, printable_json
from crawld.exceptions import CrawldError
from crawld.problems import Code

if TYPE_CHECKING:
    from crawld.config import Job
    from crawld.crawler import Crawler
    from crawld.http.request import Request
    from crawld.http.response import Response
    from crawld.masking import Secrets

_STARTS_SEARCHED = 10_000
_OF_A_RUN = ("_url", "_kind", "_job", "_run", "_fetched")
_LEFT_OUT = {
    "offsite/filtered": "to other hosts",
    "scope/filtered": "by [scope] allow or deny",
}


@click.command("try")
@click.argument("job_file", metavar="JOB.toml", type=click.Path())
@click.argument("url", required=False)
@click.option("--kind", help="The kind to read the page as; for a Python spider, the callback.")
@config_option
def try_page(job_file: str, url: str | None, kind: str | None, config: Path | None) -> None:
    """Fetch one page and show its items and links. Stores nothing.

    A job in the config directory may be given by name. Without URL, the page is the job's first.

    \b
    Example:
      crawld try etc/books.toml https://shop.example/books/42 --kind book
    """
    from crawld import scrapy_bridge
    from crawld.cli.progress import Progress
    from crawld.cli.run import _crawl
    from crawld.config import load_job, load_settings, paths
    from crawld.crawler import Crawler
    from crawld.engine.runtime import Runtime
    from crawld.util.clock import steady_reactor

    config_dir = paths.config_dir(config)
    defaults = load_settings(config_dir).defaults
    job = _harmless(load_job(paths.job_file(job_file, config_dir), defaults))
    scrapy_bridge.prepare_process(job)
    with tempfile.TemporaryDirectory(prefix="crawld-try-") as directory:
        crawler = Crawler(job, Runtime(steady_reactor()), Path(directory))
        probe: Probe = next(one for one in crawler.extensions.values() if isinstance(one, Probe))
        probe.aim(_web_url(url, job) if url else None, kind)
        with Progress():  # shows warnings, such as why a value did not convert
            run = _crawl(crawler)
        items = (Path(directory) / "latest" / "items.jsonl").read_bytes().splitlines()
    if probe.response:
        _show(probe, probe.response, items, crawler.stats.get_stats(), job.secrets)
    if crawler.stats.get_value("request_failed_count"):
        raise SystemExit(1)  # the warning has named the cause
    if not probe.response:
        raise CrawldError(run.error or "The job gave no page to fetch; name a URL.")


def _harmless(job: Job) -> Job:
    """The job without what could store or send its items, judge the run, or keep us waiting."""
    from crawld.config.job import Component

    changes = {
        "outputs": [],
        "pipelines": [],
        "scrapy": job.scrapy and job.scrapy.without_side_effects(),
        "extensions": [Component.model_validate({"use": f"{__name__}:Probe"})],
        "emit": "all",
        "fleet": False,
        "checks": type(job.checks).model_validate({}),
        "health": type(job.health).model_validate({"ignore": list(get_args(Code))}),
        "limits": type(job.limits).model_validate({}),
        "http": job.http.model_copy(update={"retries": 0}),
    }
    return job.model_copy(update=changes)


def _web_url(url: str, job: Job) -> str:
    from crawld.http.urls import encode_query, is_web, normalize
    from crawld.spider.requests import typed_encoding

    try:
        if not is_web(normalized := normalize(encode_query(url, typed_encoding(job)))):
            raise ValueError(f"{url!r} does not begin with http:// or https://")
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="URL") from None
    return normalized


class Probe:
    """Lets one start request through, and keeps for itself the requests that its page gives."""

    def __init__(self, crawler: Crawler) -> None:
        self.response: Response | None = None
        self.links: dict[str, Request] = {}
        self.dropped: list[Any] = []
        self._crawler = crawler
        self._url: str | None = None
        self._kind: str | None = None
        self._started = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Probe:
        from crawld import signals

        probe = cls(crawler)
        crawler.signals.connect(lambda item: probe.dropped.append(item), signals.item_dropped)
        crawler.signals.connect(
            lambda: crawler.engine.close_spider(reason="finished"), signals.spider_idle
        )
        return probe

    def aim(self, url: str | None, kind: str | None) -> None:
        spider = self._crawler.spider
        kinds = [name for name in spider.page_kinds if not name.startswith("_")]
        if kind and kinds and kind not in kinds:
            message = f"the job has no kind {kind!r}; it has {', '.join(kinds)}"
            raise click.BadParameter(message, param_hint="--kind")
        if kind and not kinds and not callable(getattr(spider, kind, None)):
            raise click.BadParameter(f"the spider has no method {kind!r}", param_hint="--kind")
        self._url, self._kind = url, kind

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Request]:
        if not self._started and (request := self._choose(start_requests)):
            self._started = True
            yield self._read_as(self._kind, request) if self._kind else request

    def _choose(self, start_requests: Iterable[Any]) -> Request | None:
        """A start request is taken whole where one fits, since it may have a body and a kind."""
        from crawld.http.request import Request
        from crawld.spider.requests import first_kind
        from crawld.spider.sources import Sources

        sources = Sources(self._crawler)
        for start in islice(sources.starts(), _STARTS_SEARCHED):
            if start.url == self._url or (not self._url and start.kind == self._kind):
                return start
        if self._url:
            kind = sources.kind_for(self._url) or first_kind(self._crawler.settings)
            return self._read_as(kind, Request(self._url)) if kind else Request(self._url)
        return next((one for one in start_requests if isinstance(one, Request)), None)

    def _read_as(self, kind: str, request: Request) -> Request:
        from crawld.spider.requests import kind_meta

        job = self._crawler.settings
        if job.spider:
            return request.replace(callback=kind)
        return request.replace(kind=kind, meta=kind_meta(job, kind), callback=None, cb_kwargs={})

    def process_spider_output(self, response: Response, result: list[Any]) -> list[Any]:
        from crawld.http.request import Request

        self.response = response
        for output in result:
            if isinstance(output, Request):
                self.links.setdefault(output.fingerprint, output)
        return [output for output in result if not isinstance(output, Request)]


def _show(
    probe: Probe, response: Response, items: list[bytes], stats: dict[str, Any], secrets: Secrets
) -> None:
    import orjson

    from crawld.config.secret import PLACEHOLDER
    from crawld.http.urls import without_userinfo
    from crawld.masking import MASK

    def show_item(item: Any) -> None:
        masked = secrets.mask_scraped(item, response.url)
        text = orjson.dumps(masked, default=str, option=orjson.OPT_INDENT_2)
        click.echo(printable_json(text).decode())

    def show_line(line: str) -> None:
        click.echo(printable(secrets.mask_data(line)))

    show_line(f"{response.status} {without_userinfo(response.url)} ({_kind_of(response.request)})")
    _heading(len(items), "item")
    for line in items:
        fields = orjson.loads(line)
        show_item({name: fields[name] for name in fields if name not in _OF_A_RUN})
    if probe.dropped:
        _heading(len(probe.dropped), "dropped item")
        for item in probe.dropped:
            show_item(item)
    _heading(len(probe.links), "link")
    width = max((len(_kind_of(link)) for link in probe.links.values()), default=0)
    for link in probe.links.values():
        method = "" if link.method == "GET" else f"{link.method} "
        sent = PLACEHOLDER.sub(MASK.encode(), secrets.mask_bytes(link.body))
        body = f"  {sent[:200].decode(errors='replace')}" if sent else ""
        carried = f"  {orjson.dumps(link.cb_kwargs, default=str).decode()}" * bool(link.cb_kwargs)
        url = without_userinfo(link.url)
        show_line(f"{_kind_of(link):{width}}  {method}{url}{body}{carried}")
    for key, why in _LEFT_OUT.items():
        if count := stats.get(key):
            click.echo(f"Left out: {count:,} {why}")
    if stats.get("robotstxt/nofollow"):
        click.echo("Left out: all links, because the page says nofollow")


def _heading(count: int, noun: str) -> None:
    click.secho(f"\n{counted(count, noun)}", bold=True)


def _kind_of(request: Request) -> str:
    callback = request.callback or "parse"
    return request.kind or str(getattr(callback, "__name__", callback))
