"""The `[[outputs]]` tables, and the rules that span their keys."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic_core.core_schema import ValidationInfo

from crawld.config import database_url
from crawld.config.alert_url import AlertUrl
from crawld.config.document import Problem, Raw, suggest
from crawld.config.fetching import HeaderName, JobHeader, read_webhook
from crawld.config.fields_checks import ITEM_KEYS
from crawld.config.secret import Secret, read_secret
from crawld.config.table import REQUIRED, Many, Parsed, Table, key
from crawld.config.values import SECRET, TEXT, Line, Period, Template, shown, template_names
from crawld.selector.expression import Expression

Format: TypeAlias = Literal[
    "jsonl", "json", "csv", "sqlite", "warc", "postgres", "webhook", "notify", "command"
]

# In a path or a command's arguments. The groups are a name, days to add and a date's format.
PLACEHOLDER = re.compile(r"\{(?:(job|run|items)|today(?:([+-]\d{1,4})d)?(?::([^{}]+))?)\}")
POSTGRES_NAME_BYTES = 63
# The module and the extra that a format needs.
EXTRAS = {
    "warc": ("warcio", "warc"),
    "postgres": ("psycopg", "postgres"),
    "notify": ("apprise", "alerts"),
}

# The keys that each format takes, besides `format`, `kinds` and `when`. It requires the first.
_KEYS = {
    **dict.fromkeys(("jsonl", "json", "csv", "warc"), ("path",)),
    "sqlite": ("path", "table", "mode"),
    "postgres": ("url", "table", "mode"),
    "webhook": ("url", "headers"),
    "notify": ("urls", "template", "where"),
    "command": ("run", "timeout"),
}
_REQUIRED = {
    "postgres": 'is required, as in url = "postgresql://user:password@host/name"',
    "webhook": "is required for a webhook",
    "notify": 'is required, as in urls = ["mailto://user:password@example.org"]',
    "command": 'is required, as in run = ["rclone", "copy", "{items}", "remote:"]',
}
_REMOTE_PATH = re.compile(r"\s*[A-Za-z][\w+.@-]+:/")
_OTHER_COMPRESSION = re.compile(r"\.(zip|bz2|xz|zst|zstd|lz4|lzma|br|7z|rar|tgz|tar\.gz)$", re.I)


def _path(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError(f"{text!r} cannot hold control characters")
    if "{items}" in text or re.search(r"[{}]", PLACEHOLDER.sub("", text)):
        raise ValueError(
            f"{text!r} may hold {{job}} and {{run}}, a date as {{today}}, and no other braces"
        )
    if text.endswith("/"):
        raise ValueError(f"{text!r} must name a file, not a directory")
    return text


def _arguments(value: Any) -> list[str]:
    if not isinstance(value, list | tuple) or any(type(one) not in (str, int) for one in value):
        raise ValueError(
            'must be a list of a program and its arguments, such as ["cp", "{items}", "/srv"]; '
            "no shell reads it"
        )
    arguments = [str(one) for one in value]
    if any("\0" in one for one in arguments) or arguments[:1] == [""]:
        raise ValueError("cannot have an empty program, or hold NUL")
    if "{item}" in arguments:
        raise ValueError("has no {item}; did you mean {items}?")
    return arguments


def _expression(text: str) -> str:
    return Expression(text).text


def _database(value: object, base_dir: Path) -> Secret:
    secret = read_secret(value, base_dir)
    url = secret.reveal().strip()
    if find_spec("psycopg"):  # the missing extra is a problem of its own
        database_url.parts_of(url)
    return Secret(url, secret.shown)


class _ByFormat(Parsed):
    """Reads `url` as a database's if the output's format says so."""

    def _read(self, value: Any, info: ValidationInfo) -> Any:
        read = _database if (info.data or {}).get("format") == "postgres" else self.parse
        return read(value, info.context or Path())


OutputPath: TypeAlias = Annotated[str, Parsed(_path, TEXT)]
OutputUrl: TypeAlias = Annotated[Secret, _ByFormat(read_webhook, SECRET, shown)]
Arguments: TypeAlias = Annotated[
    list[str], Parsed(_arguments, {"type": "array", "items": {"type": ["string", "integer"]}})
]
Condition: TypeAlias = Annotated[str, Parsed(_expression, TEXT)]


class Output(Table):
    """A place that items are delivered to, besides items.jsonl."""

    terse = True

    format: Format = key(REQUIRED, "The kind of output")
    path: OutputPath | None = key(None, "The file; {job}, {run} and {today} are filled in")
    url: OutputUrl | None = key(None, "The webhook or the PostgreSQL database; may be a secret")
    headers: dict[HeaderName, JobHeader] = key({}, "For a webhook: headers; values may be secrets")
    kinds: Many[Line] = key([], "Only the items of these page kinds; else all")
    when: Literal["always", "passed"] = key("always", "Whether items wait until their run passes")
    table: Line = key("items", "For a database: the table")
    mode: Literal["append", "upsert"] = key("append", "For a database: add rows, or replace by key")
    urls: Many[AlertUrl] = key([], "For notify: Apprise URLs; each may be a secret")
    template: Template | None = key(None, "For notify: an item's line, in which {name} is a field")
    where: Condition | None = key(None, "For notify: only the items for which this is true")
    run: Arguments = key([], "For a command: the program and its arguments")
    timeout: Period = key("5m", "For a command: how long it may take before it is ended")

    @property
    def waits_for_pass(self) -> bool:
        return self.when == "passed" or self.format == "command"

    @property
    def is_dated(self) -> bool:
        return "{today" in (self.path or "")


def check_output(output: Raw, fields: Collection[str] | None) -> Iterator[Problem]:
    """`fields` are those that the job's items may have, or None if its Python may give any."""
    format = output["format"].text
    if format not in _KEYS:
        return
    required = _KEYS[format][0]
    if not output[required]:
        example = f'is required, as in path = "items.{format}"'
        yield output[required].problem(_REQUIRED.get(format, example))
    for name in output.given(*dict.fromkeys(name for keys in _KEYS.values() for name in keys)):
        if name not in _KEYS[format]:
            yield output[name].problem(_misplaced(name, format))
    if required == "path":
        yield from _check_path(output["path"], format)
    if format == "postgres":
        yield from _check_table(output["table"])
    if format == "notify" and fields is not None:
        yield from _check_names(output, dict.fromkeys([*fields, *ITEM_KEYS]))
    when = output["when"]
    if format == "warc" and when.text == "passed":
        yield when.problem("cannot be used with a WARC file, which holds pages and not items")
    if format == "command" and when.text == "always":
        yield when.problem("cannot be that for a command, which runs only after a run that passed")


