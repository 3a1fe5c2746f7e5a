"""`crawld new`: writes a job file to start from."""

from __future__ import annotations

import atexit
import gc
import json
import os
import re
from importlib import import_module
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import click

from crawld.cli.options import config_option
from crawld.cli.text import counted, printable
from crawld.config import paths
from crawld.exceptions import ConfigError, CrawldError

if TYPE_CHECKING:
    from crawld.authoring.search import PageIndex
    from crawld.config import Job
    from crawld.extract.rows import Row
    from crawld.http.response import Response

_ITEMS_SHOWN = 3
_MOST_EXAMPLES = 50
_MOST_ROWS_READ = 1000
_SCHEDULE = """\
# schedule = "@daily"               # or cron, or "every 6h"; without one, the job runs once

"""
_TEMPLATE = """\
[pages.page]
follow = { css = "a" }              # links to other sites are never followed

[pages.page.fields]                 # a bare string is a CSS selector
title = "title"
heading = "h1"
# price = { css = ".price", type = "float" }

# [http]
# delay = "1s"                      # between requests to a host

# [limits]
# pages = 100
"""
_SETTINGS = "# The daemon's settings go here. This file makes ./etc the config directory.\n"


def _read_examples(context: Any, option: Any, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    if len(pairs) > _MOST_EXAMPLES:
        raise click.BadParameter(f"the limit is {_MOST_EXAMPLES} examples")
    examples: dict[str, list[str]] = {}
    for pair in pairs:
        # A Chinese or Japanese keyboard may give the full-width sign.
        field, value, *_ = (part.strip() for part in [*re.split("[=＝]", pair, maxsplit=1), ""])
        if not field or not value:
            raise click.BadParameter(f"{pair!r} is not FIELD=VALUE, as in title='Green tea'")
        if pair.encode(errors="replace").decode() != pair:
            raise click.BadParameter(f"{pair!r} is not UTF-8; check the terminal's encoding")
        examples.setdefault(field, []).append(value)
    return examples


@click.command()
@click.argument("name", required=False)
@click.argument("url", required=False)
@click.option(
    "-e",
    "--example",
    "examples",
    metavar="FIELD=VALUE",
    multiple=True,
    callback=_read_examples,
    help="A value of one item, as the page shows it. Give one for each field.",
)
@click.option("--render", is_flag=True, help="With --example: load the page in a browser.")
@click.option(
    "--scrapy",
    "project",
    metavar="DIR",
    help="In place of NAME and URL: write a job for each spider of this Scrapy project.",
)
@config_option
def new(
    name: str | None,
    url: str | None,
    examples: dict[str, list[str]],
    render: bool,
    project: str | None,
    config: Path | None,
) -> None:
    """Write a job file: from an example of one item, or else one to start from.

    With --example it fetches the page, and finds its rows, the fields and the next page. The file
    goes in the config directory, where a running daemon starts it at once; on a machine that has
    none, ./etc is made one. A NAME that ends in .toml is the path to write instead. No file is
    ever overwritten.

    \b
    Example:
      crawld new books https://books.example/ --example title=Dune --example price=9.99
    """
    if examples:
        gc.disable()  # imports make no garbage, and the fetch turns the collector on again
    from crawld.config import job_from_dict, load_settings
    from crawld.config.writing import to_toml

    if render and not examples:
        raise click.UsageError("--render needs --example")
    directory = paths.config_dir(config)
    if project is not None:
        if name or examples:
            raise click.UsageError("--scrapy takes no NAME, URL or --example")
        _from_scrapy(project, directory)
        return
    if name is None or url is None:
        raise click.UsageError("give NAME and URL, or --scrapy DIR")
    is_path = name.endswith(".toml")
    is_first_job = not is_path and directory == paths.SYSTEM_DIR and not directory.exists()
    path = Path(name) if is_path else (Path("etc") if is_first_job else directory) / f"{name}.toml"
    job = job_from_dict({"start": url}, path.stem if is_path else name, path.parent)
    if path.name == paths.SETTINGS_FILE:
        raise ConfigError(f"{path.name} holds the daemon's settings; choose another name")
    start, rules, shown = {"start": job.start[0].url}, _TEMPLATE, ""
    if examples:
        if os.path.lexists(path):
            raise CrawldError(f"{path} already exists; choose another name")
        # Made a job first, so that a name which no field may have is refused before the fetch.
        page = {"render": render, "fields": dict.fromkeys(examples, "title")}
        defaults = load_settings(directory).defaults
        job = job_from_dict(start | {"pages": {"page": page}}, job.name, path.parent, defaults)
        rules, shown = _from_examples(job, examples, paths.state_dir(None, directory))
    _create(path, to_toml(start) + _SCHEDULE + rules)
    if is_first_job:
        _create(path.with_name(paths.SETTINGS_FILE), _SETTINGS)
    argument = quote(str(path))
    click.echo(f"{shown}Wrote {path}. Next:\n  crawld try {argument}\n  crawld run {argument}")


def _from_scrapy(project: str, directory: Path) -> None:
    from crawld import scrapy_bridge
    from crawld.config import job_from_dict

    # Made a job first, which finds a wrong folder or a missing extra.
    job = job_from_dict({"scrapy": {"project": project, "spider": "any"}}, "new", Path.cwd())
    files = scrapy_bridge.job_files(job)
    if directory == paths.SYSTEM_DIR and not directory.exists():
        directory = Path("etc")
        _create(directory / paths.SETTINGS_FILE, _SETTINGS)
    for name, text in files.items():
        if os.path.lexists(path := directory / name):
            click.echo(f"Left {path} as it is.")
        else:
            _create(path, _SCHEDULE + text)
            click.echo(f"Wrote {path}.")
    first = quote(str(directory / next(iter(files))))
    click.echo(f"Next:\n  crawld check {quote(str(directory))}\n  crawld run {first}")


def _from_examples(job: Job, examples: dict[str, list[str]], state_dir: Path) -> tuple[str, str]:
    """The job's [pages], and what to show of them and of their first items."""
    from crawld.cli.fetching import fetch

    response = fetch(job, None, state_dir, meanwhile=_load_the_search)[0]
    if isinstance(response, str):
        raise CrawldError(job.secrets.mask_message(f"{job.start[0].url}: {response}"))
    # A large page's tree is all still in use when the command ends, and slow to search for garbage.
    gc.disable()
    atexit.register(gc.freeze)
    return _from_page(job, examples, response)


def _load_the_search() -> None:
    from crawld.extract.numbers import to_float

    for module in ("authoring.draft", "selector.json_query"):
        import_module(f"crawld.{module}")
    to_float("12 in stock")  # the first number with words beside it loads tables of such words


def _from_page(job: Job, examples: dict[str, list[str]], response: Response) -> tuple[str, str]:
    import tomllib

    from crawld.authoring.draft import draft
    from crawld.authoring.extraction import Extraction
    from crawld.authoring.next_page import has_scripted_next
    from crawld.authoring.search import PageIndex
    from crawld.authoring.toml_text import kind_table

    extraction = Extraction(job)
    index = PageIndex(response, extraction)
    try:
        rule = draft(index, examples)
    except CrawldError as error:
        raise CrawldError(job.secrets.mask_message(str(error))) from None
    kind = "list" if "each" in rule else "page"
    rules = kind_table(kind, {"render": True} | rule if job.pages["page"].render else rule)
    # From the text that is written, so that what is shown is what a crawl will give.
    written = extraction.page_rule(tomllib.loads(rules)["pages"][kind])
    some, unread = _part_of_a_long_list(index, rule.get("each"))
    outcome = extraction.outcome(kind, written, response, some)
    if outcome.error:
        raise CrawldError(job.secrets.mask_message(f"{response.url}: {outcome.error}"))
    items = outcome.items
    first = job.secrets.mask_scraped(items[:_ITEMS_SHOWN], response.url)
    lines = [rules, f"{counted(len(items) + unread, 'item')} on this page:"]
    lines += [json.dumps(item, ensure_ascii=False)[:1000] for item in first]
    read = f"the {len(items):,} that were read" if unread else "them"
    for field in examples:
        if empty := sum(item[field] in (None, []) for item in items):
            lines.append(f"{field} has no value in {empty:,} of {read}.")
    if outcome.links:
        lines.append(f"Next page: {outcome.links[0].removeprefix(kind).strip()}")
    elif kind == "list" and has_scripted_next(index):
        lines.append(
            "Its link to the next page runs a script, so the job reads this page alone. "
            "See what a browser then fetches, and add `paginate` for that."
        )
    elif kind == "list":
        lines.append("It has no link to a next page.")
    return rules, printable(job.secrets.mask_data("\n".join([*lines, "", ""])), keep="\n")


def _part_of_a_long_list(index: PageIndex, each: Any) -> tuple[list[Row] | None, int]:
    """Its first rows and a spread of the others, and how many that leaves. None of a short one."""
    rows, half = index.scope.rows(each), _MOST_ROWS_READ // 2
    if len(rows) > 2 * half and "table" in each and not rows[0].columns:
        rows = index.scope.rows(each, None)  # it has its headings in <td>
    if len(rows) <= 2 * half:
        return None, 0
    later = [rows[half + n * (len(rows) - half) // half] for n in range(half)]
    return [one.row for one in rows[:half] + later], len(rows) - 2 * half


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise CrawldError(f"{error.filename} already exists; choose another name") from None
    except OSError as error:
        advice = "choose a directory with --config"
        raise CrawldError(f"cannot write {path}: {error.strerror}; {advice}") from None
