"""Where a run starts: `start_file`, `start_from` and `run_after`, and the arguments in URLs."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from crawld.config.arguments import (
    MAX_VALUES,
    SOME_RUN,
    combinations,
    constants,
    read_declared,
    resolve,
)
from crawld.config.document import Problem, Raw, listed, suggest
from crawld.config.extends import JobFile
from crawld.config.fetching import check_url
from crawld.config.paths import absolute, check_job_name
from crawld.config.placeholders import BRACES, NAMED_DAYS, Pattern, as_text, in_url
from crawld.config.table import REQUIRED, JsonSchema, Parsed, Table, key
from crawld.config.values import TEXT, Line, ReadableFile, readable_file
from crawld.exceptions import ConfigError

_ORIGIN = re.compile(r"\{[^{}]*\}|[^/?#]*/*[^/?#]*")
# In a template, what is not plainly JSON, a range or a day is taken to name a column or a field.
_NAME = re.compile(r"(?!today\b|last_run\b)([^\"':,=]*?)(?:[+-]\d+(?:d|w|mo|y))?(?::.*%.*)?")


def _column(value: object) -> str | int:
    if (isinstance(value, str) and value.strip()) or (type(value) is int and value >= 1):
        return value
    raise ValueError("must be a column's name, in quotes, or its number, from 1 up")


def _job_name(name: str) -> str:
    if name.endswith(".toml"):
        raise ValueError(f"must be a job's name, as in {Path(name).stem!r}")
    check_job_name(name)
    return name


JobName: TypeAlias = Annotated[str, Parsed(_job_name, TEXT)]
_Column: TypeAlias = Annotated[
    str | int, Parsed(_column, {"type": ["string", "integer"], "minimum": 1})
]


class StartTable(Table):
    """A CSV file, each of whose rows gives a start URL."""

    path: ReadableFile = key(REQUIRED, "The file")
    column: _Column | None = key(None, "The name or number of the column that holds the URLs")
    template: Line | None = key(None, "The URL, in which {name} is a column and {} is column's")


class StartFrom(Table):
    """Another job, each of whose current items gives a start URL."""

    job: JobName = key(REQUIRED, "The job's name")
    field: Line | None = key(None, "The field that holds a URL, or a list of them")
    template: Line | None = key(None, "The URL, in which {name} is a field and {} is field's")


class _PathOrTable:
    """Annotates `start_file`, which stays a Path when it is written as one."""

    def __get_pydantic_core_schema__(self, _: Any, build: GetCoreSchemaHandler) -> CoreSchema:
        table = build(StartTable)
        writer = core_schema.wrap_serializer_function_ser_schema(
            lambda value, write: str(value) if isinstance(value, Path) else write(value),
            schema=table,
        )
        return core_schema.with_info_wrap_validator_function(
            self._read, table, serialization=writer
        )

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, describe: GetJsonSchemaHandler
    ) -> JsonSchema:
        return {"anyOf": [TEXT, describe(schema)]}

    def _read(self, value: Any, read: Any, info: core_schema.ValidationInfo) -> Any:
        if isinstance(value, dict):
            return read(value)
        if not isinstance(value, str | Path) or not str(value).strip():
            raise ValueError(
                'must be a path, or a table such as { path = "a.csv", column = "url" }'
            )
        return readable_file(str(value), info.context or Path())


StartFile: TypeAlias = Annotated[Path | StartTable, _PathOrTable()]


def row_names(chosen: str | int | None, template: str | None, args: Collection[str]) -> list[Any]:
    """The columns or fields without which a row gives no URL."""
    matches = filter(None, map(_NAME.fullmatch, BRACES.findall(template or "")))
    names = [match[1] for match in matches if match[1] and ".." not in match[1]]
    return list(dict.fromkeys([*filter(None, [chosen]), *(n for n in names if n not in args)]))


def names_in_pages(pages: Any, name: str = "") -> set[str]:
    """All that templates and expressions may mean as an argument, from a dump of [pages]."""
    if isinstance(pages, dict):
        return {one for key, member in pages.items() for one in names_in_pages(member, key)}
    if isinstance(pages, list):
        return {one for member in pages for one in names_in_pages(member, name)}
    if not isinstance(pages, str):
        return set()
    if name in ("expr", "where"):
        return set(re.findall(r"[^\W\d]\w*", re.sub(r"'[^']*'|\"[^\"]*\"", "", pages)))
    return set() if name in ("re", "allow", "deny", "json") else set(BRACES.findall(pages))


def arguments_among(used: Iterable[str], known: Collection[str]) -> list[str]:
    """The `known` names behind what pages use: "day" for "day+1d:%Y"."""
    patterns = (Pattern(f"{{{name}}}", known, ranges=False) for name in used)
    return sorted({name for pattern in patterns for name in pattern.names})


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings_in(member)
    elif isinstance(value, str):
        yield value


def with_arguments(urls: Iterable[str], values: Mapping[str, Any]) -> Iterator[str]:
    """URLs as far as they are known before a run, with a copy for each site that a list names."""
    for url in urls:
        origin = _ORIGIN.match(url)
        lists = BRACES.findall(origin[0]) if origin else []
        for chosen in islice(combinations(lists, values), MAX_VALUES):
            with suppress(ValueError):
                if re.match("https?://", filled := _filled(url, {**values, **chosen}), re.I):
                    yield filled


def _filled(url: str, values: Mapping[str, Any]) -> str:
    def fill(match: re.Match[str]) -> str:
        if isinstance(value := values.get(match[1], []), list):
            return match[0]
        return in_url(as_text(value), url[: match.start()], url[match.end() :], "utf-8")

    return BRACES.sub(fill, url)


def find_job_file(name: str, folders: Sequence[Path]) -> Path | None:
    files = (folder / f"{name}.toml" for folder in folders)
    return next(filter(os.path.isfile, files), None)


def _other_job(name: str, folders: Sequence[Path]) -> Raw:
    """Empty if it cannot be read, which is that job's problem."""
    with suppress(ConfigError, ValueError):
        if path := find_job_file(_job_name(name), folders):
            return Raw(JobFile.read(path).data)
    return Raw({})


