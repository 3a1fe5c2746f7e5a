"""Finds the days that a text names in full: year, month and day, in digits or in words."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache, partial

from crawld.extract.dates.words import Vocabulary, vocabulary_for, words_in
from crawld.extract.locales import LETTER, THAI, cldr, scripts_in, territory

NOT_A_DATE = "it is not a date"
BUDDHIST_YEARS = range(2400, 2700)
BUDDHIST_OFFSET = 543
HIJRI_YEARS = range(1300, 1500)  # the present, in the Persian calendar too

# The year before each era's first. Babel has the eras of the Gregorian calendar only.
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "大正": 1911, "明治": 1867}
_ERAS |= {"民國": 1911, "民国": 1911, "R": 2018, "H": 1988}
_ERA_YEAR = re.compile(
    r"(令和|平成|昭和|大正|明治|民國|民国|(?<![A-Za-z])[RH](?=\d\d?[./]\d\d?[./]\d)) ?(\d{1,3}|元)"
    r"(?:\(\d{4}\))?(?= ?[年./-])"
)
_OTHER_CALENDAR = re.compile(r"(?:[农農阴陰旧舊][历曆暦]|음력|[公紀纪西]元前|기원전)\W*$")
_OTHER_ERA = re.compile(r" ?(?:B\.?C\b|BCE\b|v\. ?Chr|av\. ?J|a\. ?C\.|до н|ዓ[./]ም)")
_HAN_DIGITS = str.maketrans("〇○零一二两三四五六七八九", "0001223456789")
_HAN_NUMBER = re.compile(r"(?<![期周週拜])[〇○零一二两三四五六七八九十]+(?=[年月日号號时時点點分])")

_START = r"(?<![\d])(?<!\d[:./])"
# A time may follow with no space, where the page has them in neighbouring elements.
_END = r"(?=\d\d:\d\d|(?!\d))"
_MARKED = re.compile(
    r"(?<!\d)(\d{2,4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?)(?: ?[日일号號]|(?![\d:时時点點]))"
)
_YEAR_FIRST = re.compile(rf"{_START}(\d{{3,4}}) ?([./-]) ?(\d\d?) ?\2 ?(\d\d?){_END}(?![./]\d)")
# With less usual marks between them, only the full count of digits tells a date.
_PADDED = re.compile(
    rf"{_START}((?:19|20)\d\d)(?! \d\d:)[-_ :]?([01]\d)[_ :/]?([0-3]\d)(?=$|[ T]\d\d?:)"
)
_YEAR_LAST = re.compile(
    rf"{_START}(\d\d?) ?([./-]) ?(\d\d?) ?\2 ?(\d{{4}}{_END}|\d\d?(?!\d|[:./-]\d))(?!\.\d)"
)
_SPACED = re.compile(r"^(\d\d)( )(\d\d) (\d{4})(?=$| \d\d?:)")
_DOTTED_TIME = re.compile(r"\d\d?\.\d\d\.\d\d")
_NUMBERED_MONTH = re.compile(
    r"(?i)(?<!\d)(\d\d?),? (?:(?:tháng|thg) ?(\d\d?)|(\d\d?) ?[月월]),? (?:năm )?(\d{4})(?!\d)"
)
_TWO_NUMBERS = re.compile(rf"{_START}(?=(\d{{1,4}})(\D{{1,40}})(\d{{4}}{_END}|\d\d?(?!\d)))")
_NAME_AFTER_DAY = re.compile(rf"\.? {LETTER}+")
_NAME_BEFORE_DAY = re.compile(rf"(?:{LETTER}+ )?({LETTER}+)[.,]?[ /-]?$")
_ISSUE = re.compile(r"(?i)(?:\b(?:issue|vol|volume|no|nr)\.?|#) ?$")  # "Issue 5, March 2026"
_SHORT_YEAR_ENDS = re.compile(r"$|,? ?(?:[-|] )?(?:\D{1,6} )?\d\d?[:.]\d\d| ?г\b")
_RANGE_START = re.compile(
    r"(?i)(?<![\d:.])(\d\d?)(?:\.|st|nd|rd|th|er)?( ?\D{3,12}?)??"
    r" ?(?:[-–—&~]|\b(?:to|and|bis|und|au|et|al|a|y|e|по|до|и)\b) ?$"
)
# All who write in these scripts put the day before the month.
_DAY_FIRST_SCRIPTS = {"CYRILLIC", "GREEK", "ARABIC", "HEBREW", "THAI", "DEVANAGARI", "BENGALI"}


@dataclass(frozen=True, slots=True)
class Day:
    """A day in a text, and where it stands."""

    date: date
    start: int
    end: int


def with_plain_years(text: str) -> str:
    """Writes "令和8年" and "二〇二六年" as "2026年"."""
    if "年" in text:
        text = _HAN_NUMBER.sub(lambda found: _han_number(found[0]), text)
        text = re.sub(r"(?<=\d年) ?\(\D{0,2}[\d元]{1,4}年\)", "", text)  # the year said twice
    return _ERA_YEAR.sub(lambda era: str(_ERAS[era[1]] + int(era[2].replace("元", "1"))), text)


def _han_number(written: str) -> str:
    tens, ten, units = written.translate(_HAN_DIGITS).partition("十")
    return f"{tens or 1}{units or 0}" if ten else tens


def find_days(text: str, locale: str | None) -> list[Day]:
    """Raises ValueError if there is none, but something like one."""
    finder = _Finder(text, locale)
    days: list[Day] = []
    causes = []
    for start, end, read in sorted(finder.candidates(), key=lambda one: one[0]):
        if days and start < days[-1].end:
            continue
        if days and start - days[-1].end < 7 and _DOTTED_TIME.fullmatch(text, start, end):
            continue
        try:
            days.append(Day(read(), start, end))
        except _Impossible as cause:  # such as a version number, or a Hijri date beside the other
            causes.append(cause)
    if causes and not days:
        raise causes[0]
    for day in days:
        if _OTHER_CALENDAR.search(text, 0, day.start) or _OTHER_ERA.match(text, day.end):
            raise ValueError("it is in a calendar or era that is not read")
    if days and finder.ends_range(days[0]):
        raise ValueError("it holds several dates; choose one with re")
    return days


class _Impossible(ValueError):
    """The numbers name no day in a calendar that is read."""


_Candidate = tuple[int, int, Callable[[], date]]


class _Finder:
    """The ways to write a day, tried on one text."""

    def __init__(self, text: str, locale: str | None) -> None:
        self._text = text
        self._locale = locale
        self._is_thai = bool(re.search(f"[{THAI}]", text)) or is_thai(locale)

    @property
    def _words(self) -> Vocabulary:
        return vocabulary_for(self._text, self._locale)

    def candidates(self) -> Iterator[_Candidate]:
        readers = (
            (_MARKED, self._marked),
            (_YEAR_FIRST, self._year_first),
            (_PADDED, self._padded),
            (_YEAR_LAST, self._year_last),
            (_SPACED, self._year_last),
            (_NUMBERED_MONTH, self._numbered_month),
        )
        for pattern, read in readers:
            for found in pattern.finditer(self._text):
                yield found.start(), found.end(), partial(read, found)
        if re.search(LETTER, self._text):
            for found in _TWO_NUMBERS.finditer(self._text):
                if named := self._named(found):
                    yield named

    def ends_range(self, day: Day) -> bool:
        """As in "14–16 March 2026" and "5 Jan to 9 Jan 2026"."""
        if re.search(r"\d\.\d\d?\. ?(?:[-–]|bis) ?$", self._text[: day.start]):
            return True
        found = _RANGE_START.search(self._text, max(0, day.start - 30), day.start)
        if not found or not 0 < int(found[1]) <= 31:
            return False
        return not found[2] or bool(self._words.month(words_in(found[2])))

    def _marked(self, found: re.Match[str]) -> date:
        year = int(found[1])
        if len(found[1]) < 4:
            year = self._year_of_locale(found[1], is_korean="년" in found[0])
        return self._day(year, int(found[2]), int(found[3]), in_words=True)

    def _year_of_locale(self, digits: str, *, is_korean: bool = False) -> int:
        """A short year counts from 1912 in Taiwan, and from an emperor's first in Japan."""
        country = territory(self._locale) if self._locale else "KR" if is_korean else None
        if country == "TW" and 70 <= int(digits) < 200:
            return int(digits) + _ERAS["民國"]
        if len(digits) == 2 and country not in (None, "TW", "JP"):
            return _with_century(int(digits))
        raise _Impossible("its year could count from several eras; give format or locale")

    def _year_first(self, found: re.Match[str]) -> date:
        year = int(found[1]) if len(found[1]) == 4 else self._year_of_locale(found[1])
        return self._day(year, int(found[3]), int(found[4]))

    def _padded(self, found: re.Match[str]) -> date:
        return self._day(int(found[1]), int(found[2]), int(found[3]))

    def _numbered_month(self, found: re.Match[str]) -> date:
        return self._day(int(found[4]), int(found[2] or found[3]), int(found[1]))

    def _year_last(self, found: re.Match[str]) -> date:
        first, second, third = map(int, found.group(1, 3, 4))
        readings = {"DMY": (third, second, first), "MDY": (third, first, second)}
        is_short = len(found[4]) < 4
        if len(found[4]) == 1:
            readings = {}
        if is_short and len(found[1]) == 2:
            readings["YMD"] = (first, second, third)
        days, cause = {}, _Impossible(NOT_A_DATE)
        for order, (year, month, day) in readings.items():
            try:
                days[order] = self._day(self._full_year(year) if is_short else year, month, day)
            except _Impossible as error:
                cause = error
        usual = self._usual_order()
        if usual in days:
            return days[usual]
        # Three short numbers are a date only in the expected order, or with slashes: not "2.13.10".
        if not days or (is_short and (usual or found[2] != "/")):
            raise _Impossible("it is not a date, or needs format or locale") if days else cause
        if len(set(days.values())) > 1:
            raise ValueError("day and month could be either way round; give format or locale")
        return next(iter(days.values()))

    def _usual_order(self) -> str | None:
        if self._locale:
            return _order_of(self._locale)
        if scripts_in(self._text) & _DAY_FIRST_SCRIPTS or re.search(r"\d Uhr\b", self._text):
            return "DMY"
        return "YMD" if scripts_in(self._text) & {"HANGUL"} else None

    def _full_year(self, year: int) -> int:
        if not self._is_thai:
            return _with_century(year)
        if not 43 <= year < 90:  # 2543 was the year 2000
            raise _Impossible("its year could be Buddhist or Gregorian; give format")
        return 2500 + year

    def _named(self, found: re.Match[str]) -> _Candidate | None:
        """Two numbers with a month's name between, before or after them."""
        first, gap, second = found.groups()
        text, start, end, words = self._text, found.start(), found.end(3), words_in(gap)
        if len(first) == 4:
            if len(second) > 2:
                return None
            month = self._words.month(words) if words and not text.startswith(":", end) else None
            name = _NAME_AFTER_DAY.match(text, end)
            if not month and name and words in (["gada"], ["ж"]):
                # Latvian and Kazakh go from the year to the day: "2026. gada 14. marts".
                month, end = self._words.month(words_in(name[0])), name.end()
            year, day = int(first), int(second)
        else:
            is_short = len(second) < 4
            if len(first) > 2 or len(second) == 1 or _ISSUE.search(text, 0, start):
                return None
            if is_short and not _SHORT_YEAR_ENDS.match(text, end):
                return None
            month = self._words.month(words) if words and not (is_short and "," in gap) else None
            if not month and len(gap) < 8 and not re.fullmatch("[-–.:]" * is_short, gap):
                month, start = self._month_before(start, words)
            year, day = int(second), int(first)
            if month and is_short:
                year = self._full_year(year)
        return (start, end, partial(self._day, year, month, day, in_words=True)) if month else None

    def _month_before(self, position: int, after_day: list[str]) -> tuple[int | None, int]:
        name = _NAME_BEFORE_DAY.search(self._text, max(0, position - 40), position)
        if not name or not self._words.are_fillers(after_day):
            return None, position
        if "".join(words_in(name[0])) in self._words.months:
            return self._words.month(words_in(name[0])), name.start()
        return self._words.month(words_in(name[1])), name.start(1)

    def _day(self, year: int, month: int, day: int, *, in_words: bool = False) -> date:
        if year in BUDDHIST_YEARS and self._is_thai:
            year -= BUDDHIST_OFFSET
        elif year in HIJRI_YEARS and not in_words:
            raise _Impossible("its year looks Persian or Hijri; if it is not, give format")
        elif not (1000 if in_words or self._locale else 1500) <= year < BUDDHIST_YEARS.stop:
            raise _Impossible(NOT_A_DATE)
        try:
            return date(year, month, day)
        except ValueError:
            raise _Impossible(NOT_A_DATE) from None


def is_thai(locale: str | None) -> bool:
    return bool(locale and territory(locale) == "TH")


def _with_century(year: int) -> int:
    """As strptime has it."""
    return year + (1900 if year > 68 else 2000)


@lru_cache(maxsize=64)
def _order_of(locale: str) -> str:
    pattern = re.sub("'[^']*'", "", cldr(locale).date_formats["short"].pattern)
    return "".join(dict.fromkeys(re.findall("[dMy]", pattern))).upper()
