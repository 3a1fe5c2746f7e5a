"""An HTML document: the tree that a browser builds."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from crawld.selector.css import CONTAINS_MARK, SCOPE_MARK, Branch, Query, parse
from crawld.selector.document import Match
from crawld.selector.fragments import with_table
from crawld.selector.nesting import refuse_deep_nesting
from crawld.selector.text import holders, visible_text
from crawld.selector.tree_size import TextCounter, charge, parse_html

if TYPE_CHECKING:
    from crawld.selector.mirror import Mirror

# Mutation events cost time, and only copy a chosen <option> into <selectedcontent>.
_WITHOUT_EVENTS = LexborDocumentOptions.WO_EVENTS.value


class _Matcher(threading.local):
    """Setting up lexbor's selector engine costs more than a query, so documents share one."""

    def __init__(self) -> None:
        self.engine: Any = LexborHTMLParser("").selector


_matcher = _Matcher()


class HtmlDocument:
    """Queries go to lexbor. XPath goes to a copy of the tree, which is made on first use."""

    type = "html"

    def __init__(self, utf8: bytes) -> None:
        refuse_deep_nesting(utf8)
        self._tree, self._size = parse_html(with_table(utf8), options=_WITHOUT_EVENTS)
        self.root: Match = self._tree.root
        self._taken = TextCounter()

    def create(self, tag: str) -> LexborNode:
        """A new element, which has no place in the tree yet."""
        return self._tree.create_node(tag)

    def elements(self, tag: str) -> list[LexborNode]:
        """Every element of a name; quicker than a query."""
        if tag == "frame" and self.root.last_child.tag == "body":
            return []  # the parser keeps frames only in a frameset, which takes the body's place
        return self._tree.tags(tag)

    @cached_property
    def meta_words(self) -> str:
        """The values of all attributes of all <meta> tags, in lower case."""
        values = [value for tag in self._tree.tags("meta") for value in tag.attributes.values()]
        return " ".join(filter(None, values)).lower()

    def css(self, node: Match, query: str) -> list[Match]:
        try:
            parsed = parse(query)
            if parsed.plain and node is self.root:
                return _find(query, node)
            return self._select(node, parsed)
        except SelectolaxError:
            raise ValueError(f"{query!r} is not a CSS selector") from None
        except ValueError as error:
            raise ValueError(f"{query!r} is not a CSS selector: {error}") from None

    def css_first(self, node: Match, query: str) -> Match | None:
        if node is self.root and parse(query).plain:
            found = _matcher.engine.find_first(query, node)
        else:
            found = self.css(node, query)
        return found[0] if found else None

    def xpath(
        self,
        node: Match,
        query: str,
        namespaces: Mapping[str, str] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> list[Match]:
        return self._mirror.xpath(node, query, namespaces, variables)

    def text(self, node: Match) -> str:
        return self._taken.count(visible_text(node))

    def markup(self, node: Match) -> str:
        return self._taken.count(node.html or "")

    def tag(self, node: Match) -> str:
        return node.tag or ""

    def attributes(self, node: Match) -> dict[str, str]:
        return {name: value or "" for name, value in node.attributes.items()}

    def parent(self, node: Match) -> Match | None:
        above = node.parent
        return above if above is not None and above.is_element_node else None

    def remove_namespaces(self, *, keep_prefixed: bool = False) -> None:
        """Queries see none in HTML."""

    @cached_property
    def _mirror(self) -> Mirror:
        from crawld.selector.mirror import Mirror

        charge(2 * self._size, "page, with a copy of it for XPath,", beside=self._size)
        return Mirror(self.root)

    def _select(self, node: LexborNode, query: Query) -> list[Match]:
        nested = node is not self.root
        selectors = [branch.within if nested else branch.anywhere for branch in query.branches]
        # `+ dd` reaches the siblings of the node, so the search starts above it.
        top = (self.parent(node) or node) if query.names_scope and _reaches_out(query) else node
        marks = [
            (holder, f"{CONTAINS_MARK}{number}")
            for number, needle in enumerate(query.needles)
            for holder in holders(top, needle)
        ]
        if any(SCOPE_MARK in selector for selector in selectors):
            marks.append((node, SCOPE_MARK))
        for element, mark in marks:
            element.attrs[mark] = ""
        try:
            found = [_find(selector, top) for selector in selectors]
        finally:
            for element, mark in marks:
                del element.attrs[mark]
        if len(found) == 1 and (len(found[0]) < 2 or not query.branches[0].text):
            return _parts(query.branches[0], found[0])
        return list(_in_document_order(top, query.branches, found))


def _find(selector: str, top: LexborNode) -> list[LexborNode]:
    nodes: list[LexborNode] = _matcher.engine.find(selector, top)
    if "," in selector:  # lexbor gives an element once for each selector that it matches
        return list({node.mem_id: node for node in nodes}.values())
    return nodes


def _reaches_out(query: Query) -> bool:
    return any("+" in branch.anywhere or "~" in branch.anywhere for branch in query.branches)


def _attribute(node: LexborNode, name: str) -> str | None:
    attributes = node.attributes
    if name not in attributes:
        name = name.lower()
    return attributes[name] or "" if name in attributes else None


def _parts(branch: Branch, nodes: list[LexborNode]) -> list[Match]:
    if branch.attribute:
        values = (_attribute(node, branch.attribute) for node in nodes)
        return [value for value in values if value is not None]
    if branch.text:
        return [text.text_content for node in nodes for text in _text_nodes(branch, node)]
    return nodes


def _text_nodes(branch: Branch, node: LexborNode) -> Iterator[LexborNode]:
    below = node.traverse if branch.text == "all" else node.iter
    return (child for child in below(include_text=True) if child.is_text_node)


def _in_document_order(
    top: LexborNode, branches: tuple[Branch, ...], found: list[list[LexborNode]]
) -> Iterator[Match]:
    wanted: dict[int, dict[str, Match]] = {}
    for branch, nodes in zip(branches, found, strict=True):
        for node in nodes:
            if branch.text:
                for text in _text_nodes(branch, node):
                    wanted[text.mem_id] = {"": text.text_content}
            else:
                for part in _parts(branch, [node]):
                    wanted.setdefault(node.mem_id, {})[branch.attribute] = part
    for node in top.traverse(include_text=True):
        if not wanted:
            return
        if parts := wanted.pop(node.mem_id, None):
            yield from parts.values()


def check_css(query: str) -> None:
    """Raises ValueError, with the cause, unless this is a CSS selector."""
    document = HtmlDocument(b"")
    document.css(document.root, query)
