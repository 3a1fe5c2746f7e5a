"""Decides whether a field is broken, and which rule, if any, gives its known values again."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from crawld.authoring import evidence, names
from crawld.authoring.evidence import Finding, Pair, Slot, without
from crawld.authoring.extraction import Extraction, Rule
from crawld.authoring.search import Candidate, Scope
from crawld.authoring.spots import Spot, caption_of
from crawld.authoring.toml_text import Edit, short
from crawld.authoring.tree import fold
from crawld.authoring.values import Known, is_empty, same
from crawld.extract.numbers import to_float

_PAIRS_LEARNED_FROM = 4
_SPOTS_TRIED = 8
# Prices change, so a rule need not give every old value. It must give this share of them.
_ENOUGH, _ENOUGH_IF_COMMON, _ENOUGH_FOR_A_RIVAL = 0.5, 0.8, 0.25
_MOSTLY_LOST = 0.7
_CLEAR_LEAD = 0.3  # in likeness
_READ_AS_TEXT = {"html": None, "markdown": None, "text": None, "file": "url"}


@dataclass
class _Score:
    """What a rule gives now, against the known values."""

    values: dict[Pair, Any]
    matched: list[Pair]
    changed: list[Pair]
    lost: list[Pair]
    added: list[Pair]  # where the field had no value


@dataclass
class _Contender:
    """The best rule for one place on the page."""

    candidate: Candidate
    score: _Score
    likeness: float  # to the place where the field was
    label: str  # what a reader sees before the value, on page after page


class FieldRepair:
    """One field, on the pages or rows whose old values are known."""

    def __init__(
        self, slot: Slot, pairs: Sequence[Pair], extraction: Extraction, noun: str
    ) -> None:
        self._slot, self._pairs, self._extraction, self._noun = slot, pairs, extraction, noun
        self._steps = _steps_of(slot.now)
        self._type = self._steps.get("type")
        old = extraction.field(as_compared(slot.then))
        self._old = {pair: _value(old.read(pair.old.row, pair.values)) for pair in pairs if old}
        self._known = [pair for pair in pairs if self._old.get(pair) is not None]
        self._learned, self._checked = evidence.halves(self._known)
        self._raw = extraction.field(evidence.source_of(slot.then))

    def finding(self) -> Finding | None:
        """None if the field works as it did."""
        slot, reader = self._slot, self._extraction.field(as_compared(self._slot.now))
        if not self._known:
            return None
        now = self._score(reader.read if reader else lambda *_: None)
        total, misread = len(self._known), self._misread(now)
        if slot.now != slot.then and len(now.lost) < total / 2:
            return None  # it has been edited on purpose
        label_now = self._label_read_by(self._slot.now)
        has_strayed = bool(self._old_label and label_now and label_now != self._old_label)
        is_fine = not misread and len(now.matched) >= _ENOUGH * total
        if is_fine and not has_strayed:
            return None
        if not (is_fine or has_strayed) and self._has_only_changed(now):
            return self._changes_often(now)
        found = self._contenders()
        fitting = [one for one in found if self._fits(one, now)]
        if is_fine or (label_now and label_now == self._old_label):
            # It has a value under its own label, or its old values under another. So only a
            # place with the field's label, and other values, can be a better one.
            fitting = [one for one in fitting if self._has_its_label(one)]
            fitting = [one for one in fitting if has_strayed or one.score.values != now.values]
        if fitting:
            return self._choose(fitting, found, now)
        if is_fine:
            message = f"gives its old values, but from under {label_now!r}, not {self._old_label!r}"
            return Finding(slot.label, message, is_broken=False)
        return self._no_repair(found, now, misread, has_strayed)

    # What was known

    def _forms(self, pair: Pair) -> list[Known]:
        """The old value, and the text from which steps such as `re` had made it."""
        found = [Known.of(self._old[pair], _READ_AS_TEXT.get(self._type or "", self._type))]
        has_steps = self._steps.keys() - {"type", "many"} or self._type == "bool"
        if has_steps and self._raw and not is_empty(raw := self._raw.read(pair.old.row)):
            found.append(Known.of(raw))
        return list(dict.fromkeys(found))

    def _spots(self, scope: Scope, pair: Pair) -> list[Spot]:
        return [spot for known in self._forms(pair) for spot in scope.spots(known)]

    @cached_property
    def _old_spot(self) -> Spot | None:
        pair, source = self._known[0], evidence.source_of(self._slot.then)
        spots = self._spots(pair.old, pair)
        if "json" in source:
            return next((one for one in spots if one.node is None), None)
        matches = (pair.old.first_match({"css": query}) for query in source.get("css", ()))
        if node := next(filter(None, matches), None):
            spots = [one for one in spots if one.node and node.holds(one.node)]
        return next((one for one in spots if one.is_shown), spots[0] if spots else None)

    @cached_property
    def _old_name(self) -> str:
        return self._old_spot.name if self._old_spot else ""

    @cached_property
    def _is_distinctive(self) -> bool:
        """Whether the values differ enough from page to page to mark their place by themselves."""
        olds = [self._old[pair] for pair in self._known]
        marked = sum(self._forms(pair)[0].is_distinctive for pair in self._known)
        return 2 * marked >= len(olds) and 2 * len(set(map(repr, olds))) > min(len(olds), 8)

    @cached_property
    def _old_label(self) -> str:
        caption = self._old_spot.caption if self._old_spot else ""
        return _as_label(caption, [pair.old for pair in self._known])

    @cached_property
    def _qualifiers(self) -> frozenset[str]:
        return names.qualifiers(f"{self._slot.name} {self._old_name} {self._old_label}")

    def _label_read_by(self, rule: Any) -> str:
        """The label of the place that a rule's selector finds now, if it has one throughout."""
        pairs, queries = evidence.spread(self._known, 6), evidence.source_of(rule).get("css", ())
        nodes = (pair.new.first_match({"css": query}) for pair in pairs for query in queries[:1])
        captions = Counter(caption_of(node) for node in nodes if node)
        caption, count = captions.most_common(1)[0] if captions else ("", 0)
        return caption if 2 * count > len(pairs) > 1 else ""

    def _has_its_label(self, one: _Contender) -> bool:
        return bool(one.label) and one.label == self._old_label

    def _has_another_label(self, one: _Contender) -> bool:
        """Such as "Deposit", where the field had "Rent". Equal numbers do not outweigh that."""
        if not (one.label and self._old_label) or self._has_its_label(one):
            return False
        shorter, longer = sorted((one.label, self._old_label), key=len)
        if names.qualifiers(f"{one.label} {longer.replace(shorter, ' ')}") - self._qualifiers:
            return True
        is_related = shorter in longer
        is_named = names.words(one.label) & names.words(f"{self._slot.name} {self._old_label}")
        is_number = self._forms(self._known[0])[0].form in ("number", "date")
        return is_number and not (is_related or is_named or one.likeness >= 2 * _CLEAR_LEAD)

    def _is_another_thing(self, spot: Spot) -> bool:
        """Such as a price that is struck out, or called the old one, where the field's was not."""
        if spot.is_struck and not (self._old_spot and self._old_spot.is_struck):
            return True
        if self._old_label and spot.caption == self._old_label:
            return False
        return bool(names.qualifiers(spot.name) - self._qualifiers)

    def _is_beside_the_point(self, spot: Spot) -> bool:
        was_aside = bool(self._old_spot and self._old_spot.is_aside)
        return self._is_another_thing(spot) or (spot.is_aside and not was_aside)

    # What a rule gives

    def _score(self, read: Callable[..., Any]) -> _Score:
        score = _Score({}, [], [], [], [])
        for pair in self._pairs:
            value = score.values[pair] = _value(read(pair.new.row, pair.values))
            if (old := self._old.get(pair)) is None:
                score.added += [pair] * (value is not None)
            elif value is None:
                score.lost.append(pair)
            else:
                (score.matched if same(value, old, self._type) else score.changed).append(pair)
        return score

    def _was_there(self, pair: Pair, value: Any) -> bool:
        known = Known.of(value, self._type)
        return known.is_distinctive and any(spot.is_whole for spot in pair.old.spots(known))

    def _misread(self, score: _Score) -> list[Pair]:
        """Where the old value is still in plain view, and the rule gives none or something else."""
        found = []
        for pair in [*score.lost, *score.changed]:
            known, value = self._forms(pair)[0], score.values[pair]
            if not known.is_distinctive or (value and isinstance(self._old[pair], list | dict)):
                continue
            spots = (one for one in pair.new.spots(known) if one.is_shown and one.is_whole)
            if any(not self._is_beside_the_point(one) for one in spots):
                may_have_changed = value is not None and known.form in ("number", "date")
                if not may_have_changed or self._was_there(pair, value):
                    found.append(pair)
        return found

    # The search

    def _contenders(self) -> list[_Contender]:
        hints = names.words(f"{self._slot.name} {self._old_name}")
        learned, found = set(self._learned), []
        tried: set[str] = set()
        present = [pair for pair in self._learned if self._spots(pair.new, pair)]
        for pair in evidence.spread(present, _PAIRS_LEARNED_FROM):
            accepts = partial(same, self._old[pair], type=self._type)
            endings = _endings(self._steps, self._old[pair])
            spots = sorted(self._spots(pair.new, pair), key=self._is_beside_the_point)
            for spot in spots[:_SPOTS_TRIED]:
                rules = pair.new.candidates(spot, endings, accepts, hints, pair.values)
                if not rules or any(repr(one.rule) in tried for one in rules):
                    continue  # the same place, on another page
                label = _as_label(spot.caption, [one.new for one in present])
                if label and not (rules := self._keeping_to(label, rules)):
                    continue
                scored = [(one, self._score(one.reader.read)) for one in rules]

                def rank(one: tuple[Candidate, _Score], label: str = label) -> tuple[float, ...]:
                    matched = sum(pair in learned for pair in one[1].matched)
                    is_by_label = bool(label) and label in fold(str(one[0].rule))
                    return -matched, len(one[1].added), one[0].cost - is_by_label

                # The pages that are kept back for checking choose no rule, but can rule one out.
                scored.sort(key=rank)
                sound = (one for one in scored[:6] if self._is_sound(one[1]))
                best, score = next(sound, scored[0])
                tried.add(repr(best.rule))
                likeness = self._likeness(spot) + (bool(label) and label == self._old_label)
                found.append(_Contender(best, score, likeness, label))
        return found

    def _keeping_to(self, label: str, rules: list[Candidate]) -> list[Candidate]:
        """Without those that read another line on some page, where one is missing above it."""

        def strays(one: Candidate) -> bool:
            own = caption_of(one.node) if one.node else ""
            found = (pair.new.first_match(one.rule) for pair in self._pairs)
            others = (caption_of(node) for node in found if node)
            return own == label and any(other not in ("", label) for other in others)

        return [one for one in rules if not strays(one)]

    def _is_sound(self, score: _Score) -> bool:
        """Whether it reads the one place throughout, and nothing else where that is missing."""
        if len(score.lost) > 0.2 * len(self._known) or self._misread(score):
            return False
        if any(self._was_there(pair, score.values[pair]) for pair in score.added):
            return False
        return len(score.added) <= max(1, (len(self._pairs) - len(self._known)) / 3)

    def _likeness(self, spot: Spot) -> float:
        said, old = names.lasting_words(spot.name), names.lasting_words(self._old_name)
        own = names.words(self._slot.name)
        likeness = sum(len(said & one) / len(said | one) for one in (old, own) if said & one)
        before = self._old_spot.node if self._old_spot else None
        is_same_tag = spot.node and before and spot.is_shown and spot.node.tag == before.tag
        return likeness + 0.5 * bool(said & own) + 0.1 * bool(is_same_tag)

    def _fits(self, one: _Contender, now: _Score) -> bool:
        score, spot, total = one.score, one.candidate.spot, len(self._known)
        if self._is_beside_the_point(spot) or not self._is_sound(score):
            return False
        if self._has_its_label(one):
            return len(score.matched) >= _ENOUGH_FOR_A_RIVAL * total and (
                not self._checked or any(pair in score.matched for pair in self._checked)
            )
        if self._has_another_label(one):
            return False
        is_telling = self._is_distinctive or len({repr(self._old[p]) for p in score.matched}) >= 5
        least = _ENOUGH if is_telling else _ENOUGH_IF_COMMON
        checked = sum(pair in score.matched for pair in self._checked)
        if len(score.matched) < least * total or len(score.matched) <= len(now.matched):
            return False
        if checked < 0.6 * least * len(self._checked):
            return False
        olds = {repr(self._old[pair]) for pair in self._known}
        if len(olds) > 1 and len({repr(score.values[pair]) for pair in self._known}) == 1:
            return False
        is_named = one.likeness >= _CLEAR_LEAD
        is_marked = any(known.is_distinctive for known in self._forms(self._known[0]))
        if not (is_marked or self._is_distinctive or len(olds) >= 3 or is_named):
            return False
        if not is_named and self._has_a_newer_neighbour(one):
            return False
        return not (self._is_twin(one) or self._was_another_value(one, now))

    def _has_a_newer_neighbour(self, one: _Contender) -> bool:
        """After a sale on the whole site, the old prices may stand beside the new, unnamed."""

        def has_one(pair: Pair) -> bool:
            node, old = pair.new.first_match(one.candidate.rule), self._old[pair]
            around = node and node.wrappers()[-1]
            for other in (
                around.siblings[max(0, around.index - 2) : around.index + 3] if around else ()
            ):
                with suppress(ValueError):
                    value = to_float(other.text) if other.size < 20 else old
                    spots = pair.new.spots(known := Known.of(value))
                    is_new = value != old and _is_near(value, old) and not pair.old.spots(known)
                    if is_new and not all(map(self._is_beside_the_point, spots)):
                        return True
            return False

        pairs = evidence.spread(one.score.matched, 6) if self._type in ("int", "float") else []
        return 2 * sum(map(has_one, pairs)) > len(pairs)

    def _has_only_changed(self, now: _Score) -> bool:
        """Whether the rule gives numbers like the old ones, which the old pages did not have."""
        near = [pair for pair in now.changed if _is_near(now.values[pair], self._old[pair])]
        own = [pair for pair in near if not self._reads_another_thing(pair, now)]
        is_varied = len({now.values[pair] for pair in own}) > 1 or len(self._known) == 1
        return is_varied and len(own) + len(now.matched) >= _MOSTLY_LOST * len(self._known)

    def _is_twin(self, one: _Contender) -> bool:
        """Whether the value stood in more places than it does now, and the field's has gone."""
        spot = one.candidate.spot
        is_text = self._is_distinctive and self._forms(self._known[0])[0].form != "number"
        old_words = names.lasting_words(self._old_name)
        if is_text or spot.is_schema or (old_words and old_words == names.lasting_words(spot.name)):
            return False
        pairs = evidence.spread(one.score.matched, 6)
        fewer = sum(self._places(pair.new, pair) < self._places(pair.old, pair) for pair in pairs)
        return spot.is_shown and 2 * fewer > len(pairs)

    def _places(self, scope: Scope, pair: Pair) -> int:
        return sum(spot.is_shown for spot in scope.spots(self._forms(pair)[0]))

    def _was_another_value(self, one: _Contender, now: _Score) -> bool:
        """Whether the old pages had these values elsewhere, like a list price beside the price."""
        score, candidate = one.score, one.candidate
        if len(now.changed) > len(now.lost) and "nth-" not in candidate.rule.get("css", ""):
            # The field still has values, and this place held others: it is yesterday's, say.
            then = {pair: candidate.reader.read(pair.old.row, pair.values) for pair in self._known}
            others = [v for p, v in then.items() if v and not same(v, self._old[p], self._type)]
            if 2 * len(others) > len(then) and self._type in ("int", "float", "date"):
                return True
        for pair in score.changed[:2]:
            value = score.values[pair]
            accepts = partial(same, value, type=self._type)
            for spot in pair.old.spots(Known.of(value, self._type))[:_SPOTS_TRIED]:
                endings = _endings(self._steps, value)
                for rival in pair.old.candidates(spot, endings, accepts, frozenset(), pair.values):
                    agreeing = sum(
                        same(rival.reader.read(p.old.row, p.values), score.values[p], self._type)
                        for p in [*score.matched, *score.changed]
                    )
                    if agreeing > len(score.matched):
                        return True
        return False

    # The verdict

    def _choose(self, fitting: list[_Contender], found: list[_Contender], now: _Score) -> Finding:
        def rank(one: _Contender) -> tuple[Any, ...]:
            spot = one.candidate.spot
            is_named = one.likeness >= _CLEAR_LEAD
            is_plain = spot.is_shown and "re" not in one.candidate.rule.keys() - self._steps.keys()
            return (
                not (spot.is_schema and is_named),
                not self._has_its_label(one),
                not is_plain,
                -one.likeness,
                one.candidate.cost,
            )

        best = min(fitting, key=rank)
        for other in found:
            if other is not best and self._is_rival(other, best, other in fitting):
                return Finding(
                    self._slot.label,
                    f"two places fit: {self._described(best)}, and {self._described(other)}. "
                    "Write the one that is meant into the job file",
                )
        slot, rule = self._slot, _as_written(best.candidate.rule, self._slot.now)
        edit = Edit(slot.path, slot.written(slot.now), slot.written(rule))
        return Finding(slot.label, self._evidence(best.score, now), edit)

    def _is_rival(self, other: _Contender, best: _Contender, fits: bool) -> bool:
        one, two = best.candidate.spot, other.candidate.spot
        if self._is_beside_the_point(two) or best.likeness - other.likeness >= _CLEAR_LEAD:
            return False
        if self._has_its_label(best) and other.label not in ("", best.label):
            return False
        if not fits:  # more of its values may have changed, as the true ones would
            is_likelier = other.likeness - best.likeness >= _CLEAR_LEAD
            is_near = len(other.score.matched) >= _ENOUGH_FOR_A_RIVAL * len(self._known)
            return is_likelier and is_near and self._is_sound(other.score)
        pairs = zip(best.score.values.values(), other.score.values.values(), strict=True)
        if any(a is not None and b is not None and not same(a, b, self._type) for a, b in pairs):
            return True
        # They agree everywhere. That is one fact shown twice, unless nothing speaks for either.
        if one.is_schema or one.is_shown != two.is_shown or one.is_whole != two.is_whole:
            return False
        if one.node and two.node and (one.node.holds(two.node) or two.node.holds(one.node)):
            return False
        words = names.lasting_words(one.name)
        if best.likeness >= _CLEAR_LEAD and words == names.lasting_words(two.name):
            return False
        pair = best.score.matched[0]
        form = self._forms(pair)[0].form
        if form != "number" and self._is_distinctive:
            is_shown_twice = self._places(pair.old, pair) >= self._places(pair.new, pair)
            return form == "text" and not is_shown_twice and best.likeness <= other.likeness
        return True

    def _described(self, one: _Contender) -> str:
        return f"{short(one.candidate.rule)} matches {self._share(len(one.score.matched))}"

    def _share(self, count: int) -> str:
        total = len(self._known)
        return f"{count} of {total} {self._noun}{'s' * (total != 1)}"

    def _evidence(self, score: _Score, now: _Score) -> str:
        checked = sum(pair in score.matched for pair in self._checked)
        text = f"matches {self._share(len(score.matched))}"
        if self._checked:
            text += f", and {checked} of the {len(self._checked)} that it did not learn from"
        else:
            text += "; there was no other to check it on"
        return f"{text}. The old rule matches {len(now.matched)}{self._changes(score)}"

    def _changes(self, score: _Score) -> str:
        return "".join(
            f"\n{self._old[pair]!r:.60} is now {score.values[pair]!r:.60}"
            f" on {pair.new.index.response.url}"
            for pair in score.changed[:2]
        )

    def _no_repair(
        self, found: list[_Contender], now: _Score, misread: list[Pair], has_strayed: bool
    ) -> Finding | None:
        label, total = self._slot.label, len(self._known)
        is_number = self._forms(self._known[0])[0].form in ("number", "date")
        astray = [pair for pair in now.changed if self._reads_another_thing(pair, now)]
        is_lost = len(now.lost) >= _MOSTLY_LOST * total
        is_wrong = len(now.changed) >= _MOSTLY_LOST * total and (
            has_strayed
            or 2 * len(astray) > len(now.changed)
            or (self._is_distinctive and not is_number)
        )
        if not (is_lost or is_wrong or 4 * len(misread) >= total):
            return self._changes_often(now)
        gives = "has no value" if is_lost else "has another value"
        count = len(now.lost) if is_lost else len(now.lost) + len(now.changed)
        nearest = max(found, key=lambda one: len(one.score.matched), default=None)
        if nearest is None or len(nearest.score.matched) < _ENOUGH_FOR_A_RIVAL * total:
            cause = "It has left the page, or changed everywhere: no place gives its old values"
        else:
            cause = (
                f"It may have left the page: {self._described(nearest)}, but could well be "
                "something else"
            )
        return Finding(label, f"{gives} on {self._share(count)}. {cause}")

    def _changes_often(self, now: _Score) -> Finding | None:
        if len(now.matched) >= _ENOUGH * len(self._known):
            return None
        message = f"has its old value on only {self._share(len(now.matched))}. It may just change"
        return Finding(self._slot.label, f"{message} often{self._changes(now)}", is_broken=False)

    def _reads_another_thing(self, pair: Pair, now: _Score) -> bool:
        spots = pair.new.spots(Known.of(now.values[pair], self._type))
        is_aside = bool(spots) and all(map(self._is_beside_the_point, spots))
        return is_aside or self._was_there(pair, now.values[pair])


