"""Takes values from a source, and passes them through a rule's steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from crawld.config.pages import FieldRule, FollowRule, Rows, ValueRule
from crawld.extract.links import link_encoding
from crawld.extract.patterns import Pattern, replace_as_read
from crawld.extract.rows import Element, JsonTree, Row, Value, as_document, select
from crawld.extract.templates import Unfilled, as_text, fill, fill_url
from crawld.extract.typed_text import TYPES, typed_text
from crawld.selector import embedded_json
from crawld.selector.text import without_invisible

Loader: TypeAlias = Callable[[str], Any]
Computed: TypeAlias = Callable[[Row, Mapping[str, Any]], Any]

_LINK_TYPES = ("url", "file")
_AROUND_URL = "".join(map(chr, range(0x21)))


def _searcher(expression: str) -> Callable[[Any], Any]:
    from crawld.selector.json_query import WrongType, compile_query

    query = compile_query(expression)

    def search(data: Any) -> Any:
        try:
            return query(data)
        except WrongType:  # such as length() of a key that this page lacks
            return None

    return search


class RowFinder:
    """An `each`. `headings` are the columns that its fields name, or None if they take all."""

    def __init__(self, rule: Rows, headings: Collection[str] | None = ()) -> None:
        self._rule = rule
        self._headings = headings
        self._query = ("xpath", rule.xpath) if rule.xpath else ("css", rule.css or rule.table or "")
        self._search = _searcher(rule.json_) if rule.json_ else None
        self._then = RowFinder(rule.then, headings) if rule.then else None

    def rows(self, row: Row) -> list[Row]:
        rows = self._holders(row)
        if self._search:
            holders, rows = rows, []
            for holder in holders:
                data = holder.data
                if isinstance(data, str):
                    data = embedded_json(data)
                tree = JsonTree(data)
                rows += [Value(row.page, one, tree) for one in _members(self._search(data))]
        if not self._then:
            return rows
        documents = (
            as_document(one if isinstance(one, Element) else one.whole, row.page) for one in rows
        )
        return [inner for document in documents for inner in self._then.rows(document)]

    def _holders(self, row: Row) -> list[Row]:
        rule, page = self._rule, row.page
        if rule.csv:
            from crawld.extract.tables import csv_rows

            if row is page and page.response.status >= 300:
                return []  # an error that the job accepts need not be CSV
            text = row.raw_text if isinstance(row, Element) else as_text(row.whole)
            return csv_rows(page, text, self._headings)
        if rule.data:
            from crawld.extract.structured_data import objects_in

            objects = next(filter(None, objects_in(row, rule.data, many=True)), [])
            return [Value(page, one) for one in objects]
        if not self._query[1]:
            return [row]
        matches = select(row, *self._query)
        if not rule.table:
            return [m if isinstance(m, Element) else Value(page, m) for m in matches]
        from crawld.extract.tables import table_rows

        tables = (match for match in matches if isinstance(match, Element))
        return [one for table in tables for one in table_rows(table, self._headings)]


class ValueReader:
    """A rule's source, and its steps up to `call`. `computed` takes the place of a source."""

    def __init__(
        self,
        rule: ValueRule,
        load: Loader,
        *,
        many: bool,
        follows: bool = False,
        computed: Computed | None = None,
    ) -> None:
        self._rule = rule
        self._computed = computed
        has_fields = isinstance(rule, FieldRule) and bool(rule.fields)
        is_document = has_fields or getattr(rule, "then", None) is not None
        self._gives_elements = is_document and not (rule.type or rule.expr)
        self._lays_out = rule.type in ("text", "markdown")
        self.looks_elsewhere = rule.from_ is not None
        self.many = many
        self._follows = follows
        self._leads_on = isinstance(rule, FollowRule)
        self._wants_links = follows or rule.type in _LINK_TYPES
        self.queries = [("css", q) for q in rule.css] + [("xpath", q) for q in rule.xpath]
        self._search = _searcher(rule.json_) if rule.json_ else None
        self._pattern = Pattern(rule.re, many=many) if rule.re else None
        self._call = load(rule.call) if rule.call else None
        self._has_steps = any((rule.re, rule.json_, rule.replace, rule.template, rule.call))
        self._is_only_json = not (computed or follows or self._leads_on or self._lays_out) and (
            rule.model_fields_set <= {"json_", "type", "required", "default"}
        )
        # A JSON list stays one value, unless something is to be done with its members.
        self._spreads = many or any((rule.type, rule.replace, rule.template, has_fields))
        # Invisible characters are removed from text, but not from URLs or values that are sent.
        self._reads_prose = bool(self.queries) and not (
            self._wants_links or self._leads_on or self._search or rule.type == "html"
        )
        self._reads_prose &= not is_document
        texts = [query for _, query in self.queries if re.search(r"::text|\w\(\)|string\(", query)]
        self._reads_urls = (
            self._wants_links and bool(self.queries) and not (self._has_steps or texts)
        )
        self._srcsets = {
            query
            for _, query in self.queries
            if self._wants_links and not rule.re and re.search(r"(?i)[(@][\w'\"-]*srcset", query)
        }

    def origin(self, row: Row) -> Row:
        """Where `from` says to look."""
        where = self._rule.from_
        return row.page if where == "page" else row.parent if where == "parent" else row

    def read(self, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        """The values of the first source that gives any; at most one, unless `many`."""
        rule, page = self._rule, row.page
        if rule.from_ != "page":
            return self._read(row.parent if rule.from_ == "parent" else row, fields)
        if rule.template or self._computed or self not in page.answers:
            page.answers[self] = self._read(page, fields)
        return list(page.answers[self])

    def candidates(self, row: Row, fields: Mapping[str, Any]) -> Iterator[Any]:
        """Every value of every source, for a later step that may reject the first."""
        row = self.origin(row)
        for matches in self._sources(row, fields):
            for match in matches:
                yield from self.read_match(match, row, fields)

    def read_match(self, match: Any, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        """The values of one match of the selector."""
        if match is None:
            return []
        if self._lays_out:
            return self._laid_out(match, row, fields)
        if self.many and isinstance(match, Element) and match.tag == "select":
            chosen = self._chosen(match)
            return [value for one in chosen for value in self._steps(one, row, fields)]
        return self._steps(match, row, fields) if self._has_steps else self._as_is(match)

    def _laid_out(self, match: Any, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        """For `text` and `markdown`. An element is converted before the steps, a string after."""
        from crawld.extract.readable import lay_out

        type = self._rule.type or ""
        if isinstance(match, Element) and not self._search:
            text = lay_out(match, type, row.page)
            values = self._steps(text, row, fields) if text and self._has_steps else [text]
        else:
            found = self._steps(match, row, fields) if self._has_steps else self._as_is(match)
            values = [lay_out(as_text(value), type, row.page) for value in found]
        return [value for value in values if value != ""]

    def _chosen(self, select: Element) -> list[Any]:
        if not select.is_control or self._rule.type == "html" or self._gives_elements:
            return [select]
        from crawld.selector.controls import current_values

        return current_values(select.node)

    def _read(self, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        if self._is_only_json and self._search:  # the usual field of an API skips the steps below
            found = self._search(row.data)
            if not (self._spreads and isinstance(found, list)):
                return self._as_is(found)
        for matches in self._sources(row, fields):
            values = []
            for match in matches:
                values += self.read_match(match, row, fields)
                if values and not self.many:
                    return values[:1]
            if values:
                return values
        return []

    def _sources(self, row: Row, fields: Mapping[str, Any]) -> Iterator[Iterable[Any]]:
        rule = self._rule
        if self.queries:
            for language, query in self.queries:
                matches = self._matches(row, language, query)
                if query in self._srcsets:
                    from crawld.extract.element_url import spread_srcsets

                    matches = spread_srcsets(matches)
                yield matches
        elif rule.column:
            yield [_cell(row, rule.column)]
        elif rule.data:
            from crawld.extract.structured_data import objects_in

            yield from objects_in(row, rule.data, many=self.many)
        elif rule.article:
            from crawld.extract.article import part_of

            yield [part_of(row, rule.article, rule.locale)]
        elif self._computed:
            value = self._computed(row, fields)
            yield _members(value) if self._spreads else [value]
        elif rule.header:
            headers = row.page.response.headers.getlist(rule.header)
            yield [header.decode(errors="replace") for header in headers]
        elif rule.value is not None:
            yield _members(rule.value) if self._spreads else [rule.value]
        elif rule.from_ == "url":
            yield [row.page.response.url]
        elif self._search and not rule.re:
            yield [_Parsed(row.data)]
        elif rule.template and "{}" not in rule.template and not rule.re:
            yield [rule.template]  # a placeholder: the template uses only other fields
        else:
            yield [row.whole]

    def _matches(self, row: Row, language: str, query: str) -> Iterator[Any]:
        if language == "css" and not self.many:
            # The first match nearly always serves, and finding it alone is much quicker.
            document, node = row.place
            first = document.css_first(node, query)
            if first is None:
                return
            yield first if isinstance(first, str) else Element(row.page, document, first)
            yield from select(row, language, query)[1:]
        else:
            yield from select(row, language, query)

    def _as_is(self, match: Any) -> list[Any]:
        value = self._plain(match)
        if isinstance(value, str):
            if self._reads_prose:
                value = without_invisible(value).strip()
            elif self._reads_urls and not value.isspace():
                value = value.strip(_AROUND_URL)  # to a browser, a no-break space is part of it
            else:
                value = value.strip()
        return [] if value is None or value == "" else [value]

    def _plain(self, match: Any) -> Any:
        if not isinstance(match, Element) or (self._gives_elements and not self._has_steps):
            return match
        if self._rule.type == "html":
            return match.markup
        if self._search and not self._rule.re:
            return _Parsed(match.data)
        if self._rule.type in TYPES and not self._has_steps:
            return typed_text(match, self._rule)
        if not self._wants_links or self._search:
            return match.text
        if (link := match.link) is not None:
            return link
        # The text of <link> in a feed is a URL; that of a disabled "Next" button is not.
        text = match.text
        is_url = match.document.type == "xml" or text.startswith(("http://", "https://"))
        is_url = is_url or (match.is_control and "/" in text)
        return text if is_url or self._has_steps or self._rule.expr else None

    def _steps(self, match: Any, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        rule = self._rule
        values = [self._plain(match)]
        is_raw = bool(self.queries) and isinstance(match, str) and not self._search
        if self._pattern:
            values = self._pattern.captures(as_text(values[0]), is_raw=is_raw)
        if self._search:
            found = [self._search(_data_of(value)) for value in values]
            # A filter that finds nothing in one script must not hide what the next one holds.
            spreads = self._spreads or (found == [[]] and bool(self.queries))
            values = [m for one in found for m in _members(one)] if spreads else found
        # Some APIs end their paging with `"next": false`.
        nothing = False if self._leads_on else None
        values = [value for value in values if value is not None and value is not nothing]
        if rule.replace:
            replace = replace_as_read if is_raw else str.replace
            values = [replace(as_text(value), *rule.replace) for value in values]
        return self.finish([kept for value in values for kept in self._as_is(value)], row, fields)

    def finish(self, values: list[Any], row: Row, fields: Mapping[str, Any]) -> list[Any]:
        """The last two steps: `template` and `call`."""
        rule = self._rule
        if rule.template:
            try:
                values = [self._fill(rule.template, value, row, fields) for value in values]
            except Unfilled:
                return []
        if self._call:
            results = [self._call(value) for value in values]
            values = [m for one in results for m in _members(one)] if self.many else results
        return [value for value in values if value is not None]

    def _fill(self, template: str, value: Any, row: Row, fields: Mapping[str, Any]) -> str:
        if not self._wants_links:
            return fill(template, value, fields)
        encoding = link_encoding(row.page.response)
        return fill_url(template, value, fields, encoding, whole=self._follows)


class _Parsed:
    """Wraps parsed JSON, so that a string value is not parsed again."""

    def __init__(self, data: Any) -> None:
        self.data = data


def _cell(row: Any, column: str | int) -> Any:
    """None if there is no such column, or if `from` points outside the table."""
    index = row.columns.index(column) if hasattr(row, "columns") else None
    return None if index is None else row.cell(index)


def _data_of(value: Any) -> Any:
    if isinstance(value, _Parsed):
        return value.data
    return embedded_json(value) if isinstance(value, str) else value


def _members(value: Any) -> list[Any]:
    members = value if isinstance(value, list) else [value]
    return [member for member in members if member is not None]
