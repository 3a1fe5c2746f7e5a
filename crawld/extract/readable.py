"""The types `text` and `markdown`: an element with its layout.

Both start from a copy that has only what a reader sees, in a few plain tags.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from html import escape, unescape
from itertools import groupby

from selectolax.lexbor import LexborNode

from crawld.extract.element_url import url_of
from crawld.extract.links import link_encoding
from crawld.extract.rows import Element, Embedded, Page, has_markup
from crawld.http.urls import resolve
from crawld.selector import Document, DocumentError
from crawld.selector.grid import GridRow, grid_of, header_size
from crawld.selector.style import read_style
from crawld.selector.text import BLOCKS, is_shown, visible_text, without_invisible

MAX_DEPTH = 100  # what lies deeper keeps its text, and loses its layout
MAX_REPEATED = 10_000_000  # characters that rowspan and colspan repeat

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_PARAGRAPHS = frozenset({*_HEADINGS, "p", "blockquote", "pre", "table", "hr", "dl", "ul", "ol"})
_KEPT_BLOCKS = _PARAGRAPHS - {"table"} | {"li", "dt", "dd"}
_MARKED = ("code", "del", "em", "strong")
_INLINE = frozenset({*_MARKED, "a", "sub", "sup"})
_ALIASES = {
    **dict.fromkeys(("kbd", "samp", "tt"), "code"),
    **dict.fromkeys(("listing", "plaintext", "xmp"), "pre"),
    **dict.fromkeys(("dir", "menu"), "ul"),
    **dict.fromkeys(("s", "strike"), "del"),
    "b": "strong",
    "i": "em",
}
_CONTROLS = ("button", "input", "select", "svg")
_LANGUAGE = re.compile(r"(?:^|\s)lang(?:uage)?-([\w+#-]+)")

# The converter escapes either too little or all punctuation, as in "9\.1\. B\-tree". So what
# Markdown would misread passes through it as Unicode's noncharacters, and is escaped afterwards.
_STAND_INS = {sign: chr(0xFDD0 + number) for number, sign in enumerate("\\`*_[]<&~!")}
_ESCAPES = str.maketrans({stand_in: f"\\{sign}" for sign, stand_in in _STAND_INS.items()})
_MISREAD = re.compile(
    r"[`*\[\]~] | (?<![^\W_])_ | _(?![^\W_]) | <(?![\s\d=]) | &(?=\#?\w+;) | \\(?![^\W_])",
    re.VERBOSE,
)


@dataclass(slots=True)
class _Node:
    """An element of the copy."""

    tag: str
    children: list[_Node | str] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)


def lay_out(value: Element | str, type: str, page: Page) -> str:
    """A string is taken as HTML if it has any tags."""
    if isinstance(value, Element):
        if value.is_control or value.tag in ("script", "-comment"):
            value = value.text
        elif value.document.type == "xml":
            value = value.markup if len(value.node) else value.raw_text
    if isinstance(value, str):
        if not has_markup(value):
            return without_invisible(unescape(value)).replace("\r\n", "\n").strip()
        document, node = Embedded(page, f"<div>{value}" if value[:2] != "<t" else value).place
        value = Element(page, document, node)
    copy = _Copier(value, ()).copy(value.node, 0)
    return _as_text(copy) if type == "text" else _as_markdown(copy)


def plain_html(element: Element, skipped: Container[int]) -> str:
    """The copy as HTML, without the elements whose `mem_id` is `skipped`."""
    return "".join(_markup(_Node("div", _Copier(element, skipped).copy(element.node, 0))))


class _Copier:
    """Copies what is shown, with absolute links and with the spans of tables spread out."""

    def __init__(self, top: Element, skipped: Container[int]) -> None:
        self._document: Document = top.document
        self._response = top.page.response
        self._skipped = skipped
        self._repeated = 0

    def copy(self, element: LexborNode, depth: int) -> list[_Node | str]:
        tag = _ALIASES.get(element.tag or "", element.tag or "")
        attributes = element.attributes
        if depth > MAX_DEPTH:
            return [f" {visible_text(element)} "]
        if tag in ("br", "hr"):
            return [_Node(tag)]
        if tag == "img":
            source = self._absolute(url_of(self._document, element))
            alt = " ".join((attributes.get("alt") or "").split())
            return [_Node(tag, [], {"src": source, "alt": alt})] if source else []
        if tag == "pre":
            return self._code_block(element)
        if tag == "table" and _is_of_data(element, rows := grid_of(element)):
            return self._table(element, rows, depth)
        children = self._children(element, depth)
        if tag == "a":
            target = self._absolute(attributes.get("href"))
            is_link = target and not any(map(_is_block, children)) and _has_content(children)
            return [_Node(tag, children, {"href": target})] if is_link else children
        if tag == "code":
            is_plain = not any(map(_is_block, children))
            return [_Node(tag, ["".join(_words(children))])] if is_plain else children
        if tag in _INLINE:
            return children if any(map(_is_block, children)) else _emphasized(tag, children)
        if tag in _KEPT_BLOCKS:
            start = attributes.get("start") or ""
            own = {"start": start} if re.fullmatch("[0-9]{1,9}", start) else {}
            return [_Node(tag, children, own)] if _has_content(children) else []
        is_block = read_style(attributes.get("style") or "").is_block
        return (
            [_Node("div", children)]
            if (tag in BLOCKS if is_block is None else is_block)
            else children
        )

    def _children(self, element: LexborNode, depth: int) -> list[_Node | str]:
        children: list[_Node | str] = []
        for child in element.iter(include_text=True):
            if child.is_text_node:
                children.append(
                    re.sub(r"\s+", " ", without_invisible(f"|{child.text_content}|")[1:-1])
                )
            elif self._is_wanted(child):
                for copy in self.copy(child, depth + 1):
                    _append(children, copy)
        return children

    def _is_wanted(self, node: LexborNode) -> bool:
        is_content = node.is_element_node and node.tag not in _CONTROLS
        return is_content and node.mem_id not in self._skipped and is_shown(node)

    def _absolute(self, link: str | None) -> str:
        response = self._response
        url = link and resolve(response.base_url, link, link_encoding(response))
        return url if url and url.startswith(("http:", "https:", "ftp:", "mailto:", "tel:")) else ""

    def _code_block(self, pre: LexborNode) -> list[_Node | str]:
        """Highlighters may give each line an element of its own."""
        pieces: list[str] = []
        pending: list[LexborNode | None] = [pre]  # None is the end of a block
        while pending:
            node = pending.pop()
            if node is not None and node.is_text_node:
                pieces += filter(None, [node.text_content])
            elif node is None:
                pieces += ["\n"] if pieces and not pieces[-1].endswith("\n") else []
            elif node.tag == "br":
                pieces.append("\n")
            elif node is pre or self._is_wanted(node):
                edge = [None] if node.tag in BLOCKS else []
                pending += [*edge, *reversed(list(node.iter(include_text=True))), *edge]
        code = re.sub(r"\A\s*\n", "", "".join(pieces).replace("\xa0", " ")).rstrip()
        holders = [pre, *pre.css("code")[:1]]
        language = _LANGUAGE.search(" ".join(one.attributes.get("class") or "" for one in holders))
        own = {"class": f"language-{language[1]}"} if language else {}
        return [_Node("pre", [_Node("code", [code], own)])] if code else []

    def _table(self, table: LexborNode, rows: list[GridRow], depth: int) -> list[_Node | str]:
        copies: dict[int, tuple[list[_Node | str], int]] = {}

        def cell_of(cell: LexborNode | None, tag: str) -> _Node:
            if cell is None or not self._is_wanted(cell):
                return _Node(tag)
            if cell.mem_id in copies:
                self._repeated += copies[cell.mem_id][1]
                if self._repeated > MAX_REPEATED:
                    raise DocumentError(f"a table repeats over {MAX_REPEATED:,} characters")
            else:
                inline = _flattened(self._children(cell, depth + 3))
                copies[cell.mem_id] = inline, sum(map(len, _markup(_Node(tag, inline))))
            return _Node(tag, copies[cell.mem_id][0])

        rows = [row for row in rows if self._is_wanted(row.node)]
        size, width = header_size(rows), max((len(row.cells) for row in rows), default=0)
        copy = _Node("table")
        for number, row in enumerate(rows):
            cells = row.cells[:1] if row.is_one_cell and row.cells[0] is not None else row.cells
            cells = cells + [None] * (width - len(cells))
            tag = "th" if number < size else "td"
            copy.children.append(_Node("tr", [cell_of(cell, tag) for cell in cells]))
        captions = [one for one in table.iter() if one.tag == "caption" and is_shown(one)]
        return [*(_Node("p", self._children(one, depth + 1)) for one in captions), copy]


def _is_of_data(table: LexborNode, rows: list[GridRow]) -> bool:
    """Older sites arrange whole pages with tables, and highlighters number lines with them."""
    has_columns = any(not row.is_one_cell for row in rows)
    if header_size(rows):
        return has_columns or table.css_first("pre") is None
    if not has_columns or table.css_first("td :is(table, pre, h1, h2, h3, h4)") is not None:
        return False
    return not any(
        len(cell.css("p, br")) > 2 and len(cell.text()) > 500 for cell in table.css("td")
    )


def _emphasized(tag: str, children: list[_Node | str]) -> list[_Node | str]:
    """Markdown shows the stars of `**注意：**正文` as they are, so punctuation moves outside."""
    if tag in ("sub", "sup"):
        return [_Node(tag, children)]
    if not all(isinstance(child, str) or child.tag in ("em", "strong") for child in children):
        return children
    text = "".join(_words(children))
    core = re.search(r"(?s)[^\W_](?:.*[^\W_])?", text)
    if not core:
        return [text]
    parts: list[_Node | str] = [text[: core.start()], _Node(tag, [core[0]]), text[core.end() :]]
    return [part for part in parts if part != ""]


def _append(nodes: list[_Node | str], node: _Node | str) -> None:
    """Editors split emphasis and code into pieces, whose marks would run together."""
    last = nodes[-1] if nodes else ""
    if isinstance(node, _Node) and isinstance(last, _Node) and node.tag == last.tag in _MARKED:
        last.children += node.children
    else:
        nodes.append(node)


def _is_block(node: _Node | str) -> bool:
    return isinstance(node, _Node) and node.tag not in _INLINE and node.tag not in ("br", "img")


def _has_content(nodes: list[_Node | str]) -> bool:
    return any(
        node.strip() if isinstance(node, str) else node.tag == "img" or _has_content(node.children)
        for node in nodes
    )


def _words(nodes: list[_Node | str]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield node
        else:
            yield from " " if node.tag == "br" else _words(node.children)


def _flattened(nodes: list[_Node | str]) -> list[_Node | str]:
    """A cell has only one line in Markdown, so its blocks are parted by <br>."""
    lines: list[list[_Node | str]] = [[]]

    def add(node: _Node | str) -> None:
        if isinstance(node, str) or not (_is_block(node) or node.tag == "br"):
            lines[-1].append(node)
        elif node.tag == "pre":
            code = "".join(_words(node.children)).split("\n")
            lines.extend([_Node("code", [line])] for line in code)
            lines.append([])
        else:
            lines.append([])
            for child in node.children:
                add(child)
            lines.append([])

    for node in nodes:
        add(node)
    return [node for line in lines if _has_content(line) for node in (_Node("br"), *line)][1:]


def _markup(node: _Node | str) -> Iterator[str]:
    if isinstance(node, str):
        yield escape(node, quote=False)
        return
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in node.attributes.items())
    yield f"<{node.tag}{attributes}>"
    for child in node.children:
        yield from _markup(child)
    if node.tag not in ("br", "hr", "img"):
        yield f"</{node.tag}>"


def _as_markdown(nodes: list[_Node | str]) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        bullets="-",
        autolinks=False,
        br_in_tables=True,
        compact_tables=True,
        escape_asterisks=False,
        escape_underscores=False,
        escape_misc=False,
        extract_metadata=False,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
        max_depth=4 * MAX_DEPTH,
        preprocessing=PreprocessingOptions(enabled=False),
    )
    html = "".join(_markup(_with_stand_ins(_Node("div", nodes))))
    return (convert(html, options).content or "").strip().translate(_ESCAPES)


def _with_stand_ins(node: _Node) -> _Node:
    """A copy in which no text outside code can be taken for Markdown or HTML."""

    def replaced(text: str) -> str:
        return _MISREAD.sub(lambda sign: _STAND_INS[sign[0]], text)

    if node.tag == "code":
        return node
    if node.tag == "img":
        return _Node("img", [], node.attributes | {"alt": replaced(node.attributes["alt"])})
    children: list[_Node | str] = []
    for is_text, run in groupby(node.children, lambda child: isinstance(child, str)):
        if is_text:
            children.append(replaced("".join(_words(list(run)))))
            continue
        for child in run:
            assert isinstance(child, _Node)
            if child.tag == "a" and children and isinstance(before := children[-1], str):
                children[-1] = re.sub("!$", _STAND_INS["!"], before)  # "![" begins an image
            children.append(_with_stand_ins(child))
    return _Node(node.tag, children, node.attributes)


def _as_text(nodes: list[_Node | str]) -> str:
    """Paragraphs are parted by a blank line, other blocks by a line break, and cells by a tab."""
    text: list[str] = []
    line: list[str] = []
    breaks = 0

    def end_line(wanted: int, verbatim: str = "") -> None:
        nonlocal breaks
        if words := verbatim or " ".join("".join(line).split()):
            text.append("\n" * min(breaks, 2) * bool(text) + words)
            breaks = 0
        line.clear()
        breaks = max(breaks, wanted)

    def add(node: _Node | str, is_in_list: bool) -> None:
        nonlocal breaks
        if isinstance(node, str):
            line.append(node)
        elif node.tag == "br":
            end_line(0)
            breaks += 1
        elif not _is_block(node):
            for child in node.children:
                add(child, is_in_list)
        else:
            gap = 2 if node.tag in _PARAGRAPHS and not is_in_list else 1
            end_line(gap)
            if node.tag == "pre":
                end_line(gap, "".join(_words(node.children)))
            elif node.tag == "tr":
                cells = (" ".join("".join(_words([cell])).split()) for cell in node.children)
                end_line(gap, "\t".join(cells).rstrip())
            else:
                for child in node.children:
                    add(child, is_in_list or node.tag == "li")
                end_line(gap)

    add(_Node("div", nodes), False)
    return "".join(text)
