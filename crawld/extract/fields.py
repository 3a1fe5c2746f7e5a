"""Reads the fields of an item from a row."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from crawld.config.pages import FieldRule
from crawld.extract.convert import convert
from crawld.extract.rows import Row
from crawld.extract.templates import as_text
from crawld.extract.values import Loader, RowFinder, ValueReader
from crawld.selector.text import without_invisible
from crawld.stats import Stats

_WARNINGS_PER_FIELD = 3


class Tally:
    """Counts what did not come out, so that a selector gone stale shows in the stats."""

    def __init__(self, stats: Stats, log: logging.Logger) -> None:
        self._stats = stats
        self._log = log

    def null(self, field: str) -> None:
        self._stats.inc_value(f"fields/null/{field}")

    def unconvertible(self, field: str, value: Any, cause: Exception, url: str) -> None:
        key = f"fields/unconvertible/{field}"
        self._stats.inc_value(key)
        if self._stats.get_value(key) <= _WARNINGS_PER_FIELD:
            self._log.warning("Field %s on %s: cannot read %.80r: %s", field, url, value, cause)


class _Field:
    """One field, from its source to its shape in the item."""

    def __init__(self, label: str, rule: FieldRule, load: Loader, tally: Tally) -> None:
        self._label = label
        self._rule = rule
        self._tally = tally
        many = rule.many or rule.join is not None
        self._reader = self._line_reader = ValueReader(rule, load, many=many)
        self._rows = RowFinder(rule.each) if rule.each else None
        if rule.each and rule.from_ in ("page", "parent"):  # which says where the lines are
            own = rule.model_copy(update={"from_": None})
            self._line_reader = ValueReader(own, load, many=many)
        self._names = ValueReader(rule.name, load, many=False) if rule.name else None
        only_css = rule.css and rule.model_fields_set <= {"css", "required", "default"}
        self._text_query = rule.css[0] if only_css else None

    def read(self, row: Row, earlier: Mapping[str, Any]) -> Any:
        if self._text_query and (text := _first_text(row, self._text_query)):
            return text
        rule = self._rule
        value = self._table(self._rows, row, earlier) if self._rows else self._value(row, earlier)
        if value is not None:
            return value
        self._tally.null(self._label)
        if rule.default is not None:
            return deepcopy(rule.default)  # a pipeline may change it
        return [] if rule.many and rule.join is None and not rule.name else None

    def _value(self, row: Row, earlier: Mapping[str, Any]) -> Any:
        return self._shaped(self._reader.read(row, earlier), row)

    def _shaped(self, values: list[Any], row: Row) -> Any:
        rule = self._rule
        if rule.value is not None:
            values = deepcopy(values)
        if rule.type:
            values = [one for value in values if (one := self._convert(value, row)) is not None]
        if not values:
            return None
        if rule.join is not None:
            return rule.join.join(map(as_text, values))
        return values if rule.many else values[0]

    def _convert(self, value: Any, row: Row) -> Any:
        response = row.page.response
        try:
            return convert(value, self._rule, response)
        except ValueError as cause:
            self._tally.unconvertible(self._label, value, cause, response.url)
            return None

    def _table(self, finder: RowFinder, row: Row, earlier: Mapping[str, Any]) -> Any:
        reader, where = self._line_reader, self._rule.from_
        if where == "parent" and row is row.page:
            reader = self._reader  # a page has no parent, so that of each line is meant
        elif where in ("page", "parent"):
            row = row.page if where == "page" else row.parent
        lines = finder.rows(row)
        if not self._names:
            return [self._shaped(reader.read(line, earlier), line) for line in lines] or None
        from crawld.extract.labels import LabelledValues

        labelled = LabelledValues(self._names, reader, earlier).read(lines)
        table: dict[str, Any] = {}
        for label, values in labelled:
            if table.get(label) is None:
                table[label] = self._shaped(values[: None if reader.many else 1], row)
        return table or None


def _first_text(row: Row, query: str) -> str | None:
    """The usual field, by a shorter way than its reader's."""
    document, node = row.place
    if (first := document.css_first(node, query)) is None:
        return None
    return (without_invisible(first) if isinstance(first, str) else document.text(first)).strip()


class Fields:
    """The `fields` of a kind, or the `carry` of a follow rule."""

    def __init__(self, kind: str, rules: Mapping[str, FieldRule], load: Loader, tally: Tally):
        self._fields = {
            name: _Field(f"{kind}.{name}", rule, load, tally) for name, rule in rules.items()
        }
        self._required = [name for name, rule in rules.items() if rule.required]
        self.wants_files = any(rule.type == "file" for rule in rules.values())
        dates = [rule for rule in rules.values() if rule.type == "date"]
        self.date_locales = {rule.locale for rule in dates if rule.locale or not rule.format}

    def read(self, row: Row, known: Mapping[str, Any]) -> dict[str, Any]:
        """Templates may also name what is `known`."""
        values: dict[str, Any] = {}
        for name, field in self._fields.items():
            values[name] = field.read(row, {**known, **values} if known else values)
        return values

    def missing(self, values: Mapping[str, Any]) -> list[str]:
        """The required fields that have no value."""
        return [name for name in self._required if values[name] is None or values[name] == []]
