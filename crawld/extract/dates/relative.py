"""Dates that count from now: "3 hours ago", "вчера в 15:30". dateparser knows the phrases."""

import re
import threading
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

from crawld.extract.dates.times import any_clock
from crawld.extract.dates.words import Vocabulary, dateparser_language, spellings, words_in
from crawld.extract.dates.zones import ZONE
from crawld.extract.locales import languages_of, normalize, scripts_in

_LONGEST = 100
_UNITS = ("year", "month", "week", "day", "hour", "minute", "second")
_LABEL = re.compile(r"(?i)^(?:[^\d:]{1,40}: ?|(?:last )?(?:updated|posted|published|added) )")
_AGE = re.compile(r"\d+ ?(?:[smhdwy]|mo|mins?|hrs?)")  # as on social sites: "2h"
_JUST_NOW = ("방금", "방금 전", "только что", "たった今", "剛剛", "gerade eben", "à l'instant")
_EITHER_DAY = {"कल", "परसों"}  # Hindi has one word for yesterday and tomorrow

_in_dateparser = threading.Lock()  # it changes shared settings while it parses


def read_relative(
    text: str, locale: str | None, words: Vocabulary, now: datetime
) -> tuple[datetime, bool] | None:
    """The moment, and whether its time of day is known."""
    text = re.split(r" (?:[|·•]|by) ", _LABEL.sub("", text))[0]
    if len(text) > _LONGEST or _EITHER_DAY.intersection(words_in(text)):
        return None
    if text.lower() in _JUST_NOW:
        return now, True
    if _AGE.fullmatch(text):
        text += " ago"
    text = text.replace("ที่แล้ว", " ที่แล้ว")  # dateparser needs Thai's "ago" to stand apart
    if clock := any_clock(text, words):
        before = _without_joining_words(text[: clock.start], words)
        day = f"{before} {ZONE.sub('', text[clock.end :], count=1)}".strip(" ,.-–")
        if found := _first_reading(_phrases(day), locale, now):
            return clock.on(found[0].date(), locale), True
        # The "a 5 heures" of "il y a 5 heures" looks like a time. One with minutes is one.
        if ":" in text or clock.since_midnight.seconds % 3600:
            return None
    return _first_reading(_phrases(text) if re.search(r"\d", text) else [text], locale, now)


def _first_reading(
    phrases: Iterable[str], locale: str | None, now: datetime
) -> tuple[datetime, bool] | None:
    for phrase in phrases:
        for language in _languages_for(phrase, locale):
            if found := _parse(phrase, language, now):
                return found
    return None


def _without_joining_words(text: str, words: Vocabulary) -> str:
    """Leaves "yesterday" of "yesterday at", and "昨天" of "昨天下午"."""
    text = text.rstrip(" ,-–")
    for start in range(1, len(text)):
        tail = list(words.phrases(words_in(text[start:])))
        is_word_start = words_in(text[:start]) + words_in(text[start:]) == words_in(text)
        is_joining = all(one in words.between or one in words.periods for one in tail)
        if is_word_start and is_joining and text[start:] not in ("日", "일"):
            return text[:start].rstrip(" ,")
    return text


def _phrases(text: str) -> Iterator[str]:
    """The text, and then without the words, such as "Updated", that come before the date."""
    yield text
    for _ in range(2):
        label = re.match(r"[^\d\s]+ |[^\x00-\u2e7f]+(?=\d)", text)
        if not label:
            return
        text = text[label.end() :]
        yield text


def _languages_for(text: str, locale: str | None) -> Iterator[str]:
    """Those with a word of the text for "ago" or the like: each is slow to load and to try."""
    usual = [name for script in sorted(scripts_in(text)) for name in languages_of(script)]
    words = set(words_in(text))
    for name in [locale, "en"] if locale else usual:
        language = dateparser_language(name)
        if language and words & _telling_words(name):
            yield language


@lru_cache(maxsize=128)
def _telling_words(locale: str) -> frozenset[str]:
    data = spellings(locale)
    phrases = [*data.get("ago", []), *data.get("in", [])]
    for kind in ("relative-type", "relative-type-regex"):
        phrases += [
            re.sub(r"\(.*\)", " ", one) for some in data.get(kind, {}).values() for one in some
        ]
    units = {word for unit in _UNITS for one in data.get(unit, []) for word in words_in(one)}
    words = {word for phrase in phrases for word in words_in(normalize(phrase))}
    return frozenset(word for word in words if word not in units or len(word) == 1)


def _parse(text: str, language: str, now: datetime) -> tuple[datetime, bool] | None:
    # dateparser takes "3 days" for "3 days ago", unless it is told to prefer the future. So a
    # phrase that means the same either way has its own direction.
    past, future = (_ask(text, language, now, side) for side in ("past", "future"))
    if past is None or past.date_obj is None or future is None or past.date_obj != future.date_obj:
        return None
    return past.date_obj, past.period == "time"


def _ask(text: str, language: str, now: datetime, side: str) -> Any:
    from dateparser.date import DateDataParser

    settings: Any = {
        "PARSERS": ["relative-time"],
        "PREFER_DATES_FROM": side,
        "RELATIVE_BASE": now,
        "RETURN_TIME_AS_PERIOD": True,
        "TIMEZONE": "UTC",  # else it asks for the machine's, and fails on a TZ such as CST-8
    }
    try:
        with _in_dateparser:
            return DateDataParser(languages=[language], settings=settings).get_date_data(text)
    except (OverflowError, ValueError):  # as for "9999 years ago"
        return None
