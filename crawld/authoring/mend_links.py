"""Mends a follow rule: finds the selector that leads to the pages that the rule led to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from crawld.authoring import css, evidence, names
from crawld.authoring.evidence import Finding, Pair, Slot, without
from crawld.authoring.extraction import Extraction, Rule
from crawld.authoring.next_page import next_selectors
from crawld.authoring.search import Scope
from crawld.authoring.toml_text import Edit, short
from crawld.authoring.tree import Node
from crawld.authoring.values import Known

_MOST_SELECTORS = 60
_VALUE_STEPS = ("re", "replace", "template", "call", "expr")


@dataclass
class _Score:
    """The links that a rule gives now, counted over some pages."""

    matched: int = 0
    missed: int = 0  # they stand where the known ones do
    lost: int = 0  # those of them that are known
    wrong: int = 0  # passed over before, or unlike those that were followed

    @property
    def is_good(self) -> bool:
        return self.missed + self.wrong <= 0.05 * self.matched


class LinkRepair:
    """One follow rule, on the pages whose old links are known."""

    def __init__(
        self, slot: Slot, pages: Sequence[Pair], extraction: Extraction, moved: Mapping[str, str]
    ) -> None:
        """`moved` has the URLs that now redirect, with their targets."""
        self._slot, self._pages, self._extraction = slot, pages, extraction
        self._old: dict[Pair, list[str]] = {}
        for page in pages:
            links = extraction.links(slot.then, page.old.index.page, page.values)
            self._old[page] = [
                moved[one] if one in moved and not _has(page.new, one) else one for one in links
            ]
        self._every = {link for links in self._old.values() for link in links}
        self._shapes = set(map(_shape, self._every))
        self._is_single = all(len(links) <= 1 for links in self._old.values())
        self._due = {page: self._wanted(page) for page in pages}
        self._learned, self._checked = evidence.halves([one for one in pages if self._old[one]])

    def finding(self) -> Finding | None:
        slot, linking = self._slot, [*self._learned, *self._checked]
        empty = [page for page in linking if not self._links(slot.now, page)]
        now, total = self._score(slot.now, self._pages), sum(map(len, self._old.values()))
        is_lost = len(empty) >= 0.7 * len(linking)
        if not linking or not (
            is_lost or (now.lost > 0.25 * now.matched and slot.now == slot.then)
        ):
            return None
        scored = [(self._score(rule, self._learned), cost, rule) for cost, rule in self._rules()]
        scored.sort(key=lambda one: (one[0].wrong + one[0].missed - one[0].matched, one[1]))
        for _, _, rule in scored[:12]:
            score, checked = self._score(rule, self._pages), self._score(rule, self._checked)
            if score.is_good and checked.is_good and score.matched > now.matched:
                message = f"matches {score.matched} of {total} known links"
                if self._checked:
                    message += f", {checked.matched} of them on pages that it did not learn from"
                else:
                    message += "; there was no other page to check it on"
                message += f". The old rule matches {now.matched}"
                return Finding(slot.label, message, Edit(slot.path, slot.now, rule))
        cause = "They have left the page" if not now.lost else "No selector gives just those"
        if scored and now.lost:
            cause += f"; the nearest is {short(evidence.source_of(scored[0][2]))}"
        return Finding(slot.label, f"gives {now.matched} of {total} known links. {cause}")

    def _links(self, rule: Rule, page: Pair) -> list[str]:
        return self._extraction.links(rule, page.new.index.page, page.values)

    def _wanted(self, page: Pair) -> set[str] | None:
        """The links that stand where the known ones do, new ones too. None if that is unclear."""
        old, markup = self._old[page], page.new.markup
        present = {link for link in old if _has(page.new, link)}
        if self._is_single or not markup or not present:
            return present or None
        groups: list[list[Node]] = []
        for link in evidence.spread([one for one in old if one in present], 40):
            for node, _ in markup.links[link][:6]:
                if kin := next((group for group in groups if node.is_kin_of(group[0])), None):
                    kin.append(node)
                else:
                    groups.append([node])
        # A known link may also be among the recommendations beside the list.
        groups = [group for group in groups if not group[0].is_aside] or groups
        models = [group[0] for group in groups if 2 * len(group) > max(map(len, groups))]
        join = page.new.index.response.urljoin
        linked = (node for node in markup.tree.nodes if "href" in node.attrs)
        links = {
            join(node.attrs["href"].strip()).partition("#")[0]
            for node in linked
            if any(map(node.is_kin_of, models))
        }
        return {link for link in links if link in present or self._may_be_new(page, link)}

    def _may_be_new(self, page: Pair, link: str) -> bool:
        if _shape(link) not in self._shapes:
            return False
        if self._is_single:  # a list's last page may have gained a next one
            is_sampled = any(link == one.new.index.response.url for one in self._pages)
            return not (is_sampled or link in self._every or _has(page.old, link))
        return link in self._every or not _has(page.old, link)

    def _score(self, rule: Rule, pages: Sequence[Pair]) -> _Score:
        score = _Score()
        for page in pages:
            old, links, wanted = set(self._old[page]), set(self._links(rule, page)), self._due[page]
            known = old if self._is_single else self._every
            if wanted is None or not page.new.markup:
                is_many = self._is_single and len(links) > 1
                right = {one for one in links if one in old or self._may_be_new(page, one)}
                right = right & old if is_many else right
            else:
                right = links & (wanted | old)
            score.matched += len(right & known & ((page.new.markup and wanted) or right))
            score.missed += len((wanted or set()) - links)
            score.lost += len((wanted or set()) & old - links)
            score.wrong += len(links - right)
        return score

    def _rules(self) -> list[tuple[float, Rule]]:
        now = self._slot.now
        if "submit" in now:
            return []
        rest = without(now, [*evidence.SOURCE_KEYS, "then"])
        found: dict[str, tuple[float, Rule]] = {}
        for page in self._learned[:2]:
            for cost, rule in [*self._by_link(page, rest), *self._by_value(page, rest)]:
                is_guess = self._is_single and not self._checked and ":nth" in rule.get("css", "")
                if not is_guess:
                    found.setdefault(repr(rule), (cost, rule))
        return sorted(found.values(), key=lambda one: one[0])[: 3 * _MOST_SELECTORS]

    def _by_link(self, page: Pair, rest: Rule) -> Iterator[tuple[float, Rule]]:
        rest, scope = without(rest, _VALUE_STEPS), page.new
        present = [link for link in self._old[page] if link in (self._due[page] or ())]
        hints = names.words(f"{short(self._slot.now)}")
        for link in evidence.spread(present, 2):
            for spot in scope.spots(Known(link, "url"))[:4]:
                if spot.node is None:
                    sources = scope.candidates(spot, [{"many": True}, {}], bool, hints)
                    yield from ((one.cost, without(one.rule, ["many"]) | rest) for one in sources)
                    continue
                if spot.attribute not in (None, "href"):
                    yield 3, {"css": f"[{spot.attribute}]::attr({spot.attribute})"} | rest
                    continue
                queries = css.kin_selectors(spot.node)[:_MOST_SELECTORS]
                queries += css.selectors(spot.node, None, hints)[: _MOST_SELECTORS // 2]
                if self._is_single:
                    queries = [(cost - 2, q) for cost, q in next_selectors(spot.node)] + queries
                yield from ((cost, {"css": query} | rest) for cost, query in queries)

    def _by_value(self, page: Pair, rest: Rule) -> Iterator[tuple[float, Rule]]:
        """For a rule that makes its request from a value, such as an id or a cursor."""
        then = self._slot.then
        if not then.keys() & {"json", "post_form", "post_json", "headers", *_VALUE_STEPS}:
            return
        reader = self._extraction.field(evidence.source_of(then) | {"many": True})
        for value in ((reader and reader.read(page.old.row)) or [])[:3]:
            for spot in page.new.spots(Known.of(value))[:4]:
                for one in page.new.candidates(spot, [{"many": True}], bool, frozenset()):
                    yield one.cost, without(one.rule, ["many"]) | rest


def _has(page: Scope, link: str) -> bool:
    if page.markup:
        return any(name == "href" for _, name in page.markup.links.get(link, ()))
    return bool(page.spots(Known(link, "url")))


def _shape(link: str) -> tuple[object, ...]:
    """What the URLs of pages of one kind have in common."""
    if " " in link:  # a method, a URL and a body
        return tuple(link.split()[:2])
    parts = urlsplit(link)
    folders = parts.path.strip("/").split("/")
    first = re.sub(r"\d+", "0", folders[0]) if len(folders) > 1 else ""
    return parts.netloc, len(folders), first, frozenset(dict(parse_qsl(parts.query)))