def _is_near(new: Any, old: Any) -> bool:
    are_numbers = type(new) in (int, float) and type(old) in (int, float)
    return are_numbers and 0.5 * old <= new <= 1.5 * old


def _as_label(caption: str, scopes: Sequence[Scope]) -> str:
    """A caption is a label if most pages or rows have it. Otherwise it is one's title, say."""
    count = sum(scope.shows(caption) for scope in scopes) if caption else 0
    return caption if count > 1 and 2 * count > len(scopes) else ""


def _value(value: Any) -> Any:
    return None if is_empty(value) else value


def as_compared(rule: Any) -> Any:
    """A redesign changes an element's markup, so `html` and its kin are compared as text."""
    if isinstance(rule, list):
        return list(map(as_compared, rule))
    rule = evidence.for_reading(rule)
    if "then" in rule:
        return rule | {"then": as_compared(rule["then"])}
    if rule.get("type") == "bool" and "boolean(" in str(rule.get("xpath")) and "expr" not in rule:
        return rule | {"expr": "value or null"}  # false says only that nothing was found
    if rule.get("type") not in _READ_AS_TEXT:
        return rule
    type = _READ_AS_TEXT[rule["type"]]
    return rule | {"type": type} if type else without(rule, ["type"])


def _steps_of(rule: Any) -> Rule:
    first = evidence.first_alternative(rule)
    steps = without(first, [*evidence.SOURCE_KEYS, *evidence.OF_THE_WHOLE_FIELD, "from", "then"])
    return steps | _steps_of(first["then"]) if "then" in first else steps


def _endings(steps: Rule, value: Any) -> list[Rule]:
    """The field's own steps, and then fewer: the new place may have the value ready made."""
    own = as_compared(steps)
    endings = [own, without(own, ["re", "replace"]), without(own, ["format"])]
    endings.append({key: own[key] for key in ("type", "timezone", "many", "join") if key in own})
    if "type" not in own or ("expr" in own and type(value) is float):  # JSON to text, or back
        member = value[0] if isinstance(value, list) else value
        kinds = {bool: "bool", int: "int", float: "float", str: "str"}
        many = {"many": True} if isinstance(value, list) else {}
        endings.append(endings[-1] | many | {"type": kinds.get(type(member), "str")})
    return list({repr(one): one for one in endings}.values())


def _as_written(found: Rule, now: Any) -> Any:
    """A rule that was found, with the keys of the field that the search had left out."""
    if (type := _steps_of(now).get("type")) in _READ_AS_TEXT:
        inner = found.get("then")
        found = found | ({"then": inner | {"type": type}} if inner else {"type": type})
    if isinstance(now, list):
        return [found, *now]
    return found | {key: now[key] for key in evidence.OF_THE_WHOLE_FIELD if key in now}
