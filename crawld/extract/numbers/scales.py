"""The words and letters that multiply a number: "1.5k", "3,5 Mio.", "12 lakh", "1.2万"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from crawld.extract.locales import (
    HAN,
    HANGUL,
    LETTER,
    THAI,
    cldr,
    decimal_and_group,
    languages_of,
    normalize,
    scripts_in,
)
from crawld.extract.numbers.currencies import currency_after


@dataclass(frozen=True, slots=True)
class Scale:
    """A power of ten, and the text after the word for it."""

    power: int
    rest: str
    decimal_mark: str = "."  # in the languages that have the word; "" if they differ or use commas
    is_east_asian: bool = False
    is_letter: bool = False


# CLDR has only the steps of ten thousand, and these combine freely: "2千5百万".
_EAST_ASIAN = {
    character: power
    for power, characters in {
        1: "十십",
        2: "百백",
        3: "千천",
        4: "万萬만",
        8: "亿億억",
        12: "兆조",
    }.items()
    for character in characters
}
_CHARACTERS = re.compile(
    r" ?[多余餘]?((?:[万萬亿億兆십백천만억]|조(?!회)"
    r"|十(?!字)|百(?![分度貨货科])|千(?![克米瓦卡焦伏赫帕兆葉])){1,3})"  # 千克 is a kilogram
)
_KOREAN_COUNTERS = re.compile(rf"(?![{HANGUL}])|[원명회개건뷰여대장권부번톤주표평곳점배년세]|가구")
# Usual on pages, and missing from CLDR.
_ENGLISH = {"hundred": 2, "lakh": 5, "lakhs": 5, "lac": 5, "lacs": 5, "crore": 7, "crores": 7}
_ENGLISH |= {"thousands": 3, "millions": 6, "billions": 9, "bn": 9, "bln": 9, "trn": 12}
_ALSO = {"tsd": 3, "teur": 3, "tkr": 3, "mkr": 6, "mnkr": 6, "mdkr": 9}
_ALSO |= {"тр": 3, "тыщ": 3, "εκατ": 6, "مليارات": 9, "אלפים": 3, "லட்சம்": 5, "கோடி": 7}
_CYRILLIC_LETTERS = {"к": "k", "К": "K", "М": "M"}
_LETTERS = {"k": 3, "m": 6, "mm": 6, "mn": 6, "b": 9, "t": 12, "tn": 12, "l": 5, "cr": 7}
# With these currencies a letter may not have its English meaning: "Rp 2 M" is two milliards.
_LOCAL_LETTERS = {("m", "IDR"), ("b", "TRY"), ("t", "VND"), ("t", "EUR"), ("tn", "SEK")}
# Scales in one language, and units or everyday words in another.
_ALSO_WORDS = frozenset("bio mia mil bin mie mii bil bill mill tri tis tys mille".split())  # noqa: SIM905
_SELDOM_WORDS = ("bin", "md", "mie", "mii", "mille", "tis", "tys")  # of those and the short ones
_WORDS = re.compile(
    rf"(?: |-(?=[mbt]r?illion))?({LETTER}+)(?:\.? ?({LETTER}+))?(?:\.? ?({LETTER}+))?"
)
_COUNTED = re.compile(
    r" (?i:views|followers|subscribers|likes|users|people|downloads|plays|members|shares|sold)"
)
_CARATS_OR_PIXELS = re.compile(
    r"(?i) ?(?:(?:white |yellow |rose |solid )?gold|[黄白]?金|tv|u?hd|ultra|hdr|monitor|кв)"
)
_GIVE_LOCALE = "its {!r} may or may not multiply it; give locale, or choose the digits with re"


def scale_after(numeral: str, text: str, locale: str | None, currency: str) -> Scale | None:
    """The scale with which `text` begins. `currency` is the one before the numeral."""
    scale = _one_scale(numeral, text, locale, currency)
    if scale and not scale.is_east_asian and re.match(f" {LETTER}{{4}}", scale.rest):
        larger = _one_scale(numeral, scale.rest, locale, currency)
        if larger and larger.power > scale.power:  # as in "2 lakh crore"
            return Scale(scale.power + larger.power, larger.rest, scale.decimal_mark)
    return scale


def _one_scale(numeral: str, text: str, locale: str | None, currency: str) -> Scale | None:
    if found := _CHARACTERS.match(text):
        return _east_asian(numeral, found, locale, currency)
    words = _WORDS.match(text)
    if not words or words[1].startswith("พันธ"):  # Thai for "kind" begins as "thousand" does
        return None
    if currency_after(text)[0] and not (locale and words[1] in _vocabulary_of(locale)):
        return None
    if words[1] in _CYRILLIC_LETTERS and not text.startswith(" "):
        return _letter(numeral, _CYRILLIC_LETTERS[words[1]], text, text[1:], None, currency)
    vocabulary = _vocabulary(locale, min(scripts_in(words[1][0]), default=""))
    for word, rest in _first_words(words):
        # Catalan writes "kM" for a milliard, but everyone writes "km".
        meanings = None if word.lower() == "km" and word != "kM" else vocabulary.get(word.lower())
        if word.isascii() and word.lower() in (*_LETTERS, "w"):
            return _letter(numeral, word, text, rest, locale, currency)
        if meanings:
            return _word(numeral, word, meanings, rest, locale, currency)
    first = words[1].lower()
    stems = (first[:end] for end in range(5, len(first)))
    if any(stem in vocabulary for stem in stems):  # a form that CLDR lacks, as in "2 миллионах"
        raise ValueError(f"it is not clear what {words[1]!r} multiplies it by")
    return None


def refuse_scale_before(text: str, locale: str | None) -> None:
    """A few languages, such as Swahili, put the scale first: "milioni 2"."""
    if locale and text.lower().rstrip(" -").endswith(_leading_words(locale)):
        raise ValueError("it has its scale before its digits, which is not read")


def _first_words(words: re.Match[str]) -> Iterator[tuple[str, str]]:
    """What may be a scale, the longest first, each with the text after it."""
    text, start = words.string, words.start(1)
    ends = [words.end(group) for group in (3, 2, 1) if words[group]]
    if re.match(f"[{THAI}]", words[1]):
        ends += range(min(words.end(1), start + 12), start + 2, -1)
    elif latin := re.match(rf"[A-Za-z]+(?=[{HAN}{HANGUL}{THAI}ぁ-ヿ])", words[1]):
        ends.append(start + latin.end())
    elif with_code := re.fullmatch("([kKM]|Md)(?:EUR|USD|CHF|SEK|kr)", words[1]):
        ends.append(start + with_code.end(1))
    for end in ends:
        if not re.match(rf"[²³]|-{LETTER}{{2}}|&{LETTER}", text[end:]) or end - start > 3:
            yield re.sub("[. ]", "", text[start:end]), text[end:]


def _east_asian(
    numeral: str, found: re.Match[str], locale: str | None, currency: str
) -> Scale | None:
    characters, rest = found[1], found.string[found.end() :]
    if re.match("[一二两三四五六七八九](?:$|[十百千万元块])", rest):
        raise ValueError("it goes on in Chinese numerals, which are not read")
    if not (currency or currency_after(rest)[0]):
        begins_word = re.match(f"[{HANGUL}]", characters) and not _KOREAN_COUNTERS.match(rest)
        if begins_word and found[0].startswith(" "):
            return None  # as in "7 천안", where it begins a name
        if begins_word and "." not in numeral:
            raise ValueError(f"it is not clear whether {characters!r} multiplies it")
        # These are also "mega" in China, and an article of a law in Korea.
        if characters in "兆조" and "." not in numeral and not re.match(r" ?\d", rest):
            has_it = locale and characters in _vocabulary_of(locale)
            if not has_it:
                raise ValueError(_GIVE_LOCALE.format(characters))
    return Scale(sum(_EAST_ASIAN[one] for one in characters), rest, is_east_asian=True)


def _word(
    numeral: str,
    word: str,
    meanings: frozenset[tuple[int, str]],
    rest: str,
    locale: str | None,
    currency: str,
) -> Scale | None:
    """A short word may be something else, so it counts only with a price, or under its locale."""
    key, has_dot = word.lower(), rest.startswith(".")
    rest = rest[1:] if re.match(r"\.(?!\d)", rest) else rest
    powers, marks = {power for power, _ in meanings}, {mark for _, mark in meanings}
    is_own = bool(locale and key in _vocabulary_of(locale))
    # After dollars, pounds or euros a short word is seldom a foreign scale: "$5 bill", "$90 MD".
    is_price = bool(currency_after(rest)[0]) or currency not in ("", "USD", "GBP", "EUR")
    if key == "mil" and not is_own:
        # A thousand in Spanish and Portuguese; a million in English slang and, with a dot, Czech.
        if has_dot and currency_after(rest)[0] in ("CZK", "RON"):
            return Scale(6, rest, "")
        if has_dot or locale or "." in numeral or currency in ("USD", "GBP"):
            raise ValueError(_GIVE_LOCALE.format(word))
        return Scale(3, rest, "")
    is_foreign = re.search(r",\d\d?$", numeral) or currency_after(rest)[0] == "PLN"
    if key in ("billion", "billions", "bln") and is_foreign and not is_own:
        raise ValueError(_GIVE_LOCALE.format(word))  # on the Continent, a million millions
    is_short = len(key) == 1 or (len(key) == 2 and key not in ("bn", "jt", "rb", "tỷ", "тр"))
    if is_short or (key in _ALSO_WORDS and not is_own and not has_dot):
        has_comma = bool(re.search(r",\d$", numeral))
        is_abbreviation = has_dot and scripts_in(key) == {"DEVANAGARI"}
        if len(key) == 1 and not (is_own or is_abbreviation):
            return None
        if not (is_price or is_own or (has_comma and not is_short)):
            is_likely = has_comma or rest[:1].isdigit() or (currency and key not in ("bill", "bio"))
            if is_likely or not key.isascii() or key in _SELDOM_WORDS:
                raise ValueError(_GIVE_LOCALE.format(word))
            return None
        if len(key) == 1 and not (is_price or is_abbreviation):
            raise ValueError(f"it is not clear whether {word!r} multiplies it")
    if len(powers) > 1:
        raise ValueError(_GIVE_LOCALE.format(word))
    return Scale(powers.pop(), rest, "." if marks == {"."} else "")


def _letter(
    numeral: str, word: str, text: str, rest: str, locale: str | None, currency: str
) -> Scale | None:
    """For the letters that are units too: metres, bytes, kelvins, litres, tonnes and watts."""
    key, is_joined = word.lower(), not text.startswith(" ")
    has_decimals = bool(re.search(r"[.,]\d\d?$", numeral))
    if key == "w":
        return _w(word, rest, locale, is_joined=is_joined, has_decimals=has_decimals)
    rest = rest[1:] if re.match(r"\.(?!\d)", rest) else rest
    currency = currency or currency_after(rest)[0]
    own = {power for power, _ in _vocabulary_of(locale).get(key, ())} if locale else set()
    if len(own) > 1:
        raise ValueError(f"it is not clear what {word!r} multiplies it by")
    scale = Scale(min(own, default=_LETTERS[key]), rest, is_letter=True)
    if currency:
        if key in ("l", "cr") and currency != "INR" and not own:
            raise ValueError(_GIVE_LOCALE.format(word))
        if not is_joined and len(key) == 1 and currency != "INR" and re.search(r"\.9\d$", numeral):
            return None  # a size, as in "$19.99 M"
        if not own and (key, currency) in _LOCAL_LETTERS:
            raise ValueError(_GIVE_LOCALE.format(word))
        return scale
    if (_COUNTED.match(rest) or (rest == "+" and key == "m")) and key != "mm":
        return scale
    if key == "k" and _CARATS_OR_PIXELS.match(rest):
        return None
    if word in ("k", "K", "M"):
        if is_joined and word == "K" and re.fullmatch(r"\d{4}", numeral):
            raise ValueError("it is not clear whether 'K' is thousands or kelvins")
        if is_joined or own or word == "k" or re.search(r",\d\d?$", numeral):
            return scale
        raise ValueError(_GIVE_LOCALE.format(word))
    if word == "B" and not own:
        if has_decimals and not (is_joined and "." in numeral):
            raise ValueError(_GIVE_LOCALE.format(word))
        return scale if has_decimals else None
    if key in ("cr", "mn") or word == "B":
        if own or (has_decimals and word != "CR"):
            return scale
        raise ValueError(_GIVE_LOCALE.format(word))
    if word in _spellings_of(locale):
        if key == "tn":
            return scale
        raise ValueError(f"it is not clear whether {word!r} multiplies it")
    return None


def _w(
    word: str, rest: str, locale: str | None, *, is_joined: bool, has_decimals: bool
) -> Scale | None:
    """Chinese pages write "w" for 万, ten thousand, and for watts."""
    if not is_joined:
        return None
    is_chinese = bool(re.match(rf"\+? ?[{HAN}]", rest) or (locale and _is_chinese(locale)))
    if rest.startswith("+") and not re.match(r"\+\d", rest):
        return Scale(4, rest)
    if re.match(r" ?(?:[点點]?[赞讚贊]|粉|播放|[阅閱]|[浏瀏]|[评評]|人|次|收藏|[关關]注|元)", rest):
        return Scale(4, rest)
    if (word == "w" and (is_chinese or has_decimals)) or (is_chinese and has_decimals and not rest):
        raise ValueError(f"it is not clear whether {word!r} is ten thousands or watts")
    return None


def _is_chinese(locale: str) -> bool:
    return cldr(locale).language in ("zh", "yue")


_Vocabulary = dict[str, frozenset[tuple[int, str]]]  # a word's powers, each with a decimal mark


@lru_cache(maxsize=64)
def _vocabulary(locale: str | None, script: str) -> _Vocabulary:
    """The locale's words win over English ones, and those over the rest: "billion" varies."""
    words: _Vocabulary = {}
    if script not in ("CJK", "HANGUL"):
        for language in languages_of(script):
            for word, meanings in _vocabulary_of(language).items():
                words[word] = words.get(word, frozenset()) | meanings
    words |= {word: frozenset({(power, "")}) for word, power in _ALSO.items()}
    if script == "LATIN":
        words |= {word: frozenset({(power, ".")}) for word, power in _ENGLISH.items()}
        words |= _vocabulary_of("en")
    return words | (_vocabulary_of(locale) if locale else {})


