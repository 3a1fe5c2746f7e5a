"""Dates as pages write them, turned into ISO 8601."""

import contextlib
import re
import threading
import unicodedata
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

_LONGEST = 100
_LONGEST_LINE = 1000
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?|\d{8}")
_TIMESTAMP = re.compile(r"(\d{9,10}(?:\.\d+)?)|(\d{12,13})(?:\.0)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"(?<!\d)\d{4}\s?[./年-]\s?(\d\d?)\s?[./月-]")
# Only with the year first can a date be told from the numbers around it.
_IN_A_LINE = re.compile(
    r"""(?<![\d./-]) (?:19|20)\d\d \s?[./年-]\s? \d\d? \s?[./月-]\s? \d\d? (?!\d) 日?
    (?: [\sT]*+ (?:(?:星期|周).|\(.\))? \s*+ (?:[上下]午|午[前後])? \s*+
        \d\d? (?: :\d\d(?::\d\d(?:\.\d+)?)? | [时時]\d\d?分 )
        (?:\s?[AaPp][Mm]\b)? (?:\s?(?:Z\b|(?:UTC|GMT)\b))?
        (?: \s?\+\d\d:?\d\d\b | \s?-\d{4}\b | (?<=:\d\d:\d\d)-\d\d:\d\d(?![:\d]) )?
    )?""",
    re.VERBOSE,
)
_LABEL = re.compile(r"^[^\d:]{1,40}:\s*")
_TIME_DIRECTIVE = re.compile(r"%[HIMSTXcR]")
# Trying all 200 that dateparser knows would hold the process for seconds at the first non-date.
_USUAL_LANGUAGES = ["en", "zh", "ja", "ko", "ru", "es", "fr", "de", "pt", "it", "ar"]
_WHOLE_DATE = ["day", "month", "year"]

_in_dateparser = threading.Lock()  # it changes shared settings while it parses


@lru_cache(maxsize=64)
def load_languages(locale: str | None) -> None:
    """Spends the third of a second that the first dates would take. It is meant for a thread."""
    for language in [locale] if locale else _USUAL_LANGUAGES:
        with contextlib.suppress(ValueError):
            _parse("no date 1", language, None, REQUIRE_PARTS=_WHOLE_DATE)


def to_date(value: object, format: str | None = None, locale: str | None = None) -> str:
    """Such as "2026-01-05"; with a time, "2026-01-05T09:30:00", and any offset."""
    text = str(value).strip()
    if len(text) > (_LONGEST if format else _LONGEST_LINE):
        raise ValueError("it is too long for a date")
    if format:
        return _in_format(text, format, locale)
    # Bylines put a label before the date, and a source or a count after it.
    line = _LABEL.sub("", unicodedata.normalize("NFKC", text))
    dates = _IN_A_LINE.findall(line)
    if len(dates) > 1:
        raise ValueError("it holds several dates; choose one with re")
    try:
        return _read(line, locale)
    except ValueError:
        if not dates or dates == [line]:
            raise
        return _read(dates[0], locale)


def _read(text: str, locale: str | None) -> str:
    if len(text) > _LONGEST:
        raise ValueError("it is too long for a date")
    if _ISO.fullmatch(text):
        with contextlib.suppress(ValueError):
            return _iso(datetime.fromisoformat(text), has_time=len(text) > 10)
    if stamp := _TIMESTAMP.fullmatch(text):
        seconds = float(stamp[1]) if stamp[1] else int(stamp[2]) / 1000
        return _iso(datetime.fromtimestamp(seconds, UTC), has_time=True)
    if not locale and (parts := _DAY_AND_MONTH.search(text)):
        first, second = int(parts[1]), int(parts[3])
        if first != second and max(first, second) <= 12:
            raise ValueError("day and month could be either way round; give format or locale")
    year_first = _YEAR_FIRST.search(text)
    if year_first and int(year_first[1]) > 12:
        raise ValueError("it is not a date")  # dateparser would swap day and month
    order = {"DATE_ORDER": "YMD"} if year_first else {}
    found = _parse(text, locale, None, REQUIRE_PARTS=_WHOLE_DATE, **order)
    return _iso(found.date_obj, has_time=found.period == "time")


def _in_format(text: str, format: str, locale: str | None) -> str:
    try:
        moment = datetime.strptime(text, format)
    except ValueError:
        if not locale:
            raise ValueError(f"it does not fit the format {format!r}") from None
        moment = _parse(text, locale, [format], PARSERS=["custom-formats"]).date_obj
    return _iso(moment, has_time=bool(_TIME_DIRECTIVE.search(format)))


def _parse(text: str, locale: str | None, formats: list[str] | None, **settings: Any) -> Any:
    from dateparser.date import DateDataParser

    try:
        with _in_dateparser:
            found = DateDataParser(
                languages=None if locale else _USUAL_LANGUAGES,
                locales=[_known_locale(locale)] if locale else None,
                settings={"RETURN_TIME_AS_PERIOD": True, **settings},
            ).get_date_data(text, formats)
    except OverflowError:
        raise ValueError("it is not a date") from None
    if found.date_obj is None:
        raise ValueError("it is not a date")
    return found


def _known_locale(locale: str) -> str:
    """dateparser's name for a locale. It calls a language's main region by the language alone."""
    from dateparser.data.languages_info import language_locale_dict

    name = locale.replace("_", "-")
    language = name.partition("-")[0].lower()
    if language not in language_locale_dict:
        raise ValueError(f"{locale!r} is not a known locale; write one such as 'de' or 'en-GB'")
    return name if name in language_locale_dict[language] else language


def _iso(moment: datetime, *, has_time: bool) -> str:
    return moment.isoformat(timespec="seconds") if has_time else moment.date().isoformat()
