"""From the values of one row to the `each` that selects it and the rows like it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from crawld.authoring import css, json_data, names, search
from crawld.authoring.extraction import Rule
from crawld.authoring.json_data import JsonData
from crawld.authoring.search import Markup, Scope
from crawld.authoring.spots import JsonSpot, NodeSpot, column_heading, heading_row, table_of
from crawld.authoring.tree import HEADINGS, Node
from crawld.authoring.values import Known

Example = Mapping[str, Sequence[Known]]  # for each field, the forms that its value may have

_ANCHORS, _LEVELS, _MOST_SELECTORS = 6, 9, 160
_ROW_TAGS = ("tr", "li", "dt", "article", "item", "entry", "option")
_LIST_TAGS = ("ul", "ol", "li", "dl", "dd")
_INLINE_TAGS = ("a", "span", "b", "i", "em", "strong", "code", "tt", "font", "img", "p")


@dataclass
class RowSet:
    """An `each`, and how well it suits the example."""

    each: Rule
    cost: float
    count: int  # of rows like the example's
    fields: frozenset[str]  # those whose values are in the example's row
    whole: int  # how many of those are all of an element's text
    row: Node | None = None  # the example's, unless it is in JSON
    member: object = None  # the example's, in JSON
    variants: Sequence[Rule] = ()  # other selectors that may find that row, cheapest first
    is_in_section: bool = False  # the fields that it lacks are the heading of a group of rows


def find_rows(scope: Scope, example: Example) -> list[RowSet]:
    """The lists that the example may be a row of. The likeliest comes first."""
    spots = {
        name: [spot for known in forms for spot in scope.spots(known)]
        for name, forms in example.items()
    }
    rarest = sorted(filter(None, spots.values()), key=len)[:3]
    shown = [[one for one in found if isinstance(one, NodeSpot)][:_ANCHORS] for found in rarest]
    data = [[one for one in found if isinstance(one, JsonSpot)][:_ANCHORS] for found in rarest]
    found = list(_in_json(scope, example, [spot for spots in data for spot in spots]))
    if scope.markup and scope.node:
        anchors = [spot.node for spots in shown for spot in spots]
        found += _in_markup(scope, scope.markup, scope.node, example, anchors)
    for source, fragment in scope.fragments:
        for inner in find_rows(fragment, example)[:2]:
            each = source | {"then": inner.each.get("css", inner.each)}
            found.append(replace(inner, each=each, row=None, variants=()))
    most = max((one.count for one in found), default=0)

    def rank(one: RowSet) -> tuple[float, ...]:
        is_aside = bool(one.row and one.row.is_aside)
        size = most if one.count >= 0.9 * most else one.count
        return not one.is_in_section, -len(one.fields), is_aside, -one.whole, -size, one.cost

    return sorted(found, key=rank)


def _in_json(scope: Scope, example: Example, anchors: list[JsonSpot]) -> Iterator[RowSet]:
    seen = set()
    for spot in anchors:
        data, path = spot.data, spot.leaf.path
        lists = [place for place in range(len(path)) if _is_list(data.at(path[:place]))]
        for count, place in enumerate(lists, 1):
            query = json_data.expression(path[: place + 1], spread=lists[:count])
            if count > 1 and query.endswith("*"):
                query += " | []"
            each = data.source | {"json": query.removesuffix("[]") or "@" if count == 1 else query}
            each = {"csv": True} if scope.index.is_csv else each
            if (key := (repr(each), path[: place + 1])) in seen:
                continue
            seen.add(key)
            member = data.at(path[: place + 1])
            held = JsonData(member)
            fields = frozenset(
                name
                for name, forms in example.items()
                if any(held.find(known, scope.index.page) for known in forms)
            )
            is_pair = data.label(path) and len(fields) == 1 and len(path) == place + 2
            rows = len(scope.rows(each))
            if rows > 1 and not (is_pair and len(member) == 2) and not spot.is_aside:
                yield RowSet(each, data.cost + 0.5, rows, fields, len(fields), member=member)
    yield from _of_one_type(scope, example)


def _of_one_type(scope: Scope, example: Example) -> Iterator[RowSet]:
    """Several schema.org objects of one type."""
    for data in scope.json:
        if "data" in data.source and data.cost < 1 and len(rows := scope.rows(data.source)) > 1:
            held = (
                frozenset(name for name, forms in example.items() if any(map(row.spots, forms)))
                for row in rows[:200]
            )
            if fields := max(held, key=len):
                yield RowSet(data.source, data.cost, len(rows), fields, len(fields))


def _is_list(value: object) -> bool:
    """A list, or an object whose members are all alike, as one keyed by id is."""
    if not isinstance(value, dict):
        return isinstance(value, list)
    some = list(islice(value.values(), 3))
    are_objects = len(some) > 1 and all(isinstance(one, dict) and one for one in some)
    return are_objects and all(one.keys() == some[0].keys() for one in some)


def _in_markup(
    scope: Scope, markup: Markup, top: Node, example: Example, anchors: list[Node]
) -> Iterator[RowSet]:
    shapes = []
    levels = (node for anchor in anchors for node in islice(anchor.lineage(), _LEVELS))
    for node in dict.fromkeys(levels):
        if top.holds(node) and node is not top and node.tag not in ("body", "head", "tbody"):
            shapes.append(_Shape(markup, node, example))
    most = max((len(shape.spots) for shape in shapes), default=0)
    fuller: list[_Shape] = []
    for count in range(most, 0, -1):
        if fuller and 2 * count <= len(example):
            return
        lists = [one for one in shapes if len(one.spots) == count and one.find_kin(top)]
        for shape in lists:
            if not any(other.is_better_than(shape) for other in lists):
                for found in shape.row_sets(scope, top):
                    found.fields |= _in_spanning_cells(scope, found, example)
                    found.is_in_section = any(one.is_section_of(shape) for one in fuller)
                    yield found
        fuller += lists


def _in_spanning_cells(scope: Scope, found: RowSet, example: Example) -> set[str]:
    """The fields whose cells reach down into the example's row from one above."""
    if "table" not in found.each or len(found.fields) == len(example):
        return set()
    own = [row for row in scope.rows(found.each) if row.node is found.row][:1]
    return {name for row in own for name, forms in example.items() if any(map(row.spots, forms))}


