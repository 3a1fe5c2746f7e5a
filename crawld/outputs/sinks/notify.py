"""Tells people of a run's items, in one message."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import orjson

from crawld.config import alert_url
from crawld.config.values import template_names
from crawld.extract.templates import as_text, fill
from crawld.outputs.sinks.base import Item, OutputError, RunItems, RunSink
from crawld.selector.expression import Expression
from crawld.store.records import ADDED_FIELDS

MAX_LINES = 50  # for each kind of change
_LONGEST_VALUE = 200
_LONGEST_URL = 2000
_FIELDS_IN_A_LINE = 10
_CHANGES = ("changed", "new", "gone", "")  # in the order of the message
_NO_VALUE = "-"
# Line breaks, terminal escapes, and the marks that reverse the direction of text.
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# Where chat services would see a mention or a disguised link: @everyone, <!here>, [text](url).
_MARKUP = re.compile(r"(?<![\w/])@(?=\w)|<(?=[@!#]|at\b|https?:)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


class Notice(RunSink):
    """One Apprise URL. Each has its own cursor, so one that is down holds up no other."""

    closing_seconds = 30.0
    wants_history = False

    def write_run(self, items: RunItems) -> None:
        counts: Counter[str] = Counter()
        lines: dict[str, list[str]] = defaultdict(list)
        untested, cause = 0, ""
        for item in (orjson.loads(one) for some in items.lines for one in some.splitlines()):
            try:
                if self._where and not self._where.evaluate(item):
                    continue
            except ValueError as error:
                untested, cause = untested + 1, cause or str(error)
                continue
            change = item.get("_change") if item.get("_change") in _CHANGES else ""
            counts[str(change)] += 1
            if len(listed := lines[str(change)]) < MAX_LINES:
                listed.append(self._line(item))
        if not counts and not untested:
            return
        parts = list(self._sections(counts, lines, items.run.number))
        if untested:
            parts.append(f"`where` failed on {_items(untested)}: {_shown(cause)}")
        if not items.run.has_passed:
            parts.insert(0, f"Run {items.run.number} did not pass, so these may be wrong.")
        (url,) = self.output.urls
        if refusal := alert_url.send(url, self._title(counts), "\n\n".join(parts), "info"):
            raise OutputError(f"the notice of run {items.run.number} was not sent: {refusal}")

    @cached_property
    def _where(self) -> Expression | None:
        return Expression(self.output.where) if self.output.where else None

    def _title(self, counts: Counter[str]) -> str:
        changes = [f"{counts[change]:,} {change}" for change in _CHANGES[:-1] if counts[change]]
        return f"{self.job.name}: {', '.join(changes) or _items(counts.total())}"

    def _sections(
        self, counts: Counter[str], lines: dict[str, list[str]], run: int
    ) -> Iterator[str]:
        for change in filter(counts.get, _CHANGES):
            section = [f"{change.title()}:", *lines[change]] if change else lines[change]
            if more := counts[change] - len(lines[change]):
                section = [
                    *section,
                    f"and {more:,} more: crawld export {self.job.name} --run {run}",
                ]
            yield "\n".join(section)

    def _line(self, item: Item) -> str:
        old = previous if isinstance(previous := item.get("_previous"), dict) else {}
        if template := self.output.template:
            names = template_names(template)
            line = fill(template, None, {name: _shown(_look_up(item, name)) for name in names})
            if any(name.startswith("_previous") for name in names):
                return line
            were = [f"{_shown(name)} was {_shown(value)}" for name, value in old.items()]
            return f"{line} ({', '.join(were[:_FIELDS_IN_A_LINE])})" if were else line
        own = [name for name in item if name not in ADDED_FIELDS and item[name] is not None]
        fields = [
            f"{_shown(name)}: {_shown(item.get(name))}"
            + (f" (was {_shown(old[name])})" if name in old else "")
            for name in dict.fromkeys([*own[:_FIELDS_IN_A_LINE], *[*old][:_FIELDS_IN_A_LINE]])
        ]
        return " ".join([", ".join(fields), _shown(item.get("_url") or "")]).strip()


def _look_up(item: Item, name: str) -> Any:
    """A name with dots leads into an object, as `_previous.price` does."""
    if name in item:
        return item[name]
    value: Any = item
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _shown(value: Any) -> str:
    """A scraped value as plain text of one line."""
    if value is None:
        return _NO_VALUE
    text = as_text(value)
    limit = _LONGEST_URL if text.startswith(("http://", "https://")) else _LONGEST_VALUE
    text = _CONTROLS.sub(" ", text[:limit] + "…" * (len(text) > limit)).strip()
    return _MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _items(count: int) -> str:
    return f"{count:,} item{'s' * (count != 1)}"