def origins_behind(name: str, folders: Sequence[Path]) -> list[str]:
    """The sites that a job names as its sources, and so do the jobs that it starts from."""
    origins: list[str] = []
    names = [name]
    for one in names:
        job = _other_job(one, folders)
        urls = [start["url"].text or start.text for start in job["start"].members()]
        urls += [each.text for each in job["sitemaps"].members()]
        urls += [job[source]["template"].text for source in ("start_file", "start_from")]
        for url in with_arguments(urls, constants(_valid_arguments(job))):
            if match := re.match(r"(https?://)(?:[^/?#]*@)?([^/?#{}]+)([/?#]|$)", url):
                with suppress(ValueError):
                    check_url(match[1] + match[2], url)
                    origins.append(f"{match[1]}{match[2]}/")
        if (earlier := job["start_from"]["job"].text) and earlier not in names:
            names.append(earlier)
    return list(dict.fromkeys(origins))


def _valid_arguments(job: Raw) -> dict[str, Any]:
    valid = {}
    for name, value in job["args"].entries().items():
        with suppress(ValueError):
            valid[name] = read_declared(value.value)
    return valid


class SourceChecks:
    """Checks a job's sources, and finds the names that they give its pages."""

    def __init__(self, job: Raw, name: str, folders: Sequence[Path]) -> None:
        self._job = job
        self._name = name
        self._folders = folders
        self._args = _valid_arguments(job)
        self._used = names_in_pages(job["pages"].value)
        self._from_rows: list[str] = []
        self.columns_read: list[str] = []  # the CSV columns that fields and rules use
        self.problems = [*self._starts(), *self._table(), *self._start_from(), *self._circle()]

    @property
    def names(self) -> list[str]:
        """Those that expressions and templates may use, with such forms as "day:%Y"."""
        known = [*self._job["args"].entries(), *self._from_rows]
        forms = [name for name in self._used if Pattern(f"{{{name}}}", known, ranges=False)]
        return [*known, *NAMED_DAYS, *(name for name in forms if name not in known)]

    def _starts(self) -> Iterator[Problem]:
        declared = self._job["args"].entries()
        if len(declared) > len(self._args):
            return  # each bad argument has its message, and would only cause more
        for start in self._job["start"].members():
            url = start if start.text else start["url"]
            yield from self._tried(url, check_start_url)
            for body in (start["post_form"], start["post_json"], start["headers"]):
                for text in strings_in(body.value):
                    yield from self._tried(Raw(text, body.path), _check_body_text)
        for url in self._job["sitemaps"].members():
            yield from self._tried(url, check_start_url)
        forms = [name for name in self._used if name not in declared]
        for name in forms:
            yield from self._tried(Raw(f"{{{name}}}", ("pages",)), _check_body_text)

    def _tried(self, written: Raw, check: Any) -> Iterator[Problem]:
        try:
            if "{" in written.text:
                check(written.text.strip(), resolve(self._args, {}, SOME_RUN))
        except ValueError as error:
            yield written.problem(str(error))

    def _table(self) -> Iterator[Problem]:
        table = self._job["start_file"]
        column, template = table["column"].value, table["template"].text
        problems = list(self._template(table, "column"))
        yield from problems
        needed = row_names(column, template, self._args) if type(column) is not list else []
        if problems or not (needed and table["path"].text):
            return
        from crawld.config.start_table import read_table

        path = absolute(table["path"].text, self._folders[0])
        try:
            header = read_table(path, needed, self._used)[0] if path.is_file() else None
        except ValueError as error:
            is_column = column and (not template or repr(column) in str(error))
            yield table["column" if is_column else "template"].problem(f"{path.name} {error}")
            header = None
        except OSError as error:
            yield table["path"].problem(f"cannot read {path}: {error.strerror}")
            header = None
        # With no header to go by, as while the file is being rewritten, any name may be a column.
        self._from_rows += header.names if header else sorted(self._used)
        if header:
            self.columns_read = arguments_among(self._used, set(header.names) - set(self._args))

    def _start_from(self) -> Iterator[Problem]:
        source = self._job["start_from"]
        yield from self._template(source, "field")
        self._from_rows += row_names(source["field"].text, source["template"].text, self._args)

    def _template(self, source: Raw, chosen: str) -> Iterator[Problem]:
        template = source["template"]
        if isinstance(source.value, dict) and not source.given(chosen, "template"):
            yield source.problem(f'needs {chosen} or template, as in {chosen} = "url"')
        if not template.text:
            return
        if ("{}" in template.text) != bool(source[chosen]):
            yield template.problem(f"{{}} stands for {chosen}'s value, so give both or neither")
        elif not (source[chosen] or row_names(None, template.text, self._args)):
            yield template.problem(f"names no {chosen}, so every row would give the same URL")
        elif not template.text.startswith("{"):
            try:
                check_url(BRACES.sub("1", template.text), template.text)
            except ValueError as error:
                yield template.problem(str(error))

    def _circle(self) -> Iterator[Problem]:
        chain, earlier = [self._name], self._job["run_after"].text
        while earlier and earlier not in chain:
            chain.append(earlier)
            earlier = _other_job(earlier, self._folders)["run_after"].text
        if earlier == self._name:
            circle = " -> ".join([*chain, earlier])
            yield self._job["run_after"].problem(f"goes round in a circle: {circle}")