@dataclass(slots=True)
class _Way:
    """The way from the example's row down to one of its values."""

    place: int  # 0 for the row's own element, 1 for the sibling after it, and so on
    tag: str  # of that element
    steps: list[Node]
    attribute: str | None
    label: str | None

    def is_in(self, row: Node) -> bool:
        """Whether another row has a value at the end of the same way."""
        if self.place:
            if len(following := search.following(row)) < self.place:
                return False
            row = following[self.place - 1]
        if row.tag != self.tag:
            return False
        # Nearly always it is at the very same position, which is much quicker to check.
        node = row
        for step in self.steps:
            if step.index >= len(node.children) or node.children[step.index].tag != step.tag:
                break
            node = node.children[step.index]
        else:
            if self._ends_at(node):
                return True
        reached = [row]
        for step in self.steps:
            reached = [child for node in reached for child in node.children if _fits(child, step)]
        return any(map(self._ends_at, reached))

    def _ends_at(self, node: Node) -> bool:
        if self.attribute:
            return self.attribute in node.attrs
        if self.label is None:
            return node.end > node.start
        return bool(node.size and node.label and node.label.text == self.label)


class _Shape:
    """An element that may be the example's row, with the ways down from it to the values."""

    def __init__(self, markup: Markup, row: Node, example: Example) -> None:
        self.row = row
        self.kin: list[Node] = []
        self.spots: dict[str, NodeSpot] = {}
        self._tops = [row, *search.following(row)]
        for name, forms in example.items():
            for tops in (self._tops[:1], self._tops)[: len(self._tops)]:
                if found := [one for known in forms for one in search.find(markup, known, tops)]:
                    self.spots[name] = min(found, key=lambda one: not one.is_whole)
                    break
        self._ways = [self._way_to(spot) for spot in self.spots.values()]
        self._leans_on_siblings = any(way.place for way in self._ways)
        self._alike: dict[tuple[Node, Node], bool] = {}

    def _way_to(self, spot: NodeSpot) -> _Way:
        place, top = next((n, one) for n, one in enumerate(self._tops) if one.holds(spot.node))
        target = spot.node if spot.attribute else spot.node.wrappers(top)[-1]
        if target is top and top.tag in ("li", "dt", "tr"):
            target = spot.node.wrappers(top)[-2:][0]
        steps = [one for one in target.lineage() if top.holds(one) and one is not top]
        label = self._label_of(target)
        return _Way(place, top.tag, steps[::-1], spot.attribute, label.text if label else None)

    def find_kin(self, top: Node) -> bool:
        """Whether the page has other rows like this one."""
        row = self.row
        if row.tag in ("td", "th") and len(self.spots) < 2:
            return False
        outermost = row
        while outermost.parent and outermost.parent.tag in _LIST_TAGS:
            outermost = outermost.parent
        is_aside, least = row.is_aside, (len(self._ways) + 1) // 2
        places = len({(way.place, *way.steps, way.attribute) for way in self._ways})
        for other in row.tree.by_tag[row.tag]:
            if not (top.holds(other) and other.parent and row.parent):
                continue
            is_near = other.parent is row.parent or self._are_alike(row.parent, other.parent)
            if not (is_near or outermost.holds(other) or self._is_namesake(other)):
                continue
            held = sum([way.is_in(other) for way in self._ways])
            if other.resembles(row):
                fits = held >= least if is_near else held == len(self._ways)
            else:
                is_unnamed = all(map(names.is_generated, row.kinds))
                fits = is_near and held == len(self._ways) and (places > 1 or is_unnamed)
            if fits and (is_near or other.is_aside == is_aside) and not self._is_heading(other):
                self.kin.append(other)
        return len(self.kin) > 1 and (row.tag != "td" or self._is_in_a_grid())

    def _is_in_a_grid(self) -> bool:
        """Cells are rows only where nearly all of a table's are alike."""
        row = self.row
        table = table_of(row.parent or row) or row.tree.root
        cells = [one for one in row.tree.by_tag["td"] if table.holds(one) and one.size]
        alike = (one for one in cells if one.kinds == row.kinds)
        count = sum(all(way.is_in(one) for way in self._ways) for one in alike)
        return count >= 0.8 * len(cells) and not column_heading(row)

    def _are_alike(self, one: Node, other: Node) -> bool:
        """Whether two lists have the same kinds of element around them, all the way up."""
        if (one, other) not in self._alike:
            pairs = zip(one.lineage(), other.lineage(), strict=False)
            differing = [(a, b) for a, b in pairs if a is not b]
            self._alike[one, other] = (
                all(a.resembles(b) and _same_headings(a, b) for a, b in differing)
                and one.is_aside == other.is_aside
            )
        return self._alike[one, other]

    def _is_namesake(self, other: Node) -> bool:
        """Whether a row elsewhere on the page has this one's classes, or its list has."""
        pairs = list(islice(zip(self.row.lineage(), other.lineage(), strict=False), 3))
        pairs = pairs if self.row.tag == "tr" else pairs[:2]
        if not all(a.resembles(b) and _same_headings(a, b) for a, b in pairs):
            return False
        return any(a.kinds and a.kinds == b.kinds for a, b in pairs) or bool(heading_row(other))

    def _label_of(self, node: Node) -> Node | None:
        """A label that is no field. Each row of a list has it, unlike in a table of facts."""
        label = node.label
        if not label or not self.row.holds(label) or heading_row(self.row):
            return None
        return None if any(label.holds(one.node) for one in self.spots.values()) else label

    def _is_heading(self, other: Node) -> bool:
        """For headings that are marked up as rows."""
        if other is self.row:
            return False
        if other.tag == "tr" and len(other.children) == 1 < len(self.row.children):
            return True
        if other.parent and (other.parent.tag in ("thead", "tfoot")):
            return True
        if other.index or other.tag not in ("tr", "div", "li"):
            return False
        text, own = (one.tree.text[one.start : one.end] for one in (other, self.row))
        if any(map(str.isdigit, own)) and any(map(str.isdigit, text)):
            return False
        held = (spot for spot in self.spots.values() if self.row.holds(spot.node))
        has_numbers = any(spot.known.form in ("number", "date") for spot in held)
        plain = {"b", "strong", "font", "td", "th", "div", "span", "p"}
        tags, own_tags = (_tags_in(one) for one in (other, self.row))
        is_bold = bool({"b", "strong", "th"} & (tags - own_tags))
        return tags <= plain and (has_numbers or is_bold or "a" in own_tags) and len(self.spots) > 1

    def is_section_of(self, other: _Shape) -> bool:
        """Whether this is only a heading and the other's rows."""
        own = [spot.node for name, spot in self.spots.items() if name not in other.spots]
        are_headings = all(any(one.tag in HEADINGS for one in node.wrappers()) for node in own)
        holds = any(top.holds(other.row) for top in self._tops)
        return are_headings and holds and len(other.kin) >= 1.5 * len(self.kin)

    def is_better_than(self, other: _Shape) -> bool:
        """Of an element and one around it, only one is the row."""
        is_outer = self.row.holds(other.row)
        related = is_outer or other.row.holds(self.row) or other.row in self._tops
        return other is not self and related and self._rank(other) > other._rank(self)

    def _rank(self, other: _Shape) -> tuple[float, ...]:
        row, pair = self.row, (self, other)
        # A row's several links or cells are not rows themselves.
        is_part = (
            row.tag in _INLINE_TAGS
            and other.row.tag in _ROW_TAGS
            and other.row in islice(row.lineage(), 4)
            and len({spot.node for spot in self.spots.values()}) == 1
            and sum(one.parent is row.parent for one in self.kin) <= 3
        )
        # A cell may repeat the one beside it, in its text or its link.
        texts = [one.node for one in self.spots.values() if one.is_whole and not one.attribute]
        apart = sum(not any(o is not one and o.holds(one) for o in texts) for one in texts)
        is_close = min(len(one.kin) for one in pair) >= 0.9 * max(len(one.kin) for one in pair)
        return (
            apart,
            not is_part,
            0 if is_close else len(self.kin),
            not self._leans_on_siblings,
            row.tag not in _INLINE_TAGS,
            -round(css.steps(row, one=False)[0][0] - 0.9 * (row.tag in _ROW_TAGS), 1),
            row.number,
        )

    def row_sets(self, scope: Scope, top: Node) -> Iterator[RowSet]:
        """The cheapest `each` that selects the kin; or else the one that comes nearest."""
        kin, tried = set(self.kin), []
        eaches = sorted(self._eaches(), key=lambda one: one[0])
        for cost, each in eaches[:_MOST_SELECTORS]:
            is_table = "table" in each
            nodes = [row.node for row in scope.rows(each)] if is_table else []
            found = set(nodes if is_table else top.tree.select(top, each["css"]))
            # A class may be on a table and on the element around it, which gives each row twice.
            if self.row in found and len(nodes) <= len(found):
                error = 1 - 2 * len(found & kin) / (len(found) + len(kin))
                tried.append((cost + 60 * error + 4 * bool(error), each, len(found & kin)))
            if tried and min(one[0] for one in tried) <= cost:
                break
        if tried:
            cost, each, count = min(tried, key=lambda one: one[0])
            whole = sum(spot.is_whole for spot in self.spots.values())
            if count > 1:
                fields, variants = frozenset(self.spots), [one for _, one in eaches]
                yield RowSet(each, cost, count, fields, whole, self.row, variants=variants)

    def _eaches(self) -> Iterator[tuple[float, Rule]]:
        row = self.row
        held = [one.node for one in self.spots.values() if row.holds(one.node)]
        inside = [node for node in dict.fromkeys(held) if node is not row]
        for cost, query in css.kin_selectors(row, inside[:3]):
            yield cost, {"css": query}
        if heading_row(row) and (table := table_of(row)) and not self._leans_on_siblings:
            for cost, query in css.selectors(table, None)[:12]:
                yield cost - 2, {"table": query}


def _fits(child: Node, step: Node) -> bool:
    if step.tag in ("td", "th"):  # a cell that spans rows moves the others to the left
        missing = max(0, len(step.siblings) - len(child.siblings))
        return child.tag == step.tag and step.index - missing <= child.index <= step.index
    return child.tag == step.tag and (child.index == step.index or child.resembles(step))


def _same_headings(one: Node, other: Node) -> bool:
    def headings(table: Node) -> list[str]:
        rows = (row for part in table.children[:4] for row in part.children[:2] if row.tag == "tr")
        found = next(filter(None, map(heading_row, rows)), None)
        return [cell.text for cell in found.children] if found else []

    return one.tag != "table" or headings(one) == headings(other)


def _tags_in(node: Node) -> set[str]:
    return {one.tag for one in node.tree.nodes[node.number + 1 : node.last + 1]}
