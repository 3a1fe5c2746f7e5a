"""What a job file gives on its samples, against what the run that kept them gave."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import orjson

from crawld.authoring.extraction import Extraction, Outcome
from crawld.authoring.samples import KindSamples, Sample
from crawld.config import Job

Item = dict[str, Any]

ABSENT: Any = object()  # in place of the value of a field that the item does not have


@dataclass
class PageChanges:
    """How one sample is read now, where that differs."""

    url: str
    error: str | None = None
    values: list[tuple[str, Any, Any]] = field(default_factory=list)  # field, before, now
    lost_items: list[Item] = field(default_factory=list)
    new_items: list[Item] = field(default_factory=list)
    lost_links: list[str] = field(default_factory=list)
    new_links: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        lists = (self.values, self.lost_items, self.new_items, self.lost_links, self.new_links)
        return bool(self.error) or any(lists)


def compare_kind(job: Job, kind: str, kept: KindSamples) -> Iterator[PageChanges]:
    """One for each sample. It is false if nothing would change."""
    extraction = Extraction(job)
    for sample in kept.pages:
        before = _before(extraction, kind, kept, sample)
        now = Outcome([], [], f"the job no longer has the kind {kind!r}")
        if kind in job.pages:
            now = extraction.outcome(kind, job.pages[kind], sample.to_response(job))
        changes = PageChanges(sample.url, now.error if now.error != before.error else None)
        if not changes.error:
            items = job.secrets.mask_data(now.items) if sample.items is not None else now.items
            _compare_items(before.items, items, changes)
            links, old_links = set(now.links), set(before.links)
            changes.lost_links = [link for link in before.links if link not in links]
            changes.new_links = [link for link in now.links if link not in old_links]
        yield changes


def _before(extraction: Extraction, kind: str, kept: KindSamples, sample: Sample) -> Outcome:
    """Read again now, so that "3 hours ago" and a masked secret are the same on both sides."""
    response = sample.to_response(extraction.job)
    if sample.items is None:
        return extraction.outcome(kind, extraction.page_rule(kept.rules), response)
    rule = extraction.page_rule(
        kept.rules | {"fields": _without_calls(kept.rules.get("fields", {}))}
    )
    outcome = extraction.outcome(kind, rule, response)
    # Only a `call` is taken from the run: its Python may have been edited since.
    called = [name for name, one in kept.rules.get("fields", {}).items() if has_call(one)]
    if len(outcome.items) != len(sample.items):
        return Outcome(sample.items, outcome.links)
    for item, stored in zip(outcome.items, sample.items, strict=True):
        later = list(item)[min((list(item).index(n) for n in called if n in item), default=0) :]
        derived = [n for n in later if n in called or _is_derived(kept.rules["fields"].get(n))]
        item.update({name: stored.get(name) for name in derived})
    return outcome


def has_call(rule: Any) -> bool:
    return b'"call":' in orjson.dumps(rule)


def _is_derived(rule: Any) -> bool:
    return isinstance(rule, dict) and bool(rule.keys() & {"expr", "template"})


def _without_calls(rule: Any) -> Any:
    if isinstance(rule, list):
        return list(map(_without_calls, rule))
    if not isinstance(rule, Mapping):
        return rule
    is_step = isinstance(rule.get("call"), str)
    return {k: _without_calls(v) for k, v in rule.items() if not (k == "call" and is_step)}


def _compare_items(before: list[Item], now: list[Item], changes: PageChanges) -> None:
    pairs = list(zip(before, now, strict=False))
    if len(before) != len(now):
        # Rows have come or gone. The field that most still share tells which are the same.
        def column(items: list[Item], name: str) -> list[str]:
            return [repr(item.get(name)) for item in items]

        def shared(name: str) -> int:
            return len({*column(before, name)} & {*column(now, name)})

        name = max(before[0] if before else (), key=shared, default="")
        matcher = SequenceMatcher(None, column(before, name), column(now, name))
        pairs = []
        for action, start, end, new_start, new_end in matcher.get_opcodes():
            if action == "equal":
                pairs += zip(before[start:end], now[new_start:new_end], strict=True)
            else:
                changes.lost_items += before[start:end]
                changes.new_items += now[new_start:new_end]
    for old, new in pairs:
        for name in old | new:
            was, would_be = old.get(name, ABSENT), new.get(name, ABSENT)
            if was != would_be or type(was) is not type(would_be):
                changes.values.append((name, was, would_be))
