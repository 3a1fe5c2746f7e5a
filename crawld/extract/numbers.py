"""Numbers as pages write them: "£1,234.50", "1.234,50 €", "−3", "1.2万"."""

import re
import unicodedata
from decimal import Decimal

_LONGEST = 1000
_MACHINE = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_ONE_MARK = re.compile(r"(\d*)([.,])\d{3}")
# A sign, perhaps with a currency after it; not the hyphen of "SKU-12" or "Shoes - 12".
_MINUS = re.compile(r"(?<![A-Za-z0-9])[-−–](?:[A-Z]{0,3}[^\w\s]\s?)?$")
_SCALE = re.compile(
    r"""\s?((?:[十百万萬亿億]|千(?![克米瓦卡焦])){1,3})
    | (k|K|M|B|bn)(?![A-Za-z])
    | \s?((?i:thousand|million|billion|trillion))\b""",
    re.VERBOSE,
)
_POWERS = {"十": 1, "百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_POWERS |= {"k": 3, "m": 6, "b": 9, "bn": 9}
_POWERS |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SMALLER_PART = re.compile(r"(\d[\d,]*+)([十百千万萬亿億]{0,3})")
_DECIMAL_POINT = re.compile(r"(en|zh|ja|ko|th|he|hi|ms|fil|tl|ar)\b|(de|it)-CH|es-(MX|US)")


def to_float(value: object, locale: str | None = None) -> float:
    number = float(_read(value, locale, whole=False))
    if abs(number) == float("inf"):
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
    if isinstance(value, int | float):
        return Decimal(str(value + 0))
    if not isinstance(value, str) or len(value) > _LONGEST:
        raise ValueError("it is not a number")
    text = unicodedata.normalize("NFKC", value).strip()
    if _MACHINE.fullmatch(text) and not _ONE_MARK.fullmatch(text.lstrip("+-")):
        return Decimal(text)

    from price_parser import Price

    # price-parser looks past percentages for a price, and would read "12.5%" as 12.
    price = Price.fromstring(text)
    if not price.currency:
        price = Price.fromstring(text.replace("%", " "))
    if price.amount is None or price.amount_text is None or not re.search(r"\d", text):
        raise ValueError("it is not a number")
    before, _, after = text.partition(price.amount_text)
    scale = _SCALE.match(after)
    amount = price.amount
    if doubtful := _ONE_MARK.fullmatch(price.amount_text):
        has_decimals = bool(scale) or not (whole or price.currency)
        if _is_decimal_mark(doubtful[2], doubtful[1], locale, has_decimals):
            amount = Decimal(price.amount_text.replace(",", "."))
    if scale:
        amount = _scaled(amount, scale, after[scale.end() :], is_price=bool(price.currency))
    return -amount if _MINUS.search(before) else amount


def _scaled(amount: Decimal, scale: re.Match[str], rest: str, *, is_price: bool) -> Decimal:
    if not scale[1]:
        is_bytes = scale[2] == "B" and not is_price and amount == amount.to_integral_value()
        return amount if is_bytes else amount.scaleb(_POWERS[(scale[2] or scale[3]).lower()])
    power = _power(scale[1])
    total = amount.scaleb(power)
    while part := _SMALLER_PART.match(rest):  # as in "3億5,000万"
        digits, rest = part[1].replace(",", ""), rest[part.end() :]
        # A lone last digit takes the next place: "1万2" is 12,000.
        power = _power(part[2]) if part[2] else (power - 1) * (len(digits) == 1)
        total += Decimal(digits).scaleb(power)
    return total


def _power(characters: str) -> int:
    return sum(_POWERS[character] for character in characters)


def _is_decimal_mark(mark: str, leading: str, locale: str | None, has_decimals: bool) -> bool:
    """For a lone mark before three digits, which price-parser always takes for thousands."""
    if len(leading) > 3 or not leading.strip("0"):
        return True
    if locale:
        return mark == ("." if _DECIMAL_POINT.match(locale.replace("_", "-")) else ",")
    return mark == "." and has_decimals
