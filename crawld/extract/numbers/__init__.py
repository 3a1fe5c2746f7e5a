"""Numbers as pages write them: "£1,234.50", "1.234,50 €", "−3", "1.2万".

A text may hold several. The first price is read, or else the first number. What could be read in
two ways raises ValueError, with a hint.
"""

import math
import re
from decimal import Decimal

_LONGEST = 1000
# As programs write numbers, but for "1.234", which may be thousands; and the plainest prices.
_PLAIN = re.compile(
    r"""(?![-+]?[1-9]\d{0,2}\.\d{3}$) ([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)
    | [$£€¥￥₹] ((?:\d+|[1-9]\d{0,2}(?:,\d{3})+(?=\.))(?:\.\d\d)?)""",
    re.VERBOSE | re.ASCII,
)


def to_float(value: object, locale: str | None = None) -> float:
    number = float(_read(value, locale, whole=False))
    if math.isinf(number):
        raise ValueError("it is too large")
    return number


def to_int(value: object, locale: str | None = None) -> int:
    number = _read(value, locale, whole=True)
    if number != number.to_integral_value():
        raise ValueError("it is not a whole number")
    if abs(number) >= 2**63:
        raise ValueError("it does not fit in 64 bits")
    return int(number)


def _read(value: object, locale: str | None, *, whole: bool) -> Decimal:
    if isinstance(value, int) or (isinstance(value, float) and not math.isnan(value)):
        return Decimal(str(value + 0))
    if not isinstance(value, str):
        raise ValueError("it is not a number")
    if len(value) > _LONGEST:
        raise ValueError("it is too long for a number; choose a part with re")
    if plain := _PLAIN.fullmatch(value):
        return Decimal(plain[1] or plain[2].replace(",", ""))

    from crawld.extract.numbers.amounts import read_amount  # its patterns take a while to compile

    return read_amount(value, locale, whole=whole)
