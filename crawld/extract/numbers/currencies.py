"""Finds the currency beside a number, which makes it a price and tells what its marks mean."""

import re
import unicodedata
from functools import lru_cache

from crawld.extract.locales import HAN, HANGUL, KANA, LETTER, THAI, UNSPACED, cldr, normalize

# What shops write, which is seldom CLDR's symbol, with the code of a currency that is written so.
# A sign that is missing here is still known by its Unicode category, and a code from CLDR.
_SPELLINGS = {
    "USD": "$ dollar dollars ドル 美元 달러 долл دولار डॉलर",
    "GBP": "£",
    "EUR": "€ euro euros eur евро ユーロ 欧元 유로 يورو ευρώ",
    "JPY": "円 日元 yen 엔",
    "CNY": "¥ 元 块 塊 圆 圓 rmb yuan 人民币 위안",
    "HKD": "港元 港币 港幣",
    "KRW": "₩ 원",
    "INR": "₹ ₨ rs inr rupee rupees रु रू रुपये रुपए रुपया",
    "THB": "฿ บาท baht",
    "MYR": "rm",
    "PHP": "₱ php",
    "ILS": '₪ ש"ח ש״ח',
    "CHF": "fr sfr",
    "SAR": "ر.س ريال د.ا درهم ج.م جنيه ر.ق",
    "KWD": "kd bd jd د.ك د.ب ر.ع",
    "TND": "dt د.ت دينار",
    "IRR": "تومان ریال",
    "RUB": "₽ р руб рубль рубля рублей",
    "UAH": "₴ грн",
    "KZT": "₸ тг тенге",
    "BGN": "лв",
    "RSD": "дин",
    "BRL": "r$ reais",
    "PLN": "zł zl",
    "CZK": "kč",
    "HUF": "Ft",
    "RON": "lei",
    "SEK": "kr kronor kroner",
    "TRY": "₺ tl",
    "IDR": "rp",
    "VND": "₫ đ vnđ đồng",
}
_CODES = {word: code for code, words in _SPELLINGS.items() for word in words.split()}
_SIGNS = "$¢-¥֏؋৳฿៛\u20a0-\u20cf﷼"
_WORDS = sorted(_CODES, key=len, reverse=True)
_JOINED = "|".join(word for word in _WORDS if re.match(f"[{UNSPACED}]", word))
_APART = "|".join(re.escape(word) for word in _WORDS if not re.match(f"[{UNSPACED}]", word))
_NO_LETTER = rf"(?:(?!{LETTER})|(?=[{HAN}{KANA}{HANGUL}{THAI}]))"
_NAME = rf"(?i:{_APART})|[A-Z]{{3}}"
# "元" and its like only follow their amount: in "5元 3件" the 3 is no price.
_BEFORE = re.compile(rf"(?:([A-Z]{{0,3}}[{_SIGNS}])|(?<![A-Za-zÀ-ӿ])(?!Ft)({_NAME}))\.? ?$")
# Letters before a sign name a country, as in "US$"; but "M€" is millions.
_SIGN = rf"(?:[A-Z]{{2}}|[ACRS])?\$|[{_SIGNS}]"
_AFTER = re.compile(rf" ?(?:({_SIGN})|({_NAME}){_NO_LETTER}|({_JOINED}))")
_LONGEST = 12
# More often words than codes.
_NOT_CODES = frozenset({"ALL", "TOP", "CUP", "PEN", "GEL", "AMD", "MOP", "SOS"})

WRITTEN_FIRST = frozenset({"USD", "GBP", "INR", "BRL", "IDR", "MYR", "PHP", "CHF"})
# The countries of these write a point before decimals.
WITH_POINT = frozenset("USD GBP CAD AUD NZD SGD HKD CNY INR THB MYR PHP ILS CHF SAR AED".split())  # noqa: SIM905


def currency_before(text: str) -> tuple[str, str]:
    """The currency with which a text ends, and the text before it. With none: "", and the text."""
    found = _BEFORE.search(text, max(0, len(text) - _LONGEST))
    code = _code(found[1] or found[2]) if found else ""
    return (code, text[: found.start()]) if found and code else ("", text)


def currency_after(text: str) -> tuple[str, str]:
    """The currency with which a text begins, and the text after it."""
    found = _AFTER.match(text)
    code = _code(found[1] or found[2] or found[3]) if found else ""
    return (code, text[found.end() :]) if found and code else ("", text)


def _code(written: str) -> str:
    if code := _CODES.get(written) or _CODES.get(written.lower()):
        return code
    if unicodedata.category(written[-1]) == "Sc":
        return _CODES.get(written[-1], written[-1])
    if written in _NOT_CODES or not re.fullmatch("[A-Z]{3}", written):
        return ""
    return written if written in _codes_in_use() else ""


@lru_cache(maxsize=1)
def _codes_in_use() -> frozenset[str]:
    from babel.core import get_global

    histories = get_global("territory_currencies").values()
    return frozenset(code for history in histories for code, *_, tender in history if tender)


def is_symbol_of(locale: str | None, written: str) -> bool:
    """For symbols that elsewhere are mere letters, such as South Africa's "R"."""
    return bool(locale and written in map(normalize, cldr(locale).currency_symbols.values()))


def has_three_decimals(code: str) -> bool:
    """As most dinars have."""
    from babel.numbers import get_currency_precision

    return get_currency_precision(code) == 3
