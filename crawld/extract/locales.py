"""The languages that numbers and dates are read in, and their data from CLDR, through Babel."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale

# The languages that need no `locale`, by the first word of their letters' Unicode names. Each takes
# time and memory to load, so only those in the script of the text at hand are.
LANGUAGES = {
    "LATIN": "en es fr de pt it nl pl cs sk sl hr hu ro sv da nb fi et lv lt is sq ca tr id vi",
    "CYRILLIC": "ru uk be bg mk sr kk",
    "CJK": "zh zh-Hant ja",
    "HANGUL": "ko",
    "ARABIC": "ar ar-SY ar-DZ ar-MA fa ur",
    "GREEK": "el",
    "HEBREW": "he",
    "THAI": "th",
    "DEVANAGARI": "hi",
    "BENGALI": "bn",
    "GUJARATI": "gu",
    "GURMUKHI": "pa",
    "KANNADA": "kn",
    "MALAYALAM": "ml",
    "TAMIL": "ta",
    "TELUGU": "te",
    "ARMENIAN": "hy",
    "GEORGIAN": "ka",
}
HAN = "\u3400-\u9fff"
KANA = "\u3040-\u30ff"
HANGUL = "\uac00-\ud7a3"
THAI = "\u0e01-\u0e3a\u0e40-\u0e4e"
# Scripts in which a word may run into the next with no space.
UNSPACED = HAN + KANA + HANGUL + THAI
# Python's \w leaves out the vowel signs of the scripts of South and South-East Asia.
LETTER = (
    r"(?:[^\W\d_¹²³⁰⁴-⁹₀-₉¼-¾⅐-⅞]"
    r"|[\u0300-\u036f\u0900-\u0963\u0971-\u09f1\u0a00-\u0df3\u0e31-\u0e3a\u0e47-\u0e4e"
    r"\u0eb1-\u0ecd\u0f71-\u0fbc\u102b-\u103e\u1056-\u108f\u17b6-\u17d3])"
)

_SPELLINGS = str.maketrans("أإآ‐‑‒﹣➖’‘ʼ´॰،", "ااا----−''''.,")
# Arabic's vowel signs and its stroke for stretching words, and the dot under a Devanagari letter.
_OPTIONAL_MARKS = re.compile("[\u064b-\u0652\u0640\u093c]")


def normalize(text: str) -> str:
    """With ASCII digits, single spaces, no invisible characters, and one form of each letter."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", "".join(map(_plain_form, text)))
        text = _OPTIONAL_MARKS.sub("", text.translate(_SPELLINGS))
    return " ".join(text.split())


@lru_cache(maxsize=4096)
def _plain_form(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(character))
    # NFKC would run "2½" and "7⁴⁹" together as "21⁄2" and "749", and find a 2 in "㎡".
    plain = character if character in "⁻´" else unicodedata.normalize("NFKC", character)
    is_spelt_out = (category == "Sc" and len(plain) > 1) or re.search(r"\d", plain)
    return character if is_spelt_out else plain


def scripts_in(text: str) -> set[str]:
    """Such as {"LATIN", "CJK"}."""
    if text.isascii():
        return {"LATIN"} if re.search("[A-Za-z]", text) else set()
    names = {unicodedata.name(one, "").partition(" ")[0] for one in set(text) if one.isalpha()}
    return {"CJK" if name in ("HIRAGANA", "KATAKANA") else name for name in names}


def languages_of(script: str) -> list[str]:
    return LANGUAGES.get(script, "").split()


@lru_cache(maxsize=256)
def cldr(locale: str) -> Locale:
    """Takes any case, and `-` or `_`. An unknown region leaves the language's own habits."""
    from babel import Locale, UnknownLocaleError

    parts = re.sub("(?i)[-_]UK$", "_GB", locale).replace("-", "_").split("_")
    while parts:
        try:
            return Locale.parse("_".join(parts))
        except (UnknownLocaleError, ValueError):
            parts.pop()
    raise ValueError(f"{locale!r} is not a known locale; write one such as 'de' or 'en-GB'")


@lru_cache(maxsize=256)
def territory(locale: str) -> str:
    """The country that a locale names, or else the one where its language is most used."""
    from babel.core import get_global

    data, likely = cldr(locale), get_global("likely_subtags")
    fuller = likely.get(f"{data.language}_{data.script}") or likely.get(data.language, "")
    return data.territory or str(fuller).rpartition("_")[2]


@lru_cache(maxsize=256)
def decimal_and_group(locale: str) -> tuple[str, str]:
    """The marks that a locale writes with the digits 0 to 9."""
    symbols = cldr(locale).number_symbols["latn"]
    return symbols["decimal"], symbols["group"]
