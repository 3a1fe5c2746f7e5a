"""Rules that span several keys of a field, or of a follow rule's source and steps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from crawld.config.document import Problem, Raw, suggest
from crawld.config.values import template_names

ITEM_KEYS = ("_url", "_kind", "_job", "_run", "_fetched", "_change", "_previous")
SOURCES = ("css", "xpath", "data", "article", "column", "header", "value")
_ROW_SOURCES = ("css", "xpath", "table", "csv", "data")
OF_WHOLE_FIELD = ("required", "default", "keep", "compare")
_URL_ADVICE = '; add one above, as in url = { from = "url", keep = false }'


@dataclass(frozen=True)
class Names:
    """What a rule may name at its place in the job file."""

    fields: tuple[str, ...] = ()
    is_open: bool = False  # the row brings fields of its own, so any name may be one
    has_columns: bool = False
    later: tuple[str, ...] = ()  # fields that are declared below the one being checked

    def plus(self, *names: str) -> Names:
        return replace(self, fields=(*self.fields, *names))

    def in_rows(self, each: Raw) -> Names:
        if not each:
            return self
        return replace(self, has_columns=bool(last_rows(each).given("table", "csv")))

    def unknown(self, names: list[str]) -> list[str]:
        return [name for name in names if name and name not in self.fields and not self.is_open]


def last_rows(each: Raw) -> Raw:
    return last_rows(each["then"]) if each["then"] else each


def alternatives(field: Raw) -> list[Raw]:
    return (isinstance(field.value, list) and field.members()) or [field]


def check_rows(each: Raw) -> Iterator[Problem]:
    yield from each.at_most_one(*_ROW_SOURCES)
    for source in each.given("table", "csv"):
        yield from each.at_most_one(source, "json", "then")
    if isinstance(each.value, dict) and each.value.keys() <= {"then", "csv"} and not each["csv"]:
        yield each.problem("needs css, xpath, json, table, csv or data")
    if each["then"]:
        yield from check_rows(each["then"])


def check_fields(fields: Raw, names: Names) -> Iterator[Problem]:
    declared = tuple(fields.entries())
    for number, (name, field) in enumerate(fields.entries().items(), 1):
        names = replace(names, later=declared[number:])
        if name in ITEM_KEYS:
            yield field.problem("is added to every item already; choose another name")
        *earlier, last = alternatives(field)
        for rule in earlier:
            yield from _only_for_whole_field(rule, "belongs in the last alternative")
        if last["required"] and last["default"].value is not None:
            yield last["required"].problem("has no effect with a default")
        for rule in (*earlier, last):
            yield from _field(rule, names)
        names = names.plus(name)


def _only_for_whole_field(rule: Raw, advice: str) -> Iterator[Problem]:
    yield from (rule[key].problem(advice) for key in OF_WHOLE_FIELD if key in rule.entries())


def _field(rule: Raw, names: Names) -> Iterator[Problem]:
    if rule.value == {}:
        yield rule.problem("needs a source, such as css, xpath or json")
    for key in rule.given("name", "where") if not rule["each"] else ():
        yield rule[key].problem("needs each, which selects the rows")
    if rule["type"].text == "file":
        if rule["join"]:
            yield rule["join"].problem('cannot be used with type = "file"; write many = true')
        if rule["expr"]:
            yield rule["expr"].problem('cannot be used with type = "file"; give it its own field')
    for key in rule.given("then", "join") if rule["fields"].entries() else ():
        yield rule[key].problem("cannot be used together with fields")
    yield from check_rows(rule["each"])
    names = names.in_rows(rule["each"])
    yield from check_value(rule, names)
    yield from check_value(rule["name"], names)
    yield from check_fields(rule["fields"], names)
    yield from check_expression(rule["where"], names.plus("value", *rule["fields"].entries()))


def check_value(rule: Raw, names: Names) -> Iterator[Problem]:
    """For what fields, labels and follow rules have in common."""
    for problem in rule.at_most_one(*SOURCES):
        is_in_cell = rule["column"] and rule.given("css", "xpath")
        advice = '; to look inside the cell, write then = { css = "..." }' if is_in_cell else ""
        yield Problem(problem.path, problem.message + advice)
    if rule["from"].text == "url" and (sources := rule.given(*SOURCES)):
        yield rule["from"].problem(f'"url" is a source, so cannot be used with {sources[0]}')
    if rule["column"] and not names.has_columns:
        yield rule["column"].problem('needs each = { table = "..." } or each = { csv = true }')
    yield from _type(rule)
    for name in names.unknown(template_names(rule["template"].text)):
        advice = suggest(name, names.fields) or "; write {{ and }} for plain braces"
        if name == "_url":
            advice = _URL_ADVICE
        elif name.partition(".")[0] in names.fields:
            advice = f"; for a part of one, write expr = \"f'{{{name}}}'\""
        yield rule["template"].problem(f"{{{name}}} is not an earlier field{advice}")
    yield from check_expression(rule["expr"], names.plus("value"))
    yield from _steps_before_expr(rule)
    for inner in alternatives(rule["then"]) if rule["then"] else ():
        yield from _only_for_whole_field(inner, "belongs to the field, outside then")
        yield from _field(inner, replace(names, has_columns=False))


def _steps_before_expr(rule: Raw) -> Iterator[Problem]:
    """`{ expr = "title", re = "..." }` reads as a regex on the title, but would search the page."""
    used = _names_in(rule["expr"])
    if used and "value" not in used and not (rule.given(*SOURCES) or rule["from"].text == "url"):
        for key in rule.given("re", "json")[:1]:
            yield rule[key].problem(
                "would read the page, and expr ignores what it finds; "
                f"to apply it to expr's result, write then = {{ {key} = ... }}"
            )


def _type(rule: Raw) -> Iterator[Problem]:
    type = rule["type"].text
    for key in rule.given("format", "timezone") if type != "date" else ():
        if type or rule["article"].text != "date":
            yield rule[key].problem('needs type = "date"')
    if rule["locale"] and (type or rule["article"].text) not in ("date", "int", "float"):
        yield rule["locale"].problem('needs type = "date", "int" or "float"')
    if type not in ("", "str", "html") and not rule["expr"]:
        for key in rule.given("then", "fields")[:1]:
            yield rule["type"].problem(f"would apply before {key}; put it inside")
    is_whole_body = rule["article"].text == "body" and not rule.given("re", "call")
    if is_whole_body and type not in ("", "str", "text", "markdown", "html"):
        yield rule["type"].problem('must be "str", "text", "markdown" or "html" for a body')


def _names_in(expression: Raw) -> list[str]:
    if not expression.text:
        return []
    from crawld.selector.expression import Expression

    try:
        return Expression(expression.text).names
    except ValueError:
        return []  # the model reports it


def check_expression(expression: Raw, names: Names) -> Iterator[Problem]:
    for name in names.unknown(_names_in(expression)):
        advice = suggest(name, dict.fromkeys([*names.fields, "true", "false", "null"]))
        if name == "_url":
            advice = _URL_ADVICE
        elif name in names.later:
            advice = "; move it above this one"
        elif spaced := [one for one in names.fields if re.sub(r"\W", "_", one) == name]:
            advice = f"; rename {spaced[0]!r} to {name}, since an expression cannot spell that"
        elif not advice.endswith("?"):
            advice = f"; text needs quotes, as in '{name}'"
        yield expression.problem(f"{name} is not an earlier field{advice}")
