"""The schema.org objects of a page, from JSON-LD and microdata, as plain JSON."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

from selectolax.lexbor import LexborNode

from crawld.extract.links import link_encoding
from crawld.extract.rows import Row
from crawld.http.urls import resolve
from crawld.selector import DocumentError, embedded_json

MAX_VALUES = 500_000  # in the objects of one type, with their references resolved
MAX_DEPTH = 50

_HOPS = 4  # references that are followed one after another
_VOCABULARY = re.compile(r"^(?:https?://(?:www\.)?schema\.org/|schema:)")
_KINDS_OF = {
    "Article": r"\w*Article|\w*Posting(?<!JobPosting)|Report",
    "NewsArticle": r"\w*NewsArticle",
    "Event": r"\w*Event|Festival",
    "Offer": r"AggregateOffer",
    "Product": r"IndividualProduct|Product(?:Group|Model)|Vehicle|Car",
}
_URL_ATTRIBUTES = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    "object": "data",
}
_VALUE_ATTRIBUTES = {"data": "value", "meter": "value", "time": "datetime"}


def objects_in(row: Row, types: Collection[str], *, many: bool) -> Iterator[list[Any]]:
    """The objects of these types in JSON-LD, and then those in microdata.

    Unless `many` are wanted, those that lie deeper than others are left out. Else a product
    without a price would get that of one which it recommends.
    """
    answers, key = row.page.answers, (row, tuple(types), many)
    if key not in answers:
        answers[key] = _select(_json_ld(row), types, many)
    yield (linked := answers[key])
    if (*key, "microdata") not in answers:
        items = _select(_Microdata(row).items(), types, many)
        # Beside JSON-LD, several items are a list of others, and not the same thing again.
        answers[*key, "microdata"] = items if len(items) == 1 or not linked else []
    yield answers[*key, "microdata"]


def _json_ld(row: Row) -> list[Any]:
    document, node = row.place
    scripts = document.css(node, 'script[type*="ld+json" i]') if document.type == "html" else []
    found = [embedded_json(document.text(script), "ld+json") for script in scripts]
    if row is row.page and row.page.response.media_type.endswith("json"):
        found.append(row.data)
    return found


def _select(roots: list[Any], types: Collection[str], many: bool) -> list[Any]:
    graph = _Graph(roots)
    found: list[dict[str, Any]] = []
    level = _objects(roots)
    while level and (many or not found):
        below = []
        for node in level:
            if _is_of(node, types):
                found.append(graph.whole(node))
            else:
                below += _objects([value for name, value in node.items() if name != "@graph"])
        level = below
    found = list({id(node): node for node in found}.values())
    if not many:  # in a flat @graph, only a reference shows that one object is inside another
        inner = {one.get("@id") for node in found for one in _references(node)}
        found = [node for node in found if _id_of(node) not in inner] or found
    return [graph.resolved(node) for node in found]


def _objects(values: list[Any]) -> list[dict[str, Any]]:
    """The objects among the values, in their lists, and in their `@graph`."""
    objects, pending = [], values[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict):
            objects.append(value)
            pending.append(value.get("@graph"))
    return objects


def _references(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (one for one in _objects(list(node.values())) if _id_of(one) not in (None, _id_of(node)))


def _id_of(node: dict[str, Any]) -> str | None:
    return name if isinstance(name := node.get("@id"), str) and name else None


def _is_of(node: dict[str, Any], types: Collection[str]) -> bool:
    written = node.get("@type")
    names = [_short(name) for name in (written if isinstance(written, list) else [written])]
    return any(
        name.lower() == _short(wanted).lower() or re.fullmatch(_KINDS_OF.get(wanted, "(?!)"), name)
        for name in names
        for wanted in types
    )


def _short(name: Any) -> str:
    return _VOCABULARY.sub("", name) if isinstance(name, str) else ""


class _Graph:
    """Objects by their `@id`. One object may be described in parts, in several places."""

    def __init__(self, roots: list[Any]) -> None:
        self._nodes: dict[str, dict[str, Any]] = {}
        self._copied = 0
        level = _objects(roots)
        while level:
            for node in level:
                if (name := _id_of(node)) and self._is_same(known := self._nodes.get(name), node):
                    self._nodes[name] = node | (known or {})
            level = _objects([v for node in level for key, v in node.items() if key != "@graph"])

    def whole(self, node: dict[str, Any]) -> dict[str, Any]:
        known = self._nodes.get(_id_of(node) or "")
        return known if known and self._is_same(known, node) else node

    def _is_same(self, known: dict[str, Any] | None, node: dict[str, Any]) -> bool:
        """Sites also give the page's URL as the `@id` of several different things."""
        keys = ("@type", "name", "sku")
        return not known or all(known[k] == node[k] for k in keys if k in known and k in node)

    def resolved(self, value: Any, path: tuple[str, ...] = (), depth: int = 0) -> Any:
        """A copy with references replaced. One that leads back to an outer object stays."""
        self._copied += 1
        if self._copied > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise DocumentError(f"its structured data is past the limit of {limits}")
        if isinstance(value, list):
            return [self.resolved(member, path, depth + 1) for member in value]
        if not isinstance(value, dict):
            return value
        for wrapper in ("@value", "@list", "@set"):
            if wrapper in value:
                return self.resolved(value[wrapper], path, depth + 1)
        if name := _id_of(value):
            if name not in path and len(path) <= _HOPS:
                value = self.whole(value)
            path = (*path, name)
        plain = {
            _short(key): self.resolved(member, path, depth + 1)
            for key, member in value.items()
            if key != "@context"
        }
        if isinstance(plain.get("@type"), str):
            plain["@type"] = _short(plain["@type"])
        return plain


