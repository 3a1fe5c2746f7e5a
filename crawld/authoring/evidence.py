"""What a repair is judged by: things as they were and as they are, and what was found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from crawld.authoring.extraction import Rule
from crawld.authoring.search import Scope
from crawld.authoring.toml_text import Edit, KeyPath

SOURCE_KEYS = ("css", "xpath", "data", "article", "column", "json")
OF_THE_WHOLE_FIELD = ("required", "default", "keep", "compare")

T = TypeVar("T")


@dataclass(eq=False)
class Pair:
    """A page or a row as it was and as it is, with the values that it gave."""

    old: Scope
    new: Scope
    values: dict[str, Any] = field(default_factory=dict)


@dataclass
class Slot:
    """A place in the job file for a rule that reads one value: a field, a label or a link."""

    name: str
    label: str  # as messages name it
    path: KeyPath
    then: Any  # its rule in the run that kept the samples
    now: Any  # and in the job file
    # What the file holds at `path`, given this rule. A link's rule is part of a follow rule.
    written: Callable[[Any], Any] = lambda rule: rule


@dataclass
class Finding:
    """A rule that is broken or in doubt, with its repair if there is one."""

    label: str
    message: str
    edit: Edit | None = None
    is_broken: bool = True


def halves(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Those to learn from, and those to check on: other pages, or else other rows."""
    pages = list(dict.fromkeys(pair.new.index for pair in pairs))
    if len(pages) < 2:
        return list(pairs[::2]), list(pairs[1::2])
    learned = set(pages[::2])
    return (
        [pair for pair in pairs if pair.new.index in learned],
        [pair for pair in pairs if pair.new.index not in learned],
    )


def spread(members: Sequence[T], most: int) -> list[T]:
    return list(members[:: (len(members) - 1) // most + 1]) if members else []


def first_alternative(rule: Any) -> Rule:
    first: Rule = rule[0] if isinstance(rule, list) else rule
    return first


def without(rule: Rule, keys: Sequence[str]) -> Rule:
    return {key: value for key, value in rule.items() if key not in keys}


def for_reading(rule: Any) -> Any:
    """Without the keys that would hide whether the page has a value."""
    if isinstance(rule, list):
        return list(map(for_reading, rule))
    return without(rule, OF_THE_WHOLE_FIELD)


def source_of(rule: Any) -> Rule:
    """The keys that say where the value is, which give it as the page writes it."""
    first = first_alternative(rule)
    kept = (*SOURCE_KEYS, "from", *(("re",) if "json" in first else ()))
    source = {key: value for key, value in first.items() if key in kept}
    return source | {"then": source_of(first["then"])} if "then" in first else source
