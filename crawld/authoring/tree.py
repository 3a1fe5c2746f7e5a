"""A document as a tree that is quick to walk, with all of its text in one string."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from crawld.authoring import names
from crawld.selector import Document
from crawld.selector.text import without_invisible

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

_NOT_TEXT = frozenset({"script", "style", "template", "noscript", "rt", "rp", "svg"})
_LABEL_TAGS = ("th", "dt", "label")
_LABEL_CLASS = re.compile(r"(?i)label|key|term|caption")
_ASIDE = re.compile(
    r"(?i)(?<![a-z])(?:nav|navbar|menu|sidebar|footer|breadcrumbs?|crumbs?|related|recommend\w*"
    r"|similar|ads?|sponsored)(?![a-z])"
)
_LONGEST_LABEL = 40
_OWN_LABEL = re.compile(r"[^\d:]{1,24}:(?![/:])")
_MONEY = re.compile(r"^(?:[a-z]{0,2}[$£€¥₹₽₩]|usd|eur|gbp|cny|rmb|jpy|chf|kr)$")
_MAY_FOLD = re.compile(r"[^ -~£¥€\u4e00-\u9fff]")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")


def fold(text: str) -> str:
    """Without what differs between a page and what is typed: spaces, case, width and numerals."""
    if not text.isascii() and _MAY_FOLD.search(text):
        text = unicodedata.normalize("NFKC", without_invisible(text))
        text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    return "".join(text.casefold().split())


class Node:
    """An element. Its text is `tree.text[start:end]`; its descendants are numbered up to `last`."""

    __slots__ = (
        "attrs",
        "children",
        "end",
        "index",
        "last",
        "number",
        "parent",
        "raw",
        "start",
        "tag",
        "tree",
    )

    def __init__(self, tree: Tree, raw: Any, parent: Node | None, start: int) -> None:
        self.tree, self.raw, self.parent = tree, raw, parent
        self.tag: str = tree.document.tag(raw)
        self.attrs: dict[str, str] = tree.document.attributes(raw)
        self.children: list[Node] = []
        self.index = len(parent.children) if parent else 0
        self.number = self.last = len(tree.nodes)
        self.start = self.end = start

    @property
    def text(self) -> str:
        return self.tree.document.text(self.raw)

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def classes(self) -> list[str]:
        return self.attrs.get("class", "").split()

    @property
    def kinds(self) -> frozenset[str]:
        """Its classes, without those like `odd` that differ among elements of one kind."""
        return frozenset(name for name in self.classes if not names.is_state(name))

    @property
    def siblings(self) -> list[Node]:
        return self.parent.children if self.parent else [self]

    @property
    def previous(self) -> Node | None:
        return self.siblings[self.index - 1] if self.index else None

    def holds(self, other: Node) -> bool:
        return self.number <= other.number <= self.last

    def lineage(self) -> Iterator[Node]:
        """Itself, and then the elements around it."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def wrappers(self, top: Node | None = None) -> list[Node]:
        """Itself, and the elements around it that add no text, as far as `top`."""
        found = [self]
        while found[-1] is not top and (above := found[-1].parent):
            if above.size != self.size or above.tag in ("html", "head", "body"):
                break
            found.append(above)
        return found

    def resembles(self, other: Node) -> bool:
        """Whether it has the other's tag, and a class of the other's unless neither has any."""
        if self.tag != other.tag:
            return False
        if self.attrs.get("class") == other.attrs.get("class"):
            return True
        mine, theirs = self.kinds, other.kinds
        return bool(mine & theirs) or mine == theirs

    def is_kin_of(self, other: Node) -> bool:
        """Whether it has the same place in another row of the same list, or of one like it."""
        for one, two in zip_longest(self.lineage(), other.lineage()):
            if one is two:
                break
            if not (one and two) or (one.tag == two.tag == "td" and one.index != two.index):
                return False
            # One row may have a class such as "new" where the others have none.
            is_variant = one.parent is two.parent and not (one.kinds and two.kinds)
            if not (one.resembles(two) or (is_variant and one.tag == two.tag)):
                return False
        return True

    @property
    def is_aside(self) -> bool:
        """Whether it is in the site's navigation, or among recommendations and the like."""
        for node in self.lineage():
            if node.tag in ("body", "main", "article"):
                break
            if node.tag in ("nav", "aside", "footer"):
                return True
            is_small = 2 * node.size < len(self.tree.text)  # unlike <div class="with-sidebar">
            if is_small and _ASIDE.search(f"{node.attrs.get('id', '')} {node.attrs.get('class')}"):
                return True
        return False

    @property
    def label(self) -> Node | None:
        """The element before it, if that is marked up as a label."""
        before = self.previous
        if not before or not 0 < before.size <= _LONGEST_LABEL or before.tag == self.tag == "th":
            return None
        return before if before.is_label else None

    @property
    def caption(self) -> str:
        """The folded words that introduce it to a reader, whether marked up as a label or not.

        They may be another value, such as a title. Only a caption that recurs is a label.
        """
        tree, outer = self.tree, self.wrappers()[-1]
        if own := _OWN_LABEL.match(tree.text, self.start, self.end):
            return own[0][:-1]
        if not outer.parent or outer.start == outer.parent.start:
            return ""
        label = outer.label
        start = label.start if label else tree.piece_at(outer.start - 1).start
        text = tree.text[start : outer.start]
        is_pair = start == outer.parent.start and outer.parent.end - outer.end <= 4
        if not (label or is_pair or text.endswith(":")) or len(text) > _LONGEST_LABEL:
            return ""
        return text.rstrip(":") if re.search(r"[^\W\d]", text) and not _MONEY.search(text) else ""

    @property
    def is_label(self) -> bool:
        if self.tag in _LABEL_TAGS or self.tree.text.endswith(":", self.start, self.end):
            return True
        return bool(_LABEL_CLASS.search(self.attrs.get("class", "")))

    def __repr__(self) -> str:
        return f"<{'.'.join([self.tag, *self.classes])} {self.text[:30]!r}>"