class _Microdata:
    """Reads `itemscope` and `itemprop` into the shape of JSON-LD."""

    def __init__(self, row: Row) -> None:
        self._document, self._top = row.place
        self._response = row.page.response
        self._read: set[int] = set()
        self._steps = 0

    def items(self) -> list[dict[str, Any]]:
        """An item that is a property of no other counts, even if it has an `itemprop`."""
        scopes = (
            self._document.css(self._top, "[itemscope]") if self._document.type == "html" else []
        )
        return [self._item(scope, ()) for scope in scopes if scope.mem_id not in self._read]

    def _item(self, scope: LexborNode, outer: tuple[int, ...]) -> dict[str, Any]:
        self._read.add(scope.mem_id)
        outer = (*outer, scope.mem_id)
        attributes = scope.attributes
        values: dict[str, list[Any]] = {}
        if types := (attributes.get("itemtype") or "").split():
            values["@type"] = list(map(_short, types))
        if name := attributes.get("itemid"):
            values["@id"] = [name]
        for element in self._properties(scope):
            if element.mem_id not in outer and len(outer) < MAX_DEPTH // 2:
                is_item = "itemscope" in element.attributes
                value = self._item(element, outer) if is_item else self._value(element)
                for name in (element.attributes["itemprop"] or "").split() if value else ():
                    values.setdefault(_short(name), []).append(value)
        return {name: found[0] if len(found) == 1 else found for name, found in values.items()}

    def _properties(self, scope: LexborNode) -> Iterator[LexborNode]:
        names = re.findall(r'[^\s"\\]+', scope.attributes.get("itemref") or "")[:20]
        root = self._document.root
        elsewhere = [self._document.css_first(root, f'[id="{name}"]') for name in names]
        pending = [*scope.iter(), *(one for one in elsewhere if one is not None)][::-1]
        while pending:
            element = pending.pop()
            self._steps += 1
            if self._steps > MAX_VALUES:
                raise DocumentError(f"its microdata is past the limit of {MAX_VALUES:,} elements")
            if element.is_element_node:
                if "itemprop" in element.attributes:
                    yield element
                if "itemscope" not in element.attributes:
                    pending += reversed(list(element.iter()))

    def _value(self, element: LexborNode) -> str:
        """As search engines read it: `content` counts on any element."""
        attributes, tag = element.attributes, element.tag or ""
        for name in ("content", _VALUE_ATTRIBUTES.get(tag, "")):
            if name in attributes:
                return (attributes[name] or "").strip()
        # Sites put `itemprop="name"` on a link, and mean its text.
        is_name = tag == "a" and attributes["itemprop"] in ("name", "headline")
        if not is_name and (link := attributes.get(_URL_ATTRIBUTES.get(tag, ""))):
            response = self._response
            return resolve(response.base_url, link, link_encoding(response)) or link
        return self._document.text(element)
