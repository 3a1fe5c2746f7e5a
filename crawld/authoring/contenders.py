"""The places that give a field's old values, and whether each could be the field."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from crawld.authoring import evidence, names
from crawld.authoring.evidence import Pair
from crawld.authoring.known_field import KnownField, Score, as_label, is_near
from crawld.authoring.search import Candidate
from crawld.authoring.spots import caption_of
from crawld.authoring.steps import endings_of
from crawld.authoring.tree import fold
from crawld.authoring.values import Known, same
from crawld.extract.numbers import to_float

_PAIRS_LEARNED_FROM = 4
_SPOTS_TRIED = 8
# Prices change, so a rule need not give every old value. It must give this share of them.
ENOUGH, _ENOUGH_IF_COMMON, ENOUGH_FOR_A_RIVAL = 0.5, 0.8, 0.25
CLEAR_LEAD = 0.3  # in likeness


@dataclass
class Contender:
    """The best rule for one place on the page."""

    candidate: Candidate
    score: Score
    likeness: float  # to the place where the field was
    label: str  # what a reader sees before the value, on page after page
    has_its_label: bool  # that is the label which the field had


def contenders(field: KnownField) -> list[Contender]:
    hints = names.words(f"{field.slot.name} {field.old_name}")
    learned, found = set(field.learned), []
    tried: set[str] = set()
    present = [pair for pair in field.learned if field.spots(pair.new, pair)]
    for pair in evidence.spread(present, _PAIRS_LEARNED_FROM):
        accepts = partial(same, field.old[pair], type=field.type)
        endings = endings_of(field.steps, field.old[pair])
        spots = sorted(field.spots(pair.new, pair), key=field.is_beside_the_point)
        for spot in spots[:_SPOTS_TRIED]:
            rules = pair.new.candidates(spot, endings, accepts, hints, pair.values)
            if not rules or any(repr(one.rule) in tried for one in rules):
                continue  # the same place, on another page
            label = as_label(spot.caption, [one.new for one in present])
            if label and not (rules := _keeping_to(field, label, rules)):
                continue
            scored = [(one, field.score(one.reader.read)) for one in rules]

            def rank(one: tuple[Candidate, Score], label: str = label) -> tuple[float, ...]:
                matched = sum(pair in learned for pair in one[1].matched)
                is_by_label = bool(label) and label in fold(str(one[0].rule))
                return -matched, len(one[1].added), one[0].cost - is_by_label

            # The pages that are kept back for checking choose no rule, but can rule one out.
            scored.sort(key=rank)
            sound = (one for one in scored[:6] if field.is_sound(one[1]))
            best, score = next(sound, scored[0])
            tried.add(repr(best.rule))
            is_own = bool(label) and label == field.old_label
            found.append(Contender(best, score, field.likeness(spot) + is_own, label, is_own))
    return found


def _keeping_to(field: KnownField, label: str, rules: list[Candidate]) -> list[Candidate]:
    """Without those that read another line on some page, where one is missing above it."""

    def strays(one: Candidate) -> bool:
        own = caption_of(one.node) if one.node else ""
        found = (pair.new.first_match(one.rule) for pair in field.pairs)
        others = (caption_of(node) for node in found if node)
        return own == label and any(other not in ("", label) for other in others)

    return [one for one in rules if not strays(one)]


def _has_another_label(field: KnownField, one: Contender) -> bool:
    """Such as "Deposit", where the field had "Rent". Equal numbers do not outweigh that."""
    if not (one.label and field.old_label) or one.has_its_label:
        return False
    shorter, longer = sorted((one.label, field.old_label), key=len)
    if names.qualifiers(f"{one.label} {longer.replace(shorter, ' ')}") - field.qualifiers:
        return True
    is_related = shorter in longer
    is_named = names.words(one.label) & names.words(f"{field.slot.name} {field.old_label}")
    is_number = field.forms(field.known[0])[0].form in ("number", "date")
    return is_number and not (is_related or is_named or one.likeness >= 2 * CLEAR_LEAD)


def fits(field: KnownField, one: Contender, now: Score) -> bool:
    score, spot, total = one.score, one.candidate.spot, len(field.known)
    if field.is_beside_the_point(spot) or not field.is_sound(score):
        return False
    if one.has_its_label:
        return len(score.matched) >= ENOUGH_FOR_A_RIVAL * total and (
            not field.checked or any(pair in score.matched for pair in field.checked)
        )
    if _has_another_label(field, one):
        return False
    is_telling = field.is_distinctive or len({repr(field.old[p]) for p in score.matched}) >= 5
    least = ENOUGH if is_telling else _ENOUGH_IF_COMMON
    checked = sum(pair in score.matched for pair in field.checked)
    if len(score.matched) < least * total or len(score.matched) <= len(now.matched):
        return False
    if checked < 0.6 * least * len(field.checked):
        return False
    olds = {repr(field.old[pair]) for pair in field.known}
    if len(olds) > 1 and len({repr(score.values[pair]) for pair in field.known}) == 1:
        return False
    is_named = one.likeness >= CLEAR_LEAD
    is_marked = any(known.is_distinctive for known in field.forms(field.known[0]))
    if not (is_marked or field.is_distinctive or len(olds) >= 3 or is_named):
        return False
    if not is_named and _has_a_newer_neighbour(field, one):
        return False
    return not (_is_twin(field, one) or _was_another_value(field, one, now))


def _has_a_newer_neighbour(field: KnownField, one: Contender) -> bool:
    """After a sale on the whole site, the old prices may stand beside the new, unnamed."""

    def has_one(pair: Pair) -> bool:
        node, old = pair.new.first_match(one.candidate.rule), field.old[pair]
        if node is None:
            return False
        outer = node.wrappers()[-1]
        for other in outer.siblings[max(0, outer.index - 2) : outer.index + 3]:
            with suppress(ValueError):
                value = to_float(other.text) if other.size < 20 else old
                spots = pair.new.spots(known := Known.of(value))
                is_new = value != old and is_near(value, old) and not pair.old.spots(known)
                if is_new and not all(map(field.is_beside_the_point, spots)):
                    return True
        return False

    pairs = evidence.spread(one.score.matched, 6) if field.type in ("int", "float") else []
    return 2 * sum(map(has_one, pairs)) > len(pairs)


def _is_twin(field: KnownField, one: Contender) -> bool:
    """Whether the value stood in more places than it does now, and the field's has gone."""
    spot = one.candidate.spot
    is_text = field.is_distinctive and field.forms(field.known[0])[0].form != "number"
    old_words = names.lasting_words(field.old_name)
    if is_text or spot.is_schema or (old_words and old_words == names.lasting_words(spot.name)):
        return False
    pairs = evidence.spread(one.score.matched, 6)
    fewer = sum(field.places(pair.new, pair) < field.places(pair.old, pair) for pair in pairs)
    return spot.is_shown and 2 * fewer > len(pairs)


