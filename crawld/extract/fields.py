"""Reads the fields of an item from a row."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from crawld.config.pages import FieldRule, FollowRule, ValueRule
from crawld.extract.convert import convert
from crawld.extract.rows import Row, as_document
from crawld.extract.templates import as_text
from crawld.extract.values import Loader, RowFinder, ValueReader
from crawld.selector.text import without_invisible
from crawld.stats import Stats

Names = Mapping[str, Any]

_WARNINGS_PER_FIELD = 3
_FAILED = object()


class Tally:
    """Counts missing and failed values in the stats, so that a stale selector shows there."""

    def __init__(self, stats: Stats, log: logging.Logger) -> None:
        self._stats = stats
        self._log = log

    def count(self, what: str, field: str, number: int = 1) -> None:
        self._stats.inc_value(f"fields/{what}/{field}", number)

    def warn(self, what: str, field: str, row: Row, cause: str) -> None:
        """Counts it, and logs the first few of each field."""
        self.count(what, field)
        if self._stats.get_value(f"fields/{what}/{field}") <= _WARNINGS_PER_FIELD:
            self._log.warning("Field %s on %s: %s", field, row.page.response.url, cause)


class Formula:
    """An `expr` or a `where`. One that fails on a page is counted, and gives null."""

    def __init__(self, label: str, text: str, tally: Tally) -> None:
        from crawld.selector.expression import Expression

        self._label = label
        self._expression = Expression(text)
        self._tally = tally
        self.names = self._expression.names

    def evaluate(self, row: Row, names: Names, if_failed: Any = None) -> Any:
        try:
            value = self._expression.evaluate(names)
        except ValueError as error:
            cause = f"cannot evaluate {self._expression.text!r}: {error!s:.200}"
            self._tally.warn("failed", self._label, row, cause)
            return if_failed
        # It may be another field's own list, and a pipeline may change either.
        return deepcopy(value) if isinstance(value, list | dict) else value

    def is_decided(self, names: Names) -> bool:
        """Whether it has all its values. If not, a false `where` may mean a stale selector."""
        return all(names.get(name) is not None for name in self.names)


class Steps:
    """A rule's source and all its steps: those of its ValueReader, then `type`, `expr`, `then`."""

    def __init__(
        self,
        label: str,
        rule: ValueRule,
        load: Loader,
        tally: Tally,
        *,
        many: bool,
        follows: bool = False,
        earlier: Iterable[str] = (),
    ) -> None:
        if rule.article == "date" and not rule.type:
            rule = rule.model_copy(update={"type": "date"})
        self._label = label
        self._rule = rule
        self._tally = tally
        self._expr = Formula(label, rule.expr, tally) if rule.expr else None
        computed = None
        has_source = rule.has_source or rule.re or rule.json_
        if (
            self._expr
            and not has_source
            and ("value" not in self._expr.names or "value" in earlier)
        ):
            computed, self._expr = self._expr.evaluate, None
        then = rule.then if isinstance(rule, FieldRule | FollowRule) else None
        self._then = then and _Choice(label, then, load, tally, many=many, follows=follows)
        inner = rule.fields if isinstance(rule, FieldRule) else None
        self.fields = Fields(label, inner, load, tally) if inner else None
        follows = follows and not then and rule.type in (None, "url")
        self.reader = ValueReader(rule, load, many=many, follows=follows, computed=computed)
        self._reads_row = bool(inner) and not (has_source or rule.expr)
        self._may_reject = bool(self._expr or then or inner)

    def read(self, row: Row, names: Names) -> list[Any]:
        """At most one value, unless `many`."""
        if self._reads_row:
            return self.finish([self.reader.origin(row)], row, names)
        if self._may_reject and not self.reader.many:
            return self.finish(self.reader.candidates(row, names), row, names)
        return self.finish(self.reader.read(row, names), row, names)

    def finish(self, values: Iterable[Any], row: Row, names: Names) -> list[Any]:
        """The steps from `type` on. After a failure, a later match does not stand in."""
        finished: list[Any] = []
        for value in values:
            if self._rule.type:
                value = self._convert(value, row)
            elif self._rule.value is not None:
                value = deepcopy(value)
            if self._may_reject and value is not _FAILED:
                value = self._last_steps(value, row, names)
            if value is None:
                continue
            if not self.reader.many:
                return [] if value is _FAILED else [value]
            if self._may_reject and isinstance(value, list):
                finished += [member for member in value if member is not None]
            elif value is not _FAILED:
                finished.append(value)
        return finished

    def _convert(self, value: Any, row: Row) -> Any:
        try:
            return convert(value, self._rule, row.page.response)
        except ValueError as cause:
            self._tally.warn(
                "unconvertible", self._label, row, f"cannot read {value!r:.80}: {cause}"
            )
            return _FAILED

    def _last_steps(self, value: Any, row: Row, names: Names) -> Any:
        if self._expr:
            value = self._expr.evaluate(row, {**names, "value": value}, _FAILED)
            if value is _FAILED or value is None or value == "":
                return _FAILED if value is _FAILED else None
        if self._then:
            return self._then.read(as_document(value, row.page), names)
        if self.fields:
            document = value if self._reads_row else as_document(value, row.page)
            values = self.fields.read(document, names)
            is_empty = all(one is None or one == [] for one in values.values())
            return None if is_empty or self.fields.missing(values) else values
        return value


