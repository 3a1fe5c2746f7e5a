"""Which form each control of a page belongs to.

The tree alone cannot tell. A browser gives a control to the form whose start tag came last in the
source, unless `</form>` came since, even if a table or a stray `</div>` has cut that form short.
The parser does not say where in the source an element was, so the page is parsed once more with
its tags numbered. A "tag" that is only text in a script or a comment leaves no number in that tree.
"""

import re
from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

_CONTROLS = "input, select, textarea, button"
_ELEMENTS = f"form, {_CONTROLS}"
_TAG = re.compile(
    rb"<(?:/form|(form|input|select|textarea|button))(?=[\t\n\f\r />])", re.IGNORECASE
)
_MARK = "crawld-at"
_END_MARK = re.compile(rf"{_MARK}=(\d+)")
_FOREIGN = f":is(svg, math) :is({_ELEMENTS}):not(foreignObject *, mtext *)"

PositionOf = Callable[[LexborNode], int]


@dataclass(frozen=True, slots=True)
class Control:
    """An input, select, textarea or button of a form."""

    node: LexborNode
    position: int  # in the source, whose order a table can make differ from the tree's
    is_disabled: bool


class FormOwners:
    """The forms of one page, and their controls in the order of the tree."""

    def __init__(self, root: LexborNode) -> None:
        self._controls: dict[int, list[Control]] = {}
        self._forms: dict[int, LexborNode] = {}
        originals = root.css(_ELEMENTS)
        source = _numbered(root.parser.raw_html)
        copy = _parse(source, scripting=False)
        copies = copy.css(_ELEMENTS)
        if [node.tag for node in originals] != [node.tag for node in copies]:
            # The HTML parser did not build this tree, as with XHTML, so its nesting decides.
            self._originals = dict(enumerate(originals))
            places = {node.mem_id: place for place, node in enumerate(originals)}
            self._take(root, lambda node: places[node.mem_id], ends=None)
            return
        self._originals = dict(zip(map(_number, copies), originals, strict=True))
        self._take(copy, _number, _form_ends(copy))
        # To a browser the inside of <noscript> is text. Only a form in there keeps such controls.
        if copy.css_first("noscript") is not None:
            copy = _parse(source, scripting=True)
            self._take(copy, _number, _form_ends(copy))

    def controls(self, form: LexborNode) -> list[Control]:
        return self._controls.get(form.mem_id, [])

    def form_of(self, control: LexborNode) -> LexborNode | None:
        return self._forms.get(control.mem_id)

    def _take(self, tree: LexborNode, position_of: PositionOf, ends: list[int] | None) -> None:
        originals = self._originals
        for position in originals.keys() & map(position_of, tree.css("form")):
            self._controls[originals[position].mem_id] = []
        fenced = set(map(position_of, _in_disabled_fieldsets(tree)))
        for position, owner in _owners(tree, position_of, ends):
            if position in originals and owner in originals:
                node, form = originals[position], originals[owner]
                is_disabled = position in fenced or "disabled" in node.attributes
                self._controls[form.mem_id].append(Control(node, position, is_disabled))
                self._forms[node.mem_id] = form


def _numbered(source: bytes) -> bytes:
    """An end tag can have no attribute, so a comment goes before it. That comment is of the
    kind that needs no dashes, which would end a comment that the tag is in."""

    def mark(tag: re.Match[bytes]) -> bytes:
        number = f"{_MARK}={tag.start()}".encode()
        return b"%b %b " % (tag[0], number) if tag[1] else b"<!%b>%b" % (number, tag[0])

    return _TAG.sub(mark, source)


def _parse(source: bytes, *, scripting: bool) -> LexborNode:
    options = LexborDocumentOptions.WO_EVENTS.value
    root = LexborHTMLParser(source, options=options, scripting=scripting).root
    assert root is not None
    return root


def _number(element: LexborNode) -> int:
    return int(element.attributes.get(_MARK) or -1)


def _form_ends(copy: LexborNode) -> list[int]:
    comments = (node.comment_content or "" for node in copy.traverse() if node.is_comment_node)
    return [int(found[1]) for found in map(_END_MARK.fullmatch, comments) if found]


def _owners(
    tree: LexborNode, position_of: PositionOf, ends: list[int] | None
) -> Iterator[tuple[int, int]]:
    """The position of each control that has a form, with that of the form."""
    foreign = set(map(position_of, tree.css(_FOREIGN)))
    forms = {position_of(form): form for form in tree.css("form")}
    forms = {start: form for start, form in forms.items() if start not in foreign}
    around = {position_of(one): start for start in forms for one in forms[start].css(_CONTROLS)}
    # Each place at which a form begins or ends. The last before a control says which is open.
    turns = [-1] if ends is None else sorted([-1, *forms, *ends])
    by_id = {node.id: node for node in reversed(tree.css("[id]")) if node.id}
    for control in tree.css(_CONTROLS):
        position, attributes = position_of(control), control.attributes
        if "form" in attributes:
            named = by_id.get(attributes["form"] or "")
            owner = position_of(named) if named is not None and named.tag == "form" else None
        elif (owner := turns[bisect(turns, position) - 1]) not in forms:
            owner = around.get(position)
        if owner is not None and position not in foreign:
            yield position, owner


def _in_disabled_fieldsets(tree: LexborNode) -> Iterator[LexborNode]:
    for fieldset in tree.css("fieldset[disabled]"):
        children = [child for child in fieldset.iter() if child.is_element_node]
        legend = next((child for child in children if child.tag == "legend"), None)
        for child in children:
            if child is not legend:  # the first legend stays usable
                yield from child.css(_CONTROLS)
