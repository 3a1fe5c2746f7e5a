"""The words in dates: months, days of the week, times of day, and the small words between."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import Any

from crawld.extract.locales import (
    LETTER,
    UNSPACED,
    cldr,
    languages_of,
    normalize,
    scripts_in,
)

MONTHS = """january february march april may june july august september october november
    december""".split()  # noqa: SIM905
UNCLEAR = "unclear"  # a period of the day in some language, but too short to be sure of
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_WORD = re.compile(rf"(?!・)[{UNSPACED}]|(?:(?![{UNSPACED}]){LETTER})+")
_LONGEST_PHRASE = 14  # in words, of which Thai has one for each letter

# What pages write, beyond the words in CLDR's patterns.
_BETWEEN = """st nd rd th of the at on ad t er le à de del a las la às em alle ore ora um am den om
    kl klo o godz v ve u в о го г года году р року ч στις saat pukul lúc ngày năm
    日 号 號 일 祝 北京时间 เวลา เมื่อ ที่ พ.ศ. ค.ศ. को
    الساعة الساعه في سنة عام م"""
_AFTER_TIME = "uhr uur h hs hr hrs horas heures o'clock น นาฬิกา बजे ч час часа часов val hod 整"
_PERIODS = {
    "am": "am 凌晨 새벽 早晨 早 صباحا",
    "pm": "pm مساء عصرا",
    "afternoon": "noon 낮",
    "evening": "傍晚 晚 晚间 晚間",
    "night": "midnight 深夜 夜里",
}


def words_in(text: str) -> list[str]:
    """In lower case and without accents. In scripts with no spaces, each letter is a word."""
    if not text.isascii():
        bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
        text = unicodedata.normalize("NFC", bare).replace("ı", "i")
    return _WORD.findall(text.casefold())


def _key(phrase: str) -> str:
    return "".join(words_in(normalize(phrase)))


@dataclass
class Vocabulary:
    """The words of some languages, each spelt as the words of `words_in`, joined."""

    months: dict[str, set[int]] = field(default_factory=dict)
    periods: dict[str, str] = field(default_factory=dict)  # "am", "pm", "evening" and so on
    weekdays: set[str] = field(default_factory=set)
    between: set[str] = field(default_factory=set)
    after_time: set[str] = field(default_factory=set)

    def month(self, words: list[str]) -> int | None:
        """The month that the words name, with nothing else but words such as "of"."""
        for start in range(len(words)):
            for end in range(len(words), start, -1):
                name = "".join(words[start:end])
                around = words[:start], words[end:]
                if name in self.months and all(self._only_repeat(name, side) for side in around):
                    if len(self.months[name]) > 1:
                        raise ValueError(f"languages differ on the month {name!r}; give locale")
                    return min(self.months[name])
        return None

    def _only_repeat(self, month: str, words: list[str]) -> bool:
        """Arabic papers give a month both its names: "مارس/آذار"."""
        is_other_name = (
            "".join(words) != month and self.months.get("".join(words)) == self.months[month]
        )
        return is_other_name or self.are_fillers(words)

    def are_fillers(self, words: list[str]) -> bool:
        return all(one in self.between for one in self.phrases(words))

    def phrases(self, words: list[str]) -> Iterator[str]:
        """Joins the words into the longest known phrases. An unknown word comes alone."""
        kinds = (self.periods, self.weekdays, self.between, self.after_time)
        start = 0
        while start < len(words):
            for end in range(min(len(words), start + _LONGEST_PHRASE), start, -1):
                phrase = "".join(words[start:end])
                if end == start + 1 or any(phrase in kind for kind in kinds):
                    break
            yield phrase
            start = end


def vocabulary_for(text: str, locale: str | None) -> Vocabulary:
    return vocabulary(frozenset(scripts_in(text)), locale)


@lru_cache(maxsize=32)
def vocabulary(scripts: frozenset[str], locale: str | None) -> Vocabulary:
    """Where languages differ, the locale wins, and then English."""
    known = Vocabulary()
    # A locale chooses among the languages in Latin letters. Other scripts speak for themselves.
    scripts -= {"LATIN"} if locale else set()
    usual = [name for script in sorted(scripts) for name in languages_of(script)]
    first = ["en", locale] if locale else ["en"]
    for name in usual + first:
        own = _vocabulary_of(name)
        for word, months in own.months.items():
            known.months[word] = months if name in first else known.months.get(word, set()) | months
        for word, period in own.periods.items():
            is_sure = name in first or len(word) > 3 or not word.isascii()
            known.periods[word] = period if is_sure else UNCLEAR
        known.weekdays |= own.weekdays
        known.between |= own.between
    known.periods |= {_key(w): period for period, words in _PERIODS.items() for w in words.split()}
    known.between |= set(map(_key, _BETWEEN.split()))
    # Swedish for p.m. is "em", which in Portuguese is "in"; Hungarian has "de".
    for word in known.between:
        if known.periods.get(word) == UNCLEAR:
            del known.periods[word]
    known.after_time = set(map(_key, _AFTER_TIME.split()))
    return known


@lru_cache(maxsize=128)
def _vocabulary_of(locale: str) -> Vocabulary:
    data, extra, own = cldr(locale), spellings(locale), Vocabulary()
    names = list(_names(data.months))
    spelt = {_key(name) for _, name in names}
    for number, month in enumerate(MONTHS, start=1):
        names += [(number, name) for name in extra.get(month, []) if _key(name) not in spelt]
    if data.language == "he":  # "in" is joined to the month's name
        names += [(number, f"ב{name}") for number, name in names]
    for number, name in names:
        if not re.search(r"\d", normalize(name)):
            own.months.setdefault(_key(name), set()).add(number)
    own.weekdays = {_key(name) for _, name in _names(data.days)}
    own.weekdays |= {_key(name) for day in _WEEKDAYS for name in extra.get(day, [])}
    if data.language in ("zh", "ja", "ko"):  # "(月)" is a weekday
        own.weekdays |= set(data.days["format"]["narrow"].values())
    # "am" and "pm" come last, to win where a language has one word for "pm" and "afternoon".
    for period, name in sorted(_names(data.day_periods), key=lambda one: len(one[0]) == 2):
        kind = period.rstrip("12")
        own.periods[_key(name)] = {"noon": "afternoon", "midnight": "night"}.get(kind, kind)
    patterns = [*data.date_formats.values(), *data.datetime_formats.values()]
    literals = [re.sub("'([^']*)'|[A-Za-z]", r"\1", str(pattern)) for pattern in patterns]
    for phrase in literals + extra.get("skip", []):
        own.between.update(words_in(normalize(phrase)) if " " in phrase else [_key(phrase)])
    # dateparser also skips these, but they join two things, or mark a Hijri year.
    own.between -= {"", "ه", "and", "und", "et", "y", "e", "i", "by", "from"}
    return own


def _names(contexts: Any) -> Iterable[tuple[Any, str]]:
    for widths in contexts.values():
        for width in ("wide", "abbreviated"):
            yield from widths.get(width, {}).items()


def spellings(locale: str) -> dict[str, Any]:
    """dateparser's data for a language, which adds informal words, such as "Sept", to CLDR's."""
    name = dateparser_language(locale)
    if name is None:
        return {}
    info: dict[str, Any] = import_module(f"dateparser.data.date_translation_data.{name}").info
    return info


@lru_cache(maxsize=128)
def dateparser_language(locale: str) -> str | None:
    from dateparser.data.languages_info import language_order

    data = cldr(locale)
    language = {"no": "nb"}.get(data.language, data.language)
    names = (f"{language}-{data.script}", language)
    return next((name for name in names if name in language_order), None)
