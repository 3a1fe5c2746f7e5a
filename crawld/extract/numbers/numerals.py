"""The value of digits with marks between them: which mark groups, and which begins the decimals."""

import re
from decimal import Decimal

from crawld.extract.locales import decimal_and_group
from crawld.extract.numbers.currencies import WITH_POINT, has_three_decimals

_LONE_MARK = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
# Groups of three; of two before the last, as in India; of four, as sometimes in China.
_GROUPED = re.compile(
    r"""\d+
    | [1-9]\d{0,2} ([.,' ٬]) (?:\d{3}\1)* \d{3}
    | [1-9]\d{0,2} ([, ٬]) (?:\d\d\2)+ \d{3}
    | [1-9]\d{0,3} (?:,\d{4}){2,}""",
    re.VERBOSE,
)
_EITHER_WAY = "its {!r} could mark decimals or thousands; give locale"


def has_lone_mark(numeral: str) -> bool:
    """Whether it is like "1,234", which is a thousand times more in London than in Berlin."""
    return bool(_LONE_MARK.fullmatch(numeral))


def value_of(numeral: str) -> Decimal:
    """For a numeral whose form tells what its marks mean."""
    whole, decimals = numeral, ""
    last = re.fullmatch(r"(.*)([.,٫])(\d+)", numeral)
    if last and last[2] not in last[1]:
        whole, decimals = last[1] or "0", last[3]
    # Parts of Latin America write a million as 1'000.000.
    if not _GROUPED.fullmatch(whole) or ("'" in whole and len(decimals) == 3):
        raise ValueError(f"it is not a number: {numeral!r} has its marks in odd places")
    return Decimal(re.sub(r"\D", "", whole) + "." + decimals)


def value_with_lone_mark(
    numeral: str, locale: str | None, currency: str, *, whole: bool, leads: bool, fuel: bool
) -> Decimal:
    """`leads` if the currency stands first; `fuel` if the price is by the litre or the like."""
    mark = numeral[-4]
    decimal, group = decimal_and_group(locale) if locale else ("", "")
    if currency and has_three_decimals(currency):
        # Even where the comma is the rule, as in Tunisia, shops write dinars with either mark.
        decimal = decimal or ("" if currency == "TND" else ".")
        if mark != decimal and group != ",":
            raise ValueError(_EITHER_WAY.format(mark))
        is_decimal = mark == decimal
    elif mark in (decimal, group):
        is_decimal = mark == decimal
    elif whole:
        is_decimal = False
    elif currency:
        if _may_have_decimals(numeral, currency, leads=leads, fuel=fuel) and not locale:
            raise ValueError(_EITHER_WAY.format(mark))
        if fuel and locale:
            raise ValueError(f"its {mark!r} is not a mark of the locale {locale!r}")
        is_decimal = False
    elif locale:
        raise ValueError(f"its {mark!r} is not a mark of the locale {locale!r}")
    else:
        is_decimal = mark == "."
    return Decimal(numeral.replace(mark, "." if is_decimal else ""))


def _may_have_decimals(numeral: str, currency: str, *, leads: bool, fuel: bool) -> bool:
    """Whether a price's lone mark is one that its currency's users also write before decimals."""
    is_point, is_small = numeral[-4] == ".", len(numeral) == 5
    if currency in WITH_POINT:
        return is_point
    if fuel:
        return currency not in ("JPY", "KRW", "IDR", "VND")
    if currency == "EUR":
        # The euro's sign stands first where the point is used, and last where the comma is.
        return is_small and is_point == leads
    return currency in ("BRL", "PLN") and is_small and not is_point