def check_start_url(text: str, values: Mapping[str, Any]) -> None:
    """Raises ValueError unless the first of the URLs that it stands for are good."""
    pattern = Pattern(text, values)
    for chosen in islice(combinations(pattern.names, values), 100):
        for url in islice(pattern.urls({**values, **chosen}, SOME_RUN), 1):
            check_url(url, url if pattern.names else text)


def _check_body_text(text: str, values: Mapping[str, Any]) -> None:
    pattern = Pattern(text, values, ranges=False)
    for chosen in islice(combinations(pattern.names, values), 100):
        list(pattern.values({**values, **chosen}, SOME_RUN, 1))


def check_other_jobs(job: Raw, folders: Sequence[Path]) -> Iterator[Problem]:
    """For `crawld check` only, since a daemon may load a job before the one that it names."""
    source = job["start_from"]
    for named in (job["run_after"], source["job"]):
        if named.text and not find_job_file(named.text, folders):
            names = (path.stem for folder in folders for path in sorted(folder.glob("*.toml")))
            advice = suggest(named.text, (name for name in names if name != "crawld"))
            yield named.problem(f"there is no job {named.text!r}{advice}")
    other = _other_job(source["job"].text, folders) if source else Raw({})
    pages = other["pages"].entries().values()
    if not pages or other.given("pipelines", "middlewares") or any(p["all_fields"] for p in pages):
        return  # its items may have any field
    known = ["_url", "_kind", *(name for page in pages for name in page["fields"].entries())]
    rules = [rule for page in pages for rule in page["follow"].members()]
    known += [name for rule in rules for name in rule["carry"].entries()]
    for name in row_names(source["field"].text, source["template"].text, job["args"].entries()):
        if name not in known:
            place = source["field" if name in listed(source["field"].value) else "template"]
            advice = suggest(name, dict.fromkeys(known))
            yield place.problem(f"{source['job'].text} has no field {name!r}{advice}")
