"""Takes values from a source, and passes them through a rule's steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from crawld.config.pages import FollowRule, Rows, ValueRule
from crawld.extract.links import link_encoding
from crawld.extract.patterns import Pattern, replace_as_read
from crawld.extract.rows import Element, JsonTree, Row, Value, select
from crawld.extract.templates import Unfilled, as_text, fill, fill_url
from crawld.extract.typed_text import TYPES, typed_text
from crawld.selector import embedded_json
from crawld.selector.text import without_invisible

Loader: TypeAlias = Callable[[str], Any]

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
    """An `each`."""

    def __init__(self, rule: Rows) -> None:
        self._query = ("css", rule.css) if rule.css else ("xpath", rule.xpath or "")
        self._search = _searcher(rule.json_) if rule.json_ else None

    def rows(self, row: Row) -> list[Row]:
        holders = [row]
        if self._query[1]:
            matches = select(row, *self._query)
            holders = [m if isinstance(m, Element) else Value(row.page, m) for m in matches]
        if not self._search:
            return holders
        rows: list[Row] = []
        for holder in holders:
            data = holder.data
            if isinstance(data, str):
                data = embedded_json(data)
            tree = JsonTree(data)
            rows += [Value(row.page, one, tree) for one in _members(self._search(data))]
        return rows


class ValueReader:
    """A rule's source, and its steps up to `call`."""

    def __init__(self, rule: ValueRule, load: Loader, *, many: bool, follows: bool = False) -> None:
        self._rule = rule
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
        # A JSON list stays one value, unless something is to be done with its members.
        self._spreads = many or any((rule.type, rule.replace, rule.template))
        # What is for people loses its invisible characters. What goes back to a server does not.
        self._reads_prose = bool(self.queries) and not (
            self._wants_links or self._leads_on or self._search or rule.type == "html"
        )
        texts = [query for _, query in self.queries if re.search(r"::text|\w\(\)|string\(", query)]
        self._reads_urls = (
            self._wants_links and bool(self.queries) and not (self._has_steps or texts)
        )
        self._srcsets = {
            query
            for _, query in self.queries
            if self._wants_links and not rule.re and re.search(r"(?i)[(@][\w'\"-]*srcset", query)
        }

    def read(self, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        """The values of the first source that gives any; at most one, unless `many`."""
        rule, page = self._rule, row.page
        if rule.from_ != "page":
            return self._read(row.parent if rule.from_ == "parent" else row, fields)
        if rule.template or self not in page.answers:
            page.answers[self] = self._read(page, fields)
        return list(page.answers[self])

    def read_match(self, match: Any, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        """The values of one match of the selector."""
        if self.many and isinstance(match, Element) and match.tag == "select":
            chosen = self._chosen(match)
            return [value for one in chosen for value in self._steps(one, row, fields)]
        return self._steps(match, row, fields) if self._has_steps else self._as_is(match)

    def _chosen(self, select: Element) -> list[Any]:
        if not select.is_control or self._rule.type == "html":
            return [select]
        from crawld.selector.controls import current_values

        return current_values(select.node)

    def _read(self, row: Row, fields: Mapping[str, Any]) -> list[Any]:
        for matches in self._sources(row):
            values = []
            for match in matches:
                values += self.read_match(match, row, fields)
                if values and not self.many:
                    return values[:1]
            if values:
                return values
        return []

    def _sources(self, row: Row) -> Iterator[Iterable[Any]]:
        rule = self._rule
        if self.queries:
            for language, query in self.queries:
                matches = self._matches(row, language, query)
                if query in self._srcsets:
                    from crawld.extract.element_url import spread_srcsets

                    matches = spread_srcsets(matches)
                yield matches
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
            yield [rule.template]  # made of other fields alone, so any value will do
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
        if not isinstance(match, Element):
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
        return text if is_url or self._has_steps else None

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
    """JSON that need not be looked for in a text."""

    def __init__(self, data: Any) -> None:
        self.data = data


def _data_of(value: Any) -> Any:
    if isinstance(value, _Parsed):
        return value.data
    return embedded_json(value) if isinstance(value, str) else value


def _members(value: Any) -> list[Any]:
    members = value if isinstance(value, list) else [value]
    return [member for member in members if member is not None]