@lru_cache(maxsize=128)
def _vocabulary_of(locale: str) -> _Vocabulary:
    words: _Vocabulary = {}
    mark = decimal_and_group(locale)[0]
    for _, suffix, power in _compact_patterns(locale):
        if word := re.sub("[. ]", "", suffix).lower():
            words[word] = words.get(word, frozenset()) | {(power, mark)}
    return words


@lru_cache(maxsize=64)
def _spellings_of(locale: str | None) -> frozenset[str]:
    """The locale's scales in their own case: Vietnamese "T" is a milliard, and "t" a tonne."""
    patterns = _compact_patterns(locale) if locale else ()
    return frozenset(suffix.strip(". ") for _, suffix, _ in patterns)


@lru_cache(maxsize=64)
def _leading_words(locale: str) -> tuple[str, ...]:
    return tuple({prefix.lower() for prefix, _, _ in _compact_patterns(locale) if prefix})


def _compact_patterns(locale: str) -> Iterator[tuple[str, str, int]]:
    """What stands before and after the digits, and the power: "00 Mio." at 10⁷ means 10⁶."""
    for by_plural in cldr(locale).compact_decimal_formats.values():
        for patterns in by_plural.values():
            for size, pattern in patterns.items():
                written = normalize(pattern.pattern.partition(";")[0].replace("'", ""))
                if parts := re.fullmatch("([^0]*)(0+)([^0]*)", written):
                    yield parts[1].strip(), parts[3].strip(), len(size) - len(parts[2])
