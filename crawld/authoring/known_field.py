"""What a field gave on its samples, where that stood, and what a rule gives in its place."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from crawld.authoring import evidence, names
from crawld.authoring.evidence import Pair, Slot
from crawld.authoring.search import Scope
from crawld.authoring.spots import Spot, caption_of
from crawld.authoring.steps import READ_AS_TEXT, as_compared, steps_of
from crawld.authoring.values import Known, is_empty, same

MOSTLY = 0.7


@dataclass
class Score:
    """What a rule gives now, against the known values."""

    values: dict[Pair, Any]
    matched: list[Pair]
    changed: list[Pair]
    lost: list[Pair]
    added: list[Pair]  # where the field had no value


class KnownField:
    """One field, on the pages or rows whose old values are known."""

    def __init__(self, slot: Slot, pairs: Sequence[Pair]) -> None:
        extraction = pairs[0].old.index.extraction
        self.slot, self.pairs = slot, pairs
        self.steps = steps_of(slot.now)
        self.type = self.steps.get("type")
        old = extraction.field(as_compared(slot.then))
        self.old = {pair: _value(old.read(pair.old.row, pair.values)) for pair in pairs if old}
        self.known = [pair for pair in pairs if self.old.get(pair) is not None]
        self.learned, self.checked = evidence.halves(self.known)
        self._raw = extraction.field(evidence.source_of(slot.then))
        reader = extraction.field(as_compared(slot.now))
        self.now = self.score(reader.read if reader else lambda *_: None)

    def forms(self, pair: Pair) -> list[Known]:
        """The old value, and the text from which steps such as `re` had made it."""
        found = [Known.of(self.old[pair], READ_AS_TEXT.get(self.type or "", self.type))]
        has_steps = self.steps.keys() - {"type", "many"} or self.type == "bool"
        if has_steps and self._raw and not is_empty(raw := self._raw.read(pair.old.row)):
            found.append(Known.of(raw))
        return list(dict.fromkeys(found))

    def spots(self, scope: Scope, pair: Pair) -> list[Spot]:
        return [spot for known in self.forms(pair) for spot in scope.spots(known)]

    @cached_property
    def old_spot(self) -> Spot | None:
        pair, source = self.known[0], evidence.source_of(self.slot.then)
        spots = self.spots(pair.old, pair)
        if "json" in source:
            return next((one for one in spots if one.node is None), None)
        matches = (pair.old.first_match({"css": query}) for query in source.get("css", ()))
        if node := next(filter(None, matches), None):
            spots = [one for one in spots if one.node and node.holds(one.node)]
        return next((one for one in spots if one.is_shown), spots[0] if spots else None)

    @cached_property
    def old_name(self) -> str:
        return self.old_spot.name if self.old_spot else ""

    @cached_property
    def is_distinctive(self) -> bool:
        """Whether the values differ enough from page to page to mark their place by themselves."""
        olds = [self.old[pair] for pair in self.known]
        marked = sum(self.forms(pair)[0].is_distinctive for pair in self.known)
        return 2 * marked >= len(olds) and 2 * len(set(map(repr, olds))) > min(len(olds), 8)

    @cached_property
    def old_label(self) -> str:
        caption = self.old_spot.caption if self.old_spot else ""
        return as_label(caption, [pair.old for pair in self.known])

    @cached_property
    def qualifiers(self) -> frozenset[str]:
        return names.qualifiers(f"{self.slot.name} {self.old_name} {self.old_label}")

    def label_read_by(self, rule: Any) -> str:
        """The label of the place that a rule's selector finds now, if it has one throughout."""
        pairs, queries = evidence.spread(self.known, 6), evidence.source_of(rule).get("css", ())
        nodes = (pair.new.first_match({"css": query}) for pair in pairs for query in queries[:1])
        captions = Counter(caption_of(node) for node in nodes if node)
        caption, count = captions.most_common(1)[0] if captions else ("", 0)
        return caption if 2 * count > len(pairs) > 1 else ""

    def _is_another_thing(self, spot: Spot) -> bool:
        """Such as a price that is struck out, or called the old one, where the field's was not."""
        if spot.is_struck and not (self.old_spot and self.old_spot.is_struck):
            return True
        if self.old_label and spot.caption == self.old_label:
            return False
        return bool(names.qualifiers(spot.name) - self.qualifiers)

    def is_beside_the_point(self, spot: Spot) -> bool:
        was_aside = bool(self.old_spot and self.old_spot.is_aside)
        return self._is_another_thing(spot) or (spot.is_aside and not was_aside)

    def likeness(self, spot: Spot) -> float:
        said, old = names.lasting_words(spot.name), names.lasting_words(self.old_name)
        own = names.words(self.slot.name)
        likeness = sum(len(said & one) / len(said | one) for one in (old, own) if said & one)
        before = self.old_spot.node if self.old_spot else None
        is_same_tag = spot.node and before and spot.is_shown and spot.node.tag == before.tag
        return likeness + 0.5 * bool(said & own) + 0.1 * bool(is_same_tag)

    def places(self, scope: Scope, pair: Pair) -> int:
        spots = scope.spots(self.forms(pair)[0])
        return sum(spot.is_shown and not self._is_another_thing(spot) for spot in spots)

    def score(self, read: Callable[..., Any]) -> Score:
        score = Score({}, [], [], [], [])
        for pair in self.pairs:
            value = score.values[pair] = _value(read(pair.new.row, pair.values))
            if (old := self.old.get(pair)) is None:
                score.added += [pair] * (value is not None)
            elif value is None:
                score.lost.append(pair)
            else:
                (score.matched if same(value, old, self.type) else score.changed).append(pair)
        return score

    def is_sound(self, score: Score) -> bool:
        """Whether it reads the one place throughout, and nothing else where that is missing."""
        if len(score.lost) > 0.2 * len(self.known) or self.misread(score):
            return False
        if any(self.was_there(pair, score.values[pair]) for pair in score.added):
            return False
        return len(score.added) <= max(1, (len(self.pairs) - len(self.known)) / 3)

    def was_there(self, pair: Pair, value: Any) -> bool:
        known = Known.of(value, self.type)
        return known.is_distinctive and any(spot.is_whole for spot in pair.old.spots(known))

    def misread(self, score: Score) -> list[Pair]:
        """Where the old value is still in plain view, and the rule gives none or something else."""
        found = []
        for pair in [*score.lost, *score.changed]:
            known, value = self.forms(pair)[0], score.values[pair]
            if not known.is_distinctive or (value and isinstance(self.old[pair], list | dict)):
                continue
            spots = (one for one in pair.new.spots(known) if one.is_shown and one.is_whole)
            if any(not self.is_beside_the_point(one) for one in spots):
                may_have_changed = value is not None and known.form in ("number", "date")
                if not may_have_changed or self.was_there(pair, value):
                    found.append(pair)
        return found

    def reads_another_thing(self, pair: Pair, now: Score) -> bool:
        spots = pair.new.spots(Known.of(now.values[pair], self.type))
        is_aside = bool(spots) and all(map(self.is_beside_the_point, spots))
        return is_aside or self.was_there(pair, now.values[pair])

    def has_only_changed(self, now: Score) -> bool:
        """Whether the rule gives numbers like the old ones, which the old pages did not have."""
        near = [pair for pair in now.changed if is_near(now.values[pair], self.old[pair])]
        own = [pair for pair in near if not self.reads_another_thing(pair, now)]
        is_varied = len({now.values[pair] for pair in own}) > 1 or len(self.known) == 1
        return is_varied and len(own) + len(now.matched) >= MOSTLY * len(self.known)


def is_near(new: Any, old: Any) -> bool:
    are_numbers = type(new) in (int, float) and type(old) in (int, float)
    return are_numbers and 0.5 * old <= new <= 1.5 * old


def as_label(caption: str, scopes: Sequence[Scope]) -> str:
    """A caption is a label if most pages or rows have it. Otherwise it is one's title, say."""
    count = sum(scope.shows(caption) for scope in scopes) if caption else 0
    return caption if count > 1 and 2 * count > len(scopes) else ""


def _value(value: Any) -> Any:
    return None if is_empty(value) else value