class Piece(NamedTuple):
    """A text between two tags."""

    start: int
    text: str
    owner: Node
    after: Node | None  # the element that it follows


class Tree:
    """The elements of an HTML or XML document, in order."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.nodes: list[Node] = []
        self.pieces: list[Piece] = []
        self.by_tag: dict[str, list[Node]] = defaultdict(list)
        self._is_html = document.type == "html"
        self._by_raw: dict[Any, Node] = {}
        self.text = self._walk()
        self.root = self.nodes[0]
        self._starts = [piece.start for piece in self.pieces]

    def node_of(self, raw: Any) -> Node | None:
        """For an element that a query has found."""
        return self._by_raw.get(getattr(raw, "mem_id", None) if self._is_html else raw)

    def select(self, top: Node, css: str) -> list[Node]:
        return [node for raw in self.document.css(top.raw, css) if (node := self.node_of(raw))]

    def first(self, top: Node, css: str) -> Node | None:
        return self.node_of(self.document.css_first(top.raw, css))

    def piece_at(self, offset: int) -> Piece:
        return self.pieces[bisect_right(self._starts, offset) - 1]

    def pieces_in(self, start: int, end: int) -> list[Piece]:
        return self.pieces[
            bisect_right(self._starts, start - 1) : bisect_right(self._starts, end - 1)
        ]

    def _walk(self) -> str:
        texts, length = [], 0
        root = self._add(self.document.root, None, 0)
        # A stack, because documents nest deeper than Python recurses.
        pending = [(root, self._content(root))]
        while pending:
            node, content = pending[-1]
            for member in content:
                if not isinstance(member, str):
                    child = self._add(member, node, length)
                    pending.append((child, self._content(child)))
                    break
                if not member.isspace() and (folded := fold(member)):
                    after = node.children[-1] if node.children else None
                    self.pieces.append(Piece(length, member, node, after))
                    texts.append(folded)
                    length += len(folded)
            else:
                pending.pop()
                node.end, node.last = length, len(self.nodes) - 1
        return "".join(texts)

    def _add(self, raw: Any, parent: Node | None, start: int) -> Node:
        node = Node(self, raw, parent, start)
        self.nodes.append(node)
        self.by_tag[node.tag].append(node)
        self._by_raw[raw.mem_id if self._is_html else raw] = node
        if parent:
            parent.children.append(node)
        return node

    def _content(self, node: Node) -> Iterator[Any]:
        """Its texts, as strings, and its child elements."""
        if not self._is_html:
            yield node.raw.text or ""
            for child in node.raw:
                if isinstance(child.tag, str):
                    yield child
                yield child.tail or ""
        elif node.tag not in _NOT_TEXT:
            for child in node.raw.iter(include_text=True):
                if child.is_text_node:
                    yield child.text_content or ""
                elif child.is_element_node:
                    yield child
