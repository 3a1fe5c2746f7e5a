"""The CSS selectors that a person might write for an element, each with what it costs.

Cost stands for the chance that a redesign breaks the selector: an id or a meaningful class costs
least, then a label or a tag, and a position or a generated class name most.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from crawld.authoring import names
from crawld.authoring.tree import HEADINGS, Node

Priced = tuple[float, str]

_TAG, _LABEL, _POSITION, _JOINT = 2.5, 1.5, 5.0, 0.4
_TELLING_TAGS = {"h1": 0.9, "article": 1.4, "time": 1.4, "main": 1.4, "title": 3.0}
_TELLING_TAGS |= dict.fromkeys(HEADINGS[1:], 1.6) | {"div": 3.0, "span": 3.0}
_NAMING_ATTRIBUTES = {
    "itemprop": 0.8,
    "property": 1.2,
    "data-testid": 1.1,
    "data-test": 1.1,
    "data-qa": 1.1,
    "data-cy": 1.1,
    "data-field": 1.1,
    "data-label": 1.3,
    "data-title": 2.4,
    "data-role": 1.3,
    "rel": 1.5,
    "name": 1.8,
    "headers": 1.8,
    "role": 2.4,
    "aria-label": 2.4,
    "summary": 3.0,
}
_LEVELS_UP = 6
_STEPS_PER_ELEMENT = 7


def quoted(text: str) -> str:
    """As a CSS string. Single quotes need no escape in a job file."""
    return "'{}'".format(re.sub(r"(['\\])", r"\\\1", " ".join(text.split())))


def _escaped(name: str) -> str:
    name = re.sub(r"([^\w\x80-\U0010ffff-])", r"\\\1", name)
    return re.sub(r"^(-?)(\d)", r"\1\\3\2 ", name)


def _tag(node: Node) -> str:
    prefix = getattr(node.raw, "prefix", None)  # in XML, as in dc:creator
    return f"{prefix}|{node.tag}" if prefix else _escaped(node.tag)


def steps(node: Node, hints: frozenset[str] = frozenset(), *, one: bool = True) -> list[Priced]:
    """The cheapest ways to name an element by itself. With `one` off, they fit its kin too."""

    def priced(cost: float, name: str) -> float:
        return cost - 0.3 * bool(hints & names.words(name))

    tag = _tag(node)
    is_xml = node.tree.document.type == "xml"
    found = [(1.0 if is_xml else _TELLING_TAGS.get(node.tag, _TAG), tag)]
    if one and (id_ := node.attrs.get("id", "").strip()):
        cost = names.GENERATED if re.search(r"\d", id_) or names.is_generated(id_) else 0.9
        found.append((priced(cost, id_), f"#{_escaped(id_)}"))
    classes = sorted((priced(names.class_cost(name), name), name) for name in node.classes)[:4]
    for cost, name in classes:
        found += [(cost, f".{_escaped(name)}"), (cost + 0.3, f"{tag}.{_escaped(name)}")]
        if part := names.lasting_part(name):
            found.append((priced(2.0, part), f"[class*={quoted(part)}]"))
    for (first, a), (second, b) in combinations(classes[:3], 2):
        found.append((max(first, second) + 0.6, f".{_escaped(a)}.{_escaped(b)}"))
    for attribute, value in node.attrs.items():
        is_plain = 0 < len(value) <= 40 and not re.search(r"\d", value)
        if is_plain and attribute in _NAMING_ATTRIBUTES:
            holder = tag if attribute in ("name", "property", "rel", "summary") else ""
            cost = priced(_NAMING_ATTRIBUTES[attribute], value)
            found.append((cost, f"{holder}[{attribute}={quoted(value)}]"))
    if node.tag == "a" and (
        folder := re.search(r"(?<![/:])/[a-z_-]{2,}/", node.attrs.get("href", ""))
    ):
        found.append((3.5, f"a[href*={quoted(folder[0])}]"))
    found = sorted(found)[:_STEPS_PER_ELEMENT]
    return found + list(_exclusions(node, found[0]))


def _exclusions(node: Node, best: Priced) -> Iterator[Priced]:
    """Such as `.price:not(.old)`."""
    nearby = node.siblings[max(0, node.index - 20) : node.index + 20]
    others = {name for one in nearby if one.tag == node.tag for name in one.kinds}
    for name in sorted(others - set(node.classes), key=lambda one: (names.class_cost(one), one))[
        :3
    ]:
        yield best[0] + 0.8 + names.class_cost(name), f"{best[1]}:not(.{_escaped(name)})"


def _position(node: Node) -> Priced:
    if node.tag in ("td", "th") or node.parent is None:
        return _POSITION - 1, f"{_tag(node)}:nth-child({node.index + 1})"
    same = [one for one in node.siblings if one.tag == node.tag]
    if len(same) == 1:
        return 1.5, _tag(node)
    return _POSITION, f"{_tag(node)}:nth-of-type({same.index(node) + 1})"


def label_text(label: Node) -> str:
    return label.text.rstrip(":： ")


def unmarked_label(node: Node) -> Node | None:
    """The first of a pair may be a label that nothing marks as one. A `tr` may have three pairs."""
    first, widths = node.siblings[node.index - 1], (2, 4, 6) if node.tag == "td" else (2,)
    if node.index % 2 == 0 or len(node.siblings) not in widths or first.tag in (*HEADINGS, "a"):
        return None
    return first if 0 < first.size <= 16 and len(first.text.split()) < 4 else None


def _labelled(node: Node) -> Iterator[Priced]:
    label, cost = node.label or unmarked_label(node), _LABEL if node.label else _LABEL + 2.5
    if label and (text := label_text(label)) and not re.search(r"\d{3}", text):
        yield cost, f"{_tag(label)}:contains({quoted(text)}) + {_tag(node)}"
    elif node.size < 80 and (own := re.match(r"[^\d:：]{1,24}[:：](?![/:])", node.text)):
        yield _LABEL + 0.7, f"{_tag(node)}:contains({quoted(own[0])})"


def selectors(node: Node, top: Node | None, hints: frozenset[str] = frozenset()) -> list[Priced]:
    """For one element of the row `top`, or of the page. They may match others before it."""
    own = steps(node, hints)
    if node is top:
        return sorted([*own, (3.5, ":scope")])
    position = _position(node)
    # On a whole page, a plain tag that happens to come first is unlikely to stay so.
    found = [(cost + 2 * (top is None and cost > 2 and step.isalnum()), step) for cost, step in own]
    labelled = list(_labelled(node))
    found += labelled
    if ":" in position[1]:
        found.append(position)
    if node.tag == "td" and node.siblings[-1] is node:
        found.append((_POSITION - 0.9, "td:last-child"))
    for level, above in enumerate(islice(node.lineage(), 1, _LEVELS_UP + 1)):
        if above.tag in ("html", "body", "head"):
            break
        if above is top:
            if not level:
                found += [(cost + 1, f"> {step}") for cost, step in own[:2]]
            break
        outer = [*steps(above, hints)[:3], *(around := list(_labelled(above)))]
        if ":" in (place := _position(above))[1]:
            outer.append(place)
        for outer_cost, context in outer:
            cost = outer_cost + _JOINT + 0.1 * level
            # Inside a named element, a plain tag is as good as a name.
            found += [(cost + min(c, 0.4 * c + 0.6), f"{context} {step}") for c, step in own[:4]]
            found += [(cost + c, f"{context} {step}") for c, step in labelled]
            if not level:
                found.append((cost + max(position[0], 2), f"{context} > {position[1]}"))
        # The same label may be in another part of the page, such as a card of a similar thing.
        labelled += [(cost + 1, f"{step} {own[0][1]}") for cost, step in around[: not level]]
    found.append(_full_path(node, top))
    return sorted(set(found))


def _full_path(node: Node, top: Node | None) -> Priced:
    path: list[Priced] = []
    for one in node.lineage():
        if one is top:
            path.append((0, ""))
            break
        if one.tag == "body" or (one is not node and top is None and _is_landmark(one)):
            path.append(steps(one)[0])
            break
        path.append(_position(one))
    return 3 + sum(cost for cost, _ in path), " > ".join(step for _, step in path[::-1]).strip()


def _is_landmark(node: Node) -> bool:
    cost, step = steps(node)[0]
    return cost <= names.MEANINGFUL and node.tree.select(node.tree.root, step) == [node]


def beside(node: Node, following: Sequence[Node], hints: frozenset[str]) -> list[Priced]:
    """For an element in one of the siblings that follow a row, as a <dd> follows its <dt>."""
    place = next(place for place, one in enumerate(following) if one.holds(node))
    sibling = following[place]
    way = "".join(f"+ {_tag(one)} " for one in following[:place])
    heads = [(cost / 2 + place, f"{way}+ {step}") for cost, step in steps(sibling, one=False)[:2]]
    if node is sibling:
        return heads
    inner = [(cost, css) for cost, css in selectors(node, sibling, hints) if ":scope" not in css]
    return sorted((a + b, f"{head} {css}") for a, head in heads for b, css in inner[:12])


def kin_selectors(node: Node, inside: Sequence[Node] = ()) -> list[Priced]:
    """For an element and others like it, such as rows. `inside` is what each of them holds."""
    own = steps(node, one=False)
    tag = _tag(node)
    narrowed = [(_TAG + 2.5, f"{tag}:not(:first-child)")]
    for held in inside:
        cost, step = steps(held, one=False)[0]
        narrowed.append((own[0][0] + 1.5 + cost / 2, f"{own[0][1]}:has({step})"))
        narrowed.append((_TAG + 1.5 + cost / 2, f"{tag}:has({step})"))
        child = next(one for one in held.lineage() if one.parent is node)
        step = _position(child)[1]
        narrowed.append((own[0][0] + 3.2, f"{own[0][1]}:has(> {step})"))
        narrowed.append((own[0][0] + 5, f"{own[0][1]}:not(:first-child):has(> {step})"))
    plain = min(one for one in own if one[1] == tag) if any(s == tag for _, s in own) else None
    inner = sorted({*own[:3], *own[_STEPS_PER_ELEMENT:], plain or (_TAG, tag), *narrowed})
    # A bare tag that happens to fit this page is likely to take in too much on the next.
    found = [(cost + 2 * (step == tag and cost > 1.5), step) for cost, step in [*own, *narrowed]]
    path = ""
    for level, above in enumerate(islice(node.lineage(), 1, _LEVELS_UP + 3)):
        if above.tag == "html":
            break
        outer = steps(above)[:3]
        if above.parent and ":" in (place := _position(above))[1]:
            outer.append((place[0] + 2, place[1]))
        for outer_cost, context in outer:
            for cost, step in inner:
                total = outer_cost + _JOINT + 0.1 * level + cost - 1.2 * step.startswith(tag)
                total = max(total, outer_cost + 0.5)
                found.append((total, f"{context} {step}"))
                found.append((total + 0.3 + 0.4 * level, f"{context} > {path}{step}"))
                if node.tag == "tr" and level and path.endswith("tbody > "):
                    found.append((total + 0.2, f"{context} tbody {step}"))
        path = f"{_tag(above)} > {path}"
    return sorted(set(found))