class _Alternative:
    """One alternative of a field. It gives one value, a list, or an object of labelled values."""

    def __init__(
        self, label: str, rule: FieldRule, load: Loader, tally: Tally, many: bool, **options: Any
    ) -> None:
        self._label = label
        self._rule = rule
        self._tally = tally
        self._many = rule.many or (many and not rule.each)
        options["many"] = self._many or rule.join is not None
        self._steps = self._line_steps = Steps(label, rule, load, tally, **options)
        self._rows = RowFinder(rule.each, headings([rule])) if rule.each else None
        if rule.each and rule.from_ in ("page", "parent"):  # `from` is for `each` alone
            own = rule.model_copy(update={"from_": None})
            self._line_steps = Steps(label, own, load, tally, **options)
        self._names = None
        if rule.name:
            as_text_only = (
                rule.name if rule.name.expr else rule.name.model_copy(update={"type": None})
            )
            self._names = Steps(label, as_text_only, load, tally, many=False)
        self._where = Formula(f"{label}.where", rule.where, tally) if rule.where else None

    def read(self, row: Row, names: Names) -> Any:
        if self._rows:
            return self._table(self._rows, row, names)
        return self._shaped(self._steps.read(row, names))

    def _shaped(self, values: list[Any]) -> Any:
        if not values:
            return None
        if fields := self._steps.fields:
            values = [fields.kept(one) for one in values]
        if self._rule.join is not None:
            return self._rule.join.join(map(as_text, values))
        return values if self._many else values[0]

    def _table(self, finder: RowFinder, row: Row, names: Names) -> Any:
        steps, where = self._line_steps, self._rule.from_
        if where == "parent" and row is row.page:
            steps = self._steps  # a page has no parent, so it means the parent of each line
        elif where in ("page", "parent"):
            row = row.page if where == "page" else row.parent
        lines = finder.rows(row)
        if self._names:
            table: dict[str, Any] = {}
            for label, values in self._labelled(self._names, steps, lines, row, names):
                if table.get(label) is None and self._passes(values, row, names):
                    table[label] = self._shaped(values)
            return table or None
        read = ((line, steps.read(line, names)) for line in lines)
        kept = [values for line, values in read if self._passes(values, line, names)]
        if steps.fields:
            return [steps.fields.kept(one) for values in kept for one in values] or None
        return list(map(self._shaped, kept)) or None

    def _labelled(
        self, labels: Steps, steps: Steps, lines: list[Row], row: Row, names: Names
    ) -> Iterator[tuple[str, list[Any]]]:
        from crawld.extract.labels import LabelledValues

        for label, values in LabelledValues(labels.reader, steps.reader, names).read(lines):
            for name in labels.finish([label], row, names):
                yield as_text(name), steps.finish(values, row, names)

    def _passes(self, values: list[Any], row: Row, names: Names) -> bool:
        if not self._where:
            return True
        own = values[0] if values and self._steps.fields else {}
        if self._where.evaluate(row, {**names, "value": self._shaped(values), **own}):
            return True
        self._tally.count("filtered", self._label)
        return False


