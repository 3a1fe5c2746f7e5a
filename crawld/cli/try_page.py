"""`crawld try`: one page of a job, shown and not stored."""

from __future__ import annotations

import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import orjson

from crawld.cli.options import argument_option, cache_option, config_option, state_option
from crawld.cli.text import counted, printable, printable_json
from crawld.exceptions import CrawldError

if TYPE_CHECKING:
    from crawld.cli.try_page_probe import Probe
    from crawld.http.request import Request
    from crawld.masking import Secrets

_OF_A_RUN = ("_url", "_kind", "_job", "_run", "_fetched")
_BODY_SHOWN = 200
_LEFT_OUT = {
    "offsite/filtered": "to other hosts",
    "scope/filtered": "by [scope] allow or deny",
}


@click.command("try")
@click.argument("job_file", metavar="JOB.toml", type=click.Path())
@click.argument("page", metavar="[URL or FILE]", required=False)
@click.option("--kind", help="The kind to read the page as; for a Python spider, the callback.")
@click.option("--url", help="With FILE: the URL that the page was saved from.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@argument_option
@cache_option
@config_option
@state_option
def try_page(
    job_file: str,
    page: str | None,
    kind: str | None,
    url: str | None,
    as_json: bool,
    arguments: tuple[str, ...],
    cache: bool,
    config: Path | None,
    state: Path | None,
) -> None:
    """Read one page and show its items and links. Stores nothing.

    A job in the config directory may be given by name. The page is a URL or a saved file; without
    one, it is the job's first.

    \b
    Example:
      crawld try etc/books.toml https://shop.example/books/42 --kind book
    """
    from crawld import scrapy_bridge
    from crawld.cli import run_rehearsal as rehearsal
    from crawld.cli.progress import Progress
    from crawld.cli.run import _crawl
    from crawld.cli.try_page_probe import Probe, SavedPage, url_or_file
    from crawld.config import load_job, load_settings, paths

    config_dir = paths.config_dir(config)
    state_dir = paths.state_dir(state, config_dir)
    job = load_job(paths.job_file(job_file, config_dir), load_settings(config_dir).defaults)
    job = rehearsal.for_one_page(job.with_arguments(arguments))
    scrapy_bridge.prepare_process(job, will_run=False)
    target, saved = url_or_file(page, job) if page else None, None
    if isinstance(target, Path):
        saved = SavedPage.read(target, job.http.max_size)
        target = url_or_file(url, job) if url else saved.own_url
        job = job.model_copy(update={"login": None})
    elif url:
        raise click.UsageError("--url needs a FILE")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crawld-try-")))
        responses = None
        if cache and not saved:
            directory = rehearsal.cache_directory(job, state_dir)
            responses = stack.enter_context(rehearsal.opened_cache(directory))
        crawler = rehearsal.Rehearsal(job, scratch, state_dir, responses, Probe)
        probe: Probe = crawler.extensions["rehearsal"]
        probe.aim(str(target) if target else None, kind, saved)
        # Progress shows warnings, such as why a value did not convert. A spider's own prints go
        # with them, so that --json stays JSON.
        with Progress(), redirect_stdout(sys.stderr):
            run = _crawl(crawler)
        lines = (scratch / "latest" / "items.jsonl").read_bytes().splitlines()
    items = [{k: v for k, v in orjson.loads(line).items() if k not in _OF_A_RUN} for line in lines]
    if as_json:
        requests = [_described(link, job.secrets) for link in probe.links.values()]
        _print_json({"items": items, "requests": requests})
    else:
        _show(probe, items, crawler.stats.get_stats(), job.secrets)
    if crawler.stats.get_value("request_failed_count"):
        raise SystemExit(1)  # the warning has named the cause
    if not probe.response:
        raise CrawldError(run.error or "The job gave no page to fetch; name a URL.")


def _print_json(value: Any) -> None:
    text = orjson.dumps(value, default=str, option=orjson.OPT_INDENT_2)
    click.echo(printable_json(text).decode())


def _described(link: Request, secrets: Secrets) -> dict[str, Any]:
    from crawld.config.secret import PLACEHOLDER
    from crawld.http.urls import without_userinfo
    from crawld.masking import MASK

    body = PLACEHOLDER.sub(MASK.encode(), secrets.mask_bytes(link.body)).decode(errors="replace")
    described = {"url": without_userinfo(link.url), "method": link.method, "kind": _kind_of(link)}
    extras = {"body": body, "cb_kwargs": link.cb_kwargs, "args": link.meta.get("args")}
    masked: dict[str, Any] = secrets.mask_data(described | {k: v for k, v in extras.items() if v})
    return masked


def _show(probe: Probe, items: list[Any], stats: dict[str, Any], secrets: Secrets) -> None:
    if not (response := probe.response):
        return
    page = _described(response.request.replace(url=response.url), secrets)
    click.echo(printable(f"{response.status} {page['url']} ({page['kind']})"))
    for noun, found in (("item", items), ("dropped item", probe.dropped)):
        if found or noun == "item":
            _heading(len(found), noun)
        for item in found:
            _print_json(secrets.mask_scraped(item, response.url))
    links = [_described(link, secrets) for link in probe.links.values()]
    _heading(len(links), "link")
    width = max((len(link["kind"]) for link in links), default=0)
    for link in links:
        method = "" if link["method"] == "GET" else f"{link['method']} "
        carried = (
            orjson.dumps(link["cb_kwargs"], default=str).decode() if "cb_kwargs" in link else ""
        )
        parts = (
            link["kind"].ljust(width),
            method + link["url"],
            link.get("body", "")[:_BODY_SHOWN],
        )
        click.echo(printable("  ".join(filter(None, (*parts, carried)))))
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
