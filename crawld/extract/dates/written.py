"""Dates as people write them. A reader gives the moment, and whether its time is known."""

import re
from datetime import datetime, time

from crawld.extract.dates.days import (
    BUDDHIST_OFFSET,
    BUDDHIST_YEARS,
    HIJRI_YEARS,
    NOT_A_DATE,
    find_days,
    is_thai,
    with_plain_years,
)
from crawld.extract.dates.relative import read_relative
from crawld.extract.dates.times import clock_after, clock_before
from crawld.extract.dates.words import MONTHS, vocabulary_for, words_in
from crawld.extract.locales import LETTER, THAI, cldr, normalize

# As C, Java and Twitter write it: "Tue Feb 10 18:05:42 +0800 2026".
_YEAR_AFTER_TIME = re.compile(
    r"([A-Za-z]{3} \d\d?) (\d\d?:\d\d(?::\d\d)?(?: [AP]M)?(?: [-+:\w]{1,9})?) (\d{4})(?!\d)"
)
_NOON = re.compile(r"(?i)\b(?:12(?::00)? ?|(?<=at ))noon\b")
_SHORT_PERIOD = re.compile(r"(?<=\d:\d\d)([ap])\b(?!\.m)")
_DIRECTIVE = re.compile("%(.)")


def read_written(written: str, locale: str | None, now: datetime) -> tuple[datetime, bool]:
    text = _YEAR_AFTER_TIME.sub(r"\1 \3 \2", with_plain_years(normalize(written)))
    text = _SHORT_PERIOD.sub(r"\1m", _NOON.sub("12:00 pm", text))
    days = find_days(text, locale)
    if len(days) > 1:
        raise ValueError("it holds several dates; choose one with re")
    words = vocabulary_for(text, locale)
    if not days:
        if relative := read_relative(text, locale, words, now):
            return relative
        hint = "" if locale else ", or is in a language that needs locale"
        raise ValueError(f"{NOT_A_DATE} with a day, month and year{hint}")
    [day] = days
    _refuse_other_calendars(day.date.year, written, locale)
    clock = clock_after(text, day.end, words) or clock_before(text, day.start, words)
    if clock:
        return clock.on(day.date, locale), True
    return datetime.combine(day.date, time()), False


def read_in_format(written: str, format: str, locale: str | None) -> tuple[datetime, bool]:
    directives = set(_DIRECTIVE.findall(format))
    if not directives & set("YyGcx"):
        raise ValueError(f"the format {format!r} has no year")
    text, pattern = normalize(written), normalize(format)
    if is_thai(locale) or re.search(f"[{THAI}]", text):
        text = re.sub(r"(?<!\d)\d{4}(?!\d)", _gregorian_year, text)
    if locale and directives & set("aAbBp"):
        text = _in_english(text, pattern, locale)
        pattern = pattern.replace("%A", "%a").replace("%b", "%B")
    try:
        moment = datetime.strptime(text, pattern)
    except ValueError:
        raise ValueError(f"it does not fit the format {format!r}") from None
    _refuse_other_calendars(moment.year, written, locale)
    return moment, bool(directives & set("HIMSTXcR"))


def _refuse_other_calendars(year: int, written: str, locale: str | None) -> None:
    language = cldr(locale).language if locale else None
    if year in BUDDHIST_YEARS:
        raise ValueError('its year looks Buddhist; give locale = "th"')
    is_arabic = language in ("ar", "fa", "ps", "ur") or re.search("[\u0600-\u06ff]", written)
    is_nepali = language == "ne" or re.search("[\u0900-\u097f]", written)
    if (is_arabic and year in HIJRI_YEARS) or (is_nepali and year > 2060):
        raise ValueError("it is in a calendar that is not read")


def _gregorian_year(digits: re.Match[str]) -> str:
    year = int(digits[0])
    return str(year - BUDDHIST_OFFSET) if year in BUDDHIST_YEARS else digits[0]


def _in_english(text: str, format: str, locale: str) -> str:
    """The text with English where the format has a name, as strptime knows no other language."""
    pieces = _DIRECTIVE.split(format)
    directives = pieces[1::2]
    name = rf"({LETTER}(?:{LETTER}|[-. '])*?)"
    pattern = re.escape(pieces[0]) + "".join(
        (name if directive in "aAbBp" else r"([-+:\dZ]{1,9}|UTC|GMT)") + re.escape(literal)
        for directive, literal in zip(directives, pieces[2::2], strict=True)
    )
    found = re.fullmatch(pattern, text, re.IGNORECASE)
    if not found:
        return text
    words = vocabulary_for(text, locale)
    for group, directive in reversed(list(enumerate(directives, start=1))):
        written = words_in(found[group])
        english = found[group]
        if directive in "bB" and (month := words.month(written)):
            english = MONTHS[month - 1]
        elif directive in "aA" and "".join(written) in words.weekdays:
            english = "Mon"  # strptime takes the day from the date, and not from this
        elif directive == "p":
            english = words.periods.get("".join(written), english)
        text = text[: found.start(group)] + english + text[found.end(group) :]
    return text