class _Choice:
    """The alternatives of a field, of which the first that has a value counts."""

    def __init__(
        self,
        label: str,
        rule: FieldRule,
        load: Loader,
        tally: Tally,
        many: bool = False,
        **options: Any,
    ) -> None:
        self._alternatives = [
            _Alternative(label, one, load, tally, many, **options) for one in rule.alternatives
        ]
        if len(self._alternatives) == 1:  # an empty list in JSON then stays what it is
            self.read = self._alternatives[0].read
        else:
            self.read = self._first

    def _first(self, row: Row, names: Names) -> Any:
        for alternative in self._alternatives:
            if (value := alternative.read(row, names)) is not None and value != []:
                return value
        return None


class _Field:
    """One field, with what it holds when it has no value."""

    def __init__(
        self, label: str, rule: FieldRule, load: Loader, tally: Tally, earlier: list[str]
    ) -> None:
        self._label = label
        self._tally = tally
        self._read = _Choice(label, rule, load, tally, earlier=earlier).read
        self._default = [] if rule.default is None and _gives_list(rule) else rule.default
        first = rule.alternatives[0]
        only_css = first.css and first.model_fields_set <= {"css", "required", "default"}
        self.text_query = first.css[0] if only_css else None
        self._heading = rule.column if isinstance(rule.column, str) and first is rule else None

    def read(self, row: Row, names: Names) -> Any:
        if self.text_query and (text := _first_text(row, self.text_query)):
            return text
        if (value := self._read(row, names)) is not None:
            return value
        self._tally.count("null", self._label)
        columns = getattr(row, "columns", None) if self._heading else None
        if columns and columns.index(self._heading) is None:
            known = ", ".join(columns.names) or "no headings"
            cause = f"there is no column {self._heading!r}; the table has {known:.300}"
            self._tally.warn("no_column", self._label, row, cause)
        return deepcopy(self._default)  # a pipeline may change it


def _gives_list(rule: FieldRule) -> bool:
    if rule.join is not None or rule.name:
        return False
    return bool(rule.many or (rule.each and rule.fields) or (rule.then and _gives_list(rule.then)))


def _first_text(row: Row, query: str) -> str | None:
    """The fast path for the commonest field: one CSS selector, with no steps."""
    if row is row.page and (scan := row.page.response.scan) and query in scan.texts:
        return scan.texts[query]
    document, node = row.place
    if (first := document.css_first(node, query)) is None:
        return None
    return (without_invisible(first) if isinstance(first, str) else document.text(first)).strip()


def headings(rules: Iterable[FieldRule]) -> list[str]:
    """The columns that these rules name."""
    every = [one for rule in rules for inner in rule.walk() for one in (inner, inner.name) if one]
    return [rule.column for rule in every if isinstance(rule.column, str)]


class Fields:
    """The `fields` of a kind or of a field, or the `carry` of a follow rule."""

    def __init__(self, label: str, rules: Mapping[str, FieldRule], load: Loader, tally: Tally):
        self._fields: dict[str, _Field] = {}
        for name, rule in rules.items():
            self._fields[name] = _Field(f"{label}.{name}", rule, load, tally, list(self._fields))
        self.text_queries = [one.text_query for one in self._fields.values() if one.text_query]
        self._required = [name for name, rule in rules.items() if rule.required]
        self.hidden = [name for name, rule in rules.items() if not rule.keep]
        every = [inner for rule in rules.values() for inner in rule.walk()]
        self.wants_files = any(rule.type == "file" for rule in every)
        dates = [rule for rule in every if "date" in (rule.type, rule.article)]
        self.date_locales = {rule.locale for rule in dates if rule.locale or not rule.format}

    def read(self, row: Row, known: Names) -> dict[str, Any]:
        """Templates and expressions may name the earlier fields, and what is `known`."""
        values: dict[str, Any] = {}
        names = dict(known) if known else values
        for name, field in self._fields.items():
            values[name] = names[name] = field.read(row, names)
        return values

    def missing(self, values: Names) -> list[str]:
        """The required fields that have no value."""
        return [name for name in self._required if values[name] is None or values[name] == []]

    def kept(self, values: dict[str, Any]) -> dict[str, Any]:
        """Without the fields that have `keep = false`."""
        return {name: value for name, value in values.items() if name not in self.hidden}