def _misplaced(name: str, format: str) -> str:
    if name == "path" or (name in ("url", "urls") and format in _REQUIRED):
        noun = "a webhook" if format == "webhook" else f'format = "{format}"'
        return f"has no effect on {noun}, which takes {_KEYS[format][0]}"
    formats = " or ".join(f'"{one}"' for one in _KEYS if name in _KEYS[one])
    return f"needs format = {formats}"


def _check_path(path: Raw, format: str) -> Iterator[Problem]:
    if _REMOTE_PATH.match(path.text):
        other = 'use format = "webhook"' if path.text.startswith("http") else "copy it from there"
        yield path.problem(f"is a URL, and only a local file can be written; name one, or {other}")
    elif ending := _OTHER_COMPRESSION.search(path.text):
        yield path.problem(f"cannot be written as {ending[0]}; end it in .gz to have it compressed")
    elif path.text.lower().endswith(".xlsx"):
        yield path.problem("cannot be a workbook; use a .csv file, or `crawld export -o FILE.xlsx`")
    elif format == "sqlite" and path.text.lower().endswith(".gz"):
        yield path.problem("cannot end in .gz, as a SQLite file cannot be compressed")


def _check_table(table: Raw) -> Iterator[Problem]:
    sizes = [len(name.encode()) for name in table.text.split(".")]
    if table.text and (len(sizes) > 2 or not all(0 < n <= POSTGRES_NAME_BYTES for n in sizes)):
        yield table.problem(
            f"must be NAME or SCHEMA.NAME, each of 1 to {POSTGRES_NAME_BYTES} bytes"
        )


def _check_names(output: Raw, fields: Collection[str]) -> Iterator[Problem]:
    template, where = output["template"], output["where"]
    used = [(template, name) for name in template_names(template.text)]
    with suppress(ValueError):  # validation has reported it
        used += [(where, name) for name in Expression(where.text).names]
    for place, name in used:
        if name not in fields and name.partition(".")[0] not in fields:
            yield place.problem(f"no item has a field {name!r}{suggest(name, fields)}")
