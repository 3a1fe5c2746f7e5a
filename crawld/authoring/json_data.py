"""The JSON that a page holds, where values stand in it, and the JMESPath that leads there."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from crawld.authoring import css, values
from crawld.authoring.extraction import Extraction, Rule
from crawld.authoring.tree import Node, Tree, fold
from crawld.authoring.values import Known
from crawld.extract.rows import Element, Page
from crawld.selector import embedded_json

Path: TypeAlias = tuple[str | int, ...]

MOST_LEAVES = 500_000
# What a search API puts around the words that were searched for.
HIGHLIGHT = re.compile(r"</?(?:em|mark|font|strong|b|span)\b[^<>]*>")

_TYPE = re.compile(r"""(?:"@type"\s*:\s*\[?\s*"|itemtype=["']?)(?:https?:[\\/\w.]*/)?(\w+)""")
# These describe a part of the page's subject, or the site, and not the subject itself.
_LESSER_TYPES = re.compile(r"\w*(?:Offer|Rating|List|ListItem)|Person|Organization|Brand|Web\w+")
_SCRIPT_NAME = re.compile(r"([A-Za-z_$][\w$]{2,})\s*(?:=|\(|:)\s*(?:JSON\.parse|[\[{])")
_ASSIGNMENT = re.compile(r"\b((?:(?:var|let|const) |window\.)[\w$]+)\s*=\s*[\[{]")
_MOST_VARIABLES = 8
_NAMING_KEYS = ("name", "label", "key", "title", "propertyID", "type", "@type")


class Leaf(NamedTuple):
    """A string, number or truth value, and the keys that lead to it."""

    path: Path
    value: Any


class JsonData:
    """One JSON value, with the keys of a rule that select it."""

    def __init__(self, data: Any, source: Rule | None = None, cost: float = 0.0) -> None:
        self.data, self.source, self.cost = data, source or {}, cost

    @cached_property
    def leaves(self) -> list[Leaf]:
        found: list[Leaf] = []
        pending: list[tuple[Path, Any]] = [((), self.data)]
        while pending and len(found) < MOST_LEAVES:
            path, value = pending.pop()
            if isinstance(value, dict):
                pending += [((*path, key), one) for key, one in reversed(value.items())]
            elif isinstance(value, list):
                pending += [((*path, n), value[n]) for n in reversed(range(len(value)))]
            elif value is not None:
                found.append(Leaf(path, value))
        return found

    @cached_property
    def _by_text(self) -> dict[str, list[Leaf]]:
        index = defaultdict(list)
        for leaf in self.leaves:
            text = str(leaf.value)
            index[fold(HIGHLIGHT.sub("", text) if "</" in text else text)].append(leaf)
        return index

    def find(self, known: Known, page: Page) -> list[Leaf]:
        wanted = known.value
        if known.form == "text":
            return self._by_text.get(fold(wanted), [])
        if known.form == "date":
            return [leaf for leaf in self.leaves if values.is_date(leaf.value, wanted)]
        if known.form == "url":
            end = wanted.rstrip("/")[-1:]
            likely = (one for one in self.leaves if "/" in str(one.value) or end in str(one.value))
            return [one for one in likely if page.response.urljoin(str(one.value)) == wanted]
        pattern = values.number_pattern(wanted)
        return [
            leaf
            for text, leaves in self._by_text.items()
            if len(text) <= 24 and pattern.search(text) and any(values.number_spans(text, wanted))
            for leaf in leaves
            if len(re.findall(r"\d[\d.,]*", text)) == 1 and "/" not in text
        ]

    def at(self, path: Path) -> Any:
        value = self.data
        for step in path:
            value = value[step]
        return value

    def expressions(self, path: Path, *, many: bool = False) -> Iterator[tuple[float, str]]:
        """JMESPath for the value at a path; with `many`, for it and its fellows in a list."""
        places = [place for place, step in enumerate(path) if isinstance(step, int)]
        cost = self.cost + 0.1 * len(path)
        if many and places:
            yield cost, expression(path, spread=places[-1:])
        # A later member of a list is less sure to keep its place than the first.
        yield cost + sum(3 if path[place] else 0.3 for place in places), expression(path)
        if places and (label := self.label(path)):
            place = places[-1]
            test = f"{expression(label[:1])}=={_literal(label[1])}"
            rest = expression(path[place + 1 :])
            yield cost + 0.25, f"{expression(path[:place]).lstrip('@')}[?{test}].{rest} | [0]"

    def label(self, path: Path) -> tuple[str, str] | None:
        """The key and text that name the member of a list, as in {"name": "ISBN", "value": …}."""
        if len(path) < 2 or not isinstance(path[-2], int) or path[-1] in _NAMING_KEYS:
            return None
        member = self.at(path[:-1])
        if not isinstance(member, dict) or len(member) > 4:
            return None
        named = ((key, member.get(key)) for key in _NAMING_KEYS)
        return next(((key, text) for key, text in named if isinstance(text, str)), None)


def expression(path: Path, spread: list[int] | None = None) -> str:
    """The steps at the places in `spread` take every member."""
    text = ""
    for place, step in enumerate(path):
        if place in (spread or ()):
            text += "[]" if isinstance(step, int) else ".*"
        elif isinstance(step, int):
            text += f"[{step}]"
        else:
            is_plain = re.fullmatch(r"[A-Za-z_]\w*", step, re.ASCII)
            text += "." + (step if is_plain else json.dumps(step, ensure_ascii=False))
    return text.removeprefix(".") or "@"


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("'", r"\'"))


def schema_objects(page: Page, extraction: Extraction) -> Iterator[JsonData]:
    """The page's schema.org objects: the first of each type, which is what a field reads."""
    for name in list(dict.fromkeys(_TYPE.findall(page.response.text)))[:30]:
        reader = extraction.field({"data": name, "json": "@"})
        if reader and (found := reader.read(page)):
            yield JsonData(found, {"data": name}, 0.4 + 1.2 * bool(_LESSER_TYPES.fullmatch(name)))


def scripts(page: Page, tree: Tree, top: Node) -> Iterator[JsonData]:
    """The JSON in each script that a selector can tell from the others."""
    for node in tree.by_tag.get("script", []):
        text = node.text if top.holds(node) else ""
        if not re.search(r"[\[{]", text):
            continue
        data = Element(page, tree.document, node.raw).data
        if not isinstance(data, dict | list):
            continue
        for cost, query in _script_selectors(node, text):
            if tree.first(top, query) is node:
                yield JsonData(data, {"css": query}, cost)
                break
        # `json` reads a script's first value. A later one is cut out by its variable's name.
        for found in islice(_ASSIGNMENT.finditer(text), 1, _MOST_VARIABLES):
            if (later := embedded_json(text[found.start() :])) and later != data:
                name = found[1]
                xpath = f"substring-after(//script[contains(., '{name}')], '{name}')"
                yield JsonData(later, {"xpath": xpath}, 3.0)


def attributes(tree: Tree, top: Node) -> Iterator[JsonData]:
    """The JSON in attributes, where some frameworks put a page's data."""
    seen = set()
    for node in tree.nodes[top.number : top.last + 1]:
        for name, text in node.attrs.items():
            if text.startswith(('{"', '[{"')) and name not in seen and _is_plain(name):
                seen.add(name)
                if data := embedded_json(text):
                    yield JsonData(data, {"css": f"[{name}]::attr({name})"}, 2.5)


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z][\w-]*", name))


def _script_selectors(node: Node, text: str) -> Iterator[tuple[float, str]]:
    if node.attrs.get("id"):
        yield 1.5, f"script[id={css.quoted(node.attrs['id'])}]"
    kind = node.attrs.get("type", "")
    typed = f"script[type={css.quoted(kind)}]" if "json" in kind else "script"
    if "json" in kind:
        yield 2.0, typed
    for name in [*_SCRIPT_NAME.findall(text[:2000])[:3], *re.findall(r'"(\w{3,})"', text[:400])]:
        yield 2.5, f"{typed}:contains({css.quoted(name)})"