def _was_another_value(field: KnownField, one: Contender, now: Score) -> bool:
    """Whether the old pages had these values elsewhere, like a list price beside the price."""
    score, candidate = one.score, one.candidate
    if len(now.changed) > len(now.lost) and "nth-" not in candidate.rule.get("css", ""):
        # The field still has values, and this place held others: it is yesterday's, say.
        then = {pair: candidate.reader.read(pair.old.row, pair.values) for pair in field.known}
        others = [v for p, v in then.items() if v and not same(v, field.old[p], field.type)]
        if 2 * len(others) > len(then) and field.type in ("int", "float", "date"):
            return True
    were_there = sum(field.was_there(pair, score.values[pair]) for pair in score.changed)
    if one.likeness < CLEAR_LEAD and 2 * were_there > len(score.changed):
        return True
    for pair in score.changed[:2]:
        value = score.values[pair]
        accepts = partial(same, value, type=field.type)
        for spot in pair.old.spots(Known.of(value, field.type))[:_SPOTS_TRIED]:
            endings = endings_of(field.steps, value)
            for rival in pair.old.candidates(spot, endings, accepts, frozenset(), pair.values):
                agreeing = sum(
                    same(rival.reader.read(p.old.row, p.values), score.values[p], field.type)
                    for p in [*score.matched, *score.changed]
                )
                if agreeing > len(score.matched):
                    return True
    return False


def is_rival(field: KnownField, other: Contender, best: Contender, does_fit: bool) -> bool:
    one, two = best.candidate.spot, other.candidate.spot
    if field.is_beside_the_point(two) or best.likeness - other.likeness >= CLEAR_LEAD:
        return False
    if best.has_its_label and other.label not in ("", best.label):
        return False
    if not does_fit:  # more of its values may have changed, as the true ones would
        is_likelier = other.likeness - best.likeness >= CLEAR_LEAD
        is_close = len(other.score.matched) >= ENOUGH_FOR_A_RIVAL * len(field.known)
        return is_likelier and is_close and field.is_sound(other.score)
    pairs = zip(best.score.values.values(), other.score.values.values(), strict=True)
    if any(a is not None and b is not None and not same(a, b, field.type) for a, b in pairs):
        return True
    # They agree everywhere. That is one fact shown twice, unless nothing speaks for either.
    if one.is_schema or one.is_shown != two.is_shown or one.is_whole != two.is_whole:
        return False
    if one.node and two.node and (one.node.holds(two.node) or two.node.holds(one.node)):
        return False
    words = names.lasting_words(one.name)
    if best.likeness >= CLEAR_LEAD and words == names.lasting_words(two.name):
        return False
    pair = best.score.matched[0]
    form = field.forms(pair)[0].form
    if form != "number" and field.is_distinctive:
        is_shown_twice = field.places(pair.old, pair) >= field.places(pair.new, pair)
        return form == "text" and not is_shown_twice and best.likeness <= other.likeness
    return True
