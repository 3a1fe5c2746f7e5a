"""The prompt of `crawld shell`. The crawl behind it runs on a thread, so Ctrl-C is the prompt's."""

import code
import sys
import threading
import tomllib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

import click
from twisted.internet.defer import Deferred
from twisted.internet.threads import blockingCallFromThread

from crawld import signals
from crawld.cli.run_rehearsal import Rehearsal, for_one_page
from crawld.cli.text import printable
from crawld.cli.try_page_probe import SavedPage, url_or_file
from crawld.config import Job, job_from_dict
from crawld.config.settings import Defaults
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError, DontCloseSpider, DownloadError, IgnoreRequest
from crawld.extract.fields import Fields, Tally
from crawld.extract.rows import Page
from crawld.http.form import FormRequest
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import without_userinfo
from crawld.spider.arguments import META_KEY, PageArguments
from crawld.spider.requests import first_kind, kind_meta
from crawld.stats import Stats

_NO_URL = "http://saved.invalid/"
_EXPECTED = (CrawldError, DownloadError, IgnoreRequest, click.ClickException)
_BANNER = """\
  response          the page: response.css("h1").get(), response.json()
  fetch(url)        fetches another; it takes a link of the page, a file or a Request too
  field({...})      gives what a field of a job file would: field({"css": "h1"})"""


def stand_in_job(page: str | Path | None, defaults: Defaults | None) -> Job:
    """For a shell without --job, which still has the operator's [defaults]."""
    url = page.replace("{", "%7B") if isinstance(page, str) else _NO_URL
    return job_from_dict({"start": url, "fleet": False}, "shell", Path(), defaults)


class _KeepOpen:
    """Lets no start request through, and keeps the idle run from ending."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        crawler.signals.connect(cls._object, signals.spider_idle)
        return cls()

    @staticmethod
    def _object() -> None:
        raise DontCloseSpider

    def process_start_requests(self, start_requests: Iterable[Any]) -> Iterator[Any]:
        return iter(())


class _Console(code.InteractiveConsole):
    """Shows a failed fetch or a bad field as its message, with no traceback."""

    def showtraceback(self) -> None:
        if isinstance(error := sys.exception(), _EXPECTED):
            self.write(printable(str(error), keep="\n") + "\n")
        else:
            super().showtraceback()


class Session:
    """An open crawl that fetches only what it is asked for."""

    def __init__(self, job: Job, scratch: Path, state_dir: Path) -> None:
        # The user may go anywhere. Credentials still go only where the job would send them.
        scope = type(job.scope).model_validate({"hosts": "*", "private": job.scope.private})
        self._job = job = for_one_page(job).model_copy(update={"scope": scope})
        self._crawler = crawler = Rehearsal(job, scratch, state_dir, extension=_KeepOpen)
        self._thread = threading.Thread(target=crawler.reactor.run, args=(False,), daemon=True)
        self._names: dict[str, Any] = {
            "response": None,
            "fetch": self.fetch,
            "field": self.field,
            "Request": Request,
            "FormRequest": FormRequest,
        }

    def __enter__(self) -> Self:
        crawler, opened = self._crawler, Future[None]()

        async def crawl() -> None:
            try:
                run = await crawler.crawl()
                raise CrawldError(run.error or f"the job has closed ({run.reason})")
            except Exception as error:
                if not opened.done():
                    opened.set_exception(error)

        def note_idle() -> None:
            if not opened.done():
                opened.set_result(None)

        crawler.signals.connect(note_idle, signals.spider_idle)
        crawler.reactor.callWhenRunning(lambda: Deferred.fromCoroutine(crawl()))
        self._thread.start()
        opened.result()
        return self

    def __exit__(self, *exception: object) -> None:
        crawler = self._crawler
        self._on_reactor(crawler.engine.stop)
        crawler.reactor.callFromThread(crawler.reactor.stop)
        self._thread.join()

    def _on_reactor(self, function: Any, *arguments: Any) -> Any:
        return blockingCallFromThread(self._crawler.reactor, function, *arguments)

    def interact(self) -> None:
        console = _Console(self._names)
        if sys.stdin.isatty():
            import readline
            import rlcompleter

            readline.set_completer(rlcompleter.Completer(self._names).complete)
            readline.parse_and_bind("tab: complete")
        console.interact(_BANNER, "")

    def fetch(self, page: str | Path | Request, kind: str | None = None) -> None:
        """Makes a URL, a link of this page, a file or a Request the `response`.

        With `kind`, it is fetched as that kind of page is: in a browser, if that has `render`.
        """
        job, last = self._job, self._names["response"]
        if isinstance(page, str):
            is_link = last and not (Path(page).is_file() if len(page) < 250 else False)
            page = url_or_file(last.urljoin(page) if is_link else page, job)
        if isinstance(page, Path):
            saved = SavedPage.read(page, job.http.max_size)
            url = saved.own_url or next(iter(job.source_urls), _NO_URL)
            response = saved.response(Request(url), job.http.encoding)
        else:
            if isinstance(page, str):
                matching = (
                    k for k, one in job.pages.items() if one.match and one.match.search(page)
                )
                page = Request(page, meta=kind_meta(job, kind or next(matching, first_kind(job))))
                page.meta.pop("documents_only", None)
            page.is_start = True  # typed by the user, so it may be a private address
            response = self._download(page)
        self._names["response"] = response
        shown = job.secrets.mask_data(without_userinfo(response.url))
        click.echo(printable(f"{response.status} {shown}"))

    def _download(self, request: Request) -> Response:
        try:
            response: Response = self._on_reactor(self._crawler.engine.download, request)
        except (DownloadError, IgnoreRequest) as error:
            message = f"cannot fetch {without_userinfo(request.url)}: {error}"
            raise CrawldError(self._job.secrets.mask_message(message)) from None
        return response

    def field(self, rule: Any) -> Any:
        """The value of a field on this page: a selector, a dict, a list, or a { table } in TOML."""
        if (response := self._names["response"]) is None:
            raise CrawldError("there is no page yet; fetch(url) gets one")
        if isinstance(rule, str) and rule.lstrip("[ ").startswith("{"):
            try:
                rule = tomllib.loads(f"rule = {rule}")["rule"]
            except ValueError as error:
                raise CrawldError(f"not valid TOML: {error}") from None
        crawler, job = self._crawler, self._job
        data = {"start": _NO_URL, "args": job.args, "pages": {"page": {"fields": {"field": rule}}}}
        own = job_from_dict(data, "shell", job.base_dir)
        fields = Fields("page", own.pages["page"].fields, job.load, Tally(Stats(), crawler.log))
        known = PageArguments(own, crawler).of(crawler.arguments | response.meta.get(META_KEY, {}))
        return fields.read(Page(response), known)["field"]
