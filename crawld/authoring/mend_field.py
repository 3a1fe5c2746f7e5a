"""Decides whether a field is broken, and which rule, if any, gives its known values again."""

from typing import Any

from crawld.authoring.contenders import (
    CLEAR_LEAD,
    ENOUGH,
    ENOUGH_FOR_A_RIVAL,
    Contender,
    contenders,
    fits,
    is_rival,
)
from crawld.authoring.evidence import Finding, Pair
from crawld.authoring.known_field import MOSTLY, KnownField, Score
from crawld.authoring.steps import as_written
from crawld.authoring.toml_text import Edit, short


class FieldRepair:
    """The verdict on one field, with its evidence. `noun` is "page" or "row"."""

    def __init__(self, field: KnownField, noun: str) -> None:
        self._field, self._noun = field, noun

    def finding(self) -> Finding | None:
        """None if the field works as it did."""
        field = self._field
        slot, now = field.slot, field.now
        if not field.known:
            return None
        total, misread = len(field.known), field.misread(now)
        if slot.now != slot.then and len(now.lost) < total / 2:
            return None  # it has been edited on purpose
        label_now = field.label_read_by(field.slot.now)
        has_strayed = bool(field.old_label and label_now and label_now != field.old_label)
        is_fine = not misread and len(now.matched) >= ENOUGH * total
        if is_fine and not has_strayed:
            return None
        if not (is_fine or has_strayed) and field.has_only_changed(now):
            return self._changes_often(now)
        found = contenders(field)
        fitting = [one for one in found if fits(field, one, now)]
        if is_fine or (label_now and label_now == field.old_label):
            # It has a value under its own label, or its old values under another. So only a
            # place with the field's label, and other values, can be a better one.
            fitting = [one for one in fitting if one.has_its_label]
            fitting = [one for one in fitting if has_strayed or one.score.values != now.values]
        if fitting:
            return self._choose(fitting, found, now)
        if is_fine:
            message = f"gives its old values, but from under {label_now!r}, not {field.old_label!r}"
            return Finding(slot.label, message, is_broken=False)
        return self._no_repair(found, now, misread, has_strayed)

    def _choose(self, fitting: list[Contender], found: list[Contender], now: Score) -> Finding:
        def rank(one: Contender) -> tuple[Any, ...]:
            spot = one.candidate.spot
            is_named = one.likeness >= CLEAR_LEAD
            is_plain = (
                spot.is_shown and "re" not in one.candidate.rule.keys() - self._field.steps.keys()
            )
            return (
                not (spot.is_schema and is_named),
                not one.has_its_label,
                not is_plain,
                -one.likeness,
                one.candidate.cost,
            )

        best = min(fitting, key=rank)
        for other in found:
            if other is not best and is_rival(self._field, other, best, other in fitting):
                return Finding(
                    self._field.slot.label,
                    f"two places fit: {self._described(best)}, and {self._described(other)}. "
                    "Write the one that is meant into the job file",
                )
        slot, rule = self._field.slot, as_written(best.candidate.rule, self._field.slot.now)
        edit = Edit(slot.path, slot.written(slot.now), slot.written(rule))
        return Finding(slot.label, self._evidence(best.score, now), edit)

    def _described(self, one: Contender) -> str:
        return f"{short(one.candidate.rule)} matches {self._share(len(one.score.matched))}"

    def _share(self, count: int) -> str:
        total = len(self._field.known)
        return f"{count} of {total} {self._noun}{'s' * (total != 1)}"

    def _evidence(self, score: Score, now: Score) -> str:
        checked = sum(pair in score.matched for pair in self._field.checked)
        text = f"matches {self._share(len(score.matched))}"
        if self._field.checked:
            text += f", and {checked} of the {len(self._field.checked)} that it did not learn from"
        else:
            text += "; there was no other to check it on"
        return f"{text}. The old rule matches {len(now.matched)}{self._changes(score)}"

    def _changes(self, score: Score) -> str:
        return "".join(
            f"\n{self._field.old[pair]!r:.60} is now {score.values[pair]!r:.60}"
            f" on {pair.new.index.response.url}"
            for pair in score.changed[:2]
        )

    def _no_repair(
        self, found: list[Contender], now: Score, misread: list[Pair], has_strayed: bool
    ) -> Finding | None:
        field = self._field
        label, total = field.slot.label, len(field.known)
        is_number = field.forms(field.known[0])[0].form in ("number", "date")
        astray = [pair for pair in now.changed if field.reads_another_thing(pair, now)]
        is_lost = 2 * len(now.lost) > total
        is_wrong = len(now.changed) >= MOSTLY * total and (
            has_strayed
            or 2 * len(astray) > len(now.changed)
            or (field.is_distinctive and not is_number)
        )
        if not (is_lost or is_wrong or 4 * len(misread) >= total):
            return self._changes_often(now)
        gives = "has no value" if is_lost else "has another value"
        count = len(now.lost) if is_lost else len(now.lost) + len(now.changed)
        nearest = max(found, key=lambda one: len(one.score.matched), default=None)
        if nearest is None or len(nearest.score.matched) < ENOUGH_FOR_A_RIVAL * total:
            cause = "It has left the page, or changed everywhere: no place gives its old values"
        else:
            cause = (
                f"It may have left the page: {self._described(nearest)}, but could well be "
                "something else"
            )
        return Finding(label, f"{gives} on {self._share(count)}. {cause}")

    def _changes_often(self, now: Score) -> Finding | None:
        if len(now.matched) >= ENOUGH * len(self._field.known):
            return None
        message = f"has its old value on only {self._share(len(now.matched))}. It may just change"
        return Finding(
            self._field.slot.label, f"{message} often{self._changes(now)}", is_broken=False
        )
