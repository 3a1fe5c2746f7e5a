"""Messages for a file's mistakes: what pydantic finds, and settings under the wrong table."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from crawld.config.document import Document, KeyPath, Problem, Raw, listed, suggest
from crawld.config.fetching import Http, Login, Scope
from crawld.config.job import Job
from crawld.config.pages import FollowRule, Page
from crawld.config.results import Checks, Limits, Log
from crawld.config.table import Table

MISSING = "is required"

_WORDING = {
    "missing": MISSING,
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "string_type": "must be text, in quotes",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "greater_than_equal": "must be at least {ge:,.0f}",
    "less_than_equal": "must be at most {le:,.0f}",
}


def explain(error: ValidationError, model: type[Table]) -> Iterator[Problem]:
    """Values are quoted only where they cannot be secrets."""
    for details in error.errors(include_url=False):
        path = tuple(step for step in details["loc"] if step != "[key]")
        yield Problem(path, _message(details, path, model))


def _message(details: ErrorDetails, path: KeyPath, model: type[Table]) -> str:
    context = details.get("ctx", {})
    match details["type"]:
        case "value_error":
            return str(context["error"])
        case "extra_forbidden":
            return _unknown_key(path, model)
        case "missing" if choices := _choices(path, model):
            return f"{MISSING}; choose from {', '.join(choices)}"
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"cannot be {details['input']!r}{suggest(details['input'], choices)}"
        case kind if kind in _WORDING:
            return _WORDING[kind].format(**context)
    return details["msg"]


def _choices(path: KeyPath, root: type[Table]) -> list[str]:
    annotation = _keys(_table_at(path[:-1], root)).get(str(path[-1]))
    return [choice for choice in get_args(annotation) if isinstance(choice, str)]


def _unknown_key(path: KeyPath, root: type[Table]) -> str:
    name = str(path[-1])
    table = _table_at(path[:-1], root)
    if table is not root and name in _keys(root):
        return "unknown key here; it belongs at the top of the file, before any [table]"
    advice = suggest(name, _keys(table))
    for home, annotation in _keys(root).items():
        inner = _table_in(annotation)
        if inner and name in _keys(inner) and (table is root or not advice.endswith("?")):
            header = {"pages": "[pages.KIND]", "outputs": "[[outputs]]"}.get(home, f"[{home}]")
            if not home.startswith("start"):
                return f"unknown key here; it belongs under {header}"
    return f"unknown key{advice}"


def _keys(table: type[Table]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in table.model_fields.items()}


def _table_in(annotation: Any) -> type[Table] | None:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)


def _table_at(path: KeyPath, table: type[Table]) -> type[Table]:
    steps = (step for step in path if isinstance(step, str))
    for step in steps:
        annotation = _keys(table)[step]
        if getattr(annotation, "__origin__", None) is dict:
            next(steps, None)  # a name of the user's choosing
        table = _table_in(annotation) or table
    return table


_TOP = "at the top of the file, before any [table]"
_Homes: TypeAlias = list[tuple[type[Table], str]]
_HOMES: _Homes = [
    (Job, _TOP),
    (Http, "under [http]"),
    (Scope, "under [scope]"),
    (Limits, "under [limits]"),
    (Checks, "under [checks]"),
    (Log, "under [log]"),
]
# No site names its data like this, so these are always misplaced settings.
_ONLY_OURS = ("revisit", "emit", "keep_runs", "start_file", "per_host", "drop_params", "wait_for")
# These take a selector or a parameter's name, so their values look like those of fields.
_TAKE_SELECTORS = ("each", "wait_for", "paginate", "submit", "expect")
_HTML = (
    r"(?:a|abbr|address|article|aside|audio|b|blockquote|body|button|caption|cite|code|data|d[dlt]"
    r"|del|details|div|em|fig(?:ure|caption)|font|footer|form|h[1-6]|head(?:er)?|html|i|iframe|img"
    r"|input|ins|label|li|link|main|mark|meta|nav|[ou]l|option|p|picture|pre|q|s|script|section"
    r"|select|small|source|span|strong|su[bp]|summary|svg|t(?:able|body|extarea|head|ime|itle|[dhr])"
    r"|u|video)(?![\w/@-])|[.#][^\W\d]|\[|:\w|\*[.#\[:]"
)
_LINK = r"(?i)(^|[\s>])a\b(?!.*::text)|href|next|more|pag(e|in)"


def with_misplaced_keys(problems: list[Problem], document: Document, base: Path) -> list[Problem]:
    """Adds each setting that was typed below a table of free names, such as `fields`.

    TOML puts it into that table, where it would pass for a field, a header or a cookie. Its message
    replaces any others about that key.
    """
    job, found = Raw(document.data), []
    for table, noun, homes in _open_tables(job):
        for name, entry in table.entries().items():
            for model, place in (home for home in homes if name in home[0].model_fields):
                is_wrong = any(one.path[: len(entry.path)] == entry.path for one in problems)
                is_setting = _is_setting(entry, table, noun, model, base, is_wrong=is_wrong)
                is_setting |= name == "kind" and entry.text in job["pages"].entries()
                if is_setting and _begins_its_line(entry, document):
                    if model is not Job and name in Job.model_fields and name != "pages":
                        place = f"{_TOP}, or {place}"
                    advice = "" if is_wrong else f'; if that is meant, put "{name}" in quotes'
                    message = f"is a setting that belongs {place}. Here it is {noun}{advice}"
                    found.append(entry.problem(message))
                    break
    paths = [one.path for one in found]
    return found + [one for one in problems if not any(one.path[: len(p)] == p for p in paths)]


def _open_tables(job: Raw) -> Iterator[tuple[Raw, str, _Homes]]:
    """Each table whose keys the user names, a word for them, and where a stray key belongs."""
    requests = job["start"].members()
    for kind, page in job["pages"].entries().items():
        homes: _Homes = [(Page, f"under [pages.{kind}]"), *_HOMES]
        yield page["fields"], "a field", homes
        for rule in page["follow"].members():
            requests.append(rule)
            yield rule["carry"], "a field", [(FollowRule, f"under [[pages.{kind}.follow]]"), *homes]
    for owner in (job["http"], *requests, *job["outputs"].members()):
        yield owner["headers"], "a header", _HOMES
    yield job["checks"]["min_fill"], "the name of a field", _HOMES
    yield job["args"], "an argument", _HOMES
    yield job["http"]["cookies"], "a cookie", _HOMES
    yield job["login"]["fields"], "a form field", [(Login, "under [login]"), *_HOMES]
    yield job["http"]["params"], "a parameter", _HOMES
    for request in requests:
        yield request["post_form"], "a parameter", _HOMES
        yield request["post_json"], "a parameter", _HOMES
    for name in ("middlewares", "pipelines", "extensions"):
        for component in job[name].members():
            yield component["options"], "an option", _HOMES


def _is_setting(
    entry: Raw, table: Raw, noun: str, model: type[Table], base: Path, *, is_wrong: bool
) -> bool:
    name = str(entry.path[-1])
    if is_wrong:
        return name in _ONLY_OURS or _fits(model, name, entry.value, base)
    if noun == "a field" and name == "key":
        others = [*table.entries().keys() - {name}, "_url"]
        return all(value in others for value in listed(entry.value))
    if noun == "a field":
        return _is_no_field(entry, model, base)
    if name in _ONLY_OURS:
        return True
    # A site's parameters and cookies may well be called timezone, pages or timeout.
    is_likely = noun == "a header" or name in ("schedule", "overlap", "sitemaps", "expect")
    is_likely |= name == "delay" and noun != "an option" and bool(entry.text)
    return is_likely and _fits(model, name, entry.value, base)


def _is_no_field(entry: Raw, model: type[Table], base: Path) -> bool:
    """Whether a valid field is likelier a setting: `revisit = "always"` would select <always>."""
    name, values = str(entry.path[-1]), listed(entry.value)
    if not all(isinstance(value, str) for value in values):
        return False
    text = " ".join(values)
    if name == "paginate" or (name in _TAKE_SELECTORS and name not in text):
        return True
    if name == "follow":
        return name not in text and bool(re.search(_LINK, text))
    words = set(name.split("_"))
    if any(re.match(_HTML, value) for value in values) or text in (name, *words):
        return False
    if name in _ONLY_OURS:
        return True
    # A feed's elements have any name, and so does the value of such a key as `match`.
    takes_any_word = len(words) == 1 and _fits(model, name, "anything", base)
    if takes_any_word and re.fullmatch(r"[\w\s>:|-]+|[\w-]+::.*", text):
        return False
    return _fits(model, name, entry.value, base)


def _fits(model: type[Table], name: str, value: Any, base: Path) -> bool:
    try:
        model.model_validate({name: value}, context=base)
    except ValidationError as error:
        return all(details["loc"][:1] != (name,) for details in error.errors())
    return True


def _begins_its_line(entry: Raw, document: Document) -> bool:
    """A key that is quoted, dotted or inside braces was put there on purpose."""
    line = document.place(entry.problem(""))[0]
    text = document.text.split("\n")[line - 1] if line else ""
    return re.match(rf"\s*{entry.path[-1]}\s*[=.]", text) is not None
