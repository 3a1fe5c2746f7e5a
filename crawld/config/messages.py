"""Puts pydantic's findings into the words of TOML."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from crawld.config.document import Problem
from crawld.config.key_lines import KeyPath
from crawld.config.suggest import suggest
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
            if home != "start":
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
