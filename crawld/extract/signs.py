"""Whether a number is negative: "−3", "-USD 7", but not "SKU-12"."""

import re

from crawld.extract.currencies import currency_after, currency_before, is_symbol_of
from crawld.extract.number_choice import NO_CENTS, Number

# A minus sign; not the hyphen of "SKU-12" or "Shoes - 12".
_MINUS = re.compile(r"(?<![0-9A-Za-zÀ-ӿ%-])(?:[-–负負]|(?:−|零下|minus) ?)$")
_DASH_OR_MINUS = "its dash may or may not be a minus; choose the digits with re"


def is_negative(number: Number, rest: str, locale: str | None, *, whole: bool) -> bool:
    """`rest` is the text after the number and its scale. Raises ValueError in doubt."""
    before = number.before
    currency, head = currency_before(re.sub(r"\($", "", before))
    trailing, tail = currency_after(rest)
    # Swiss and German shops write a dash for "no francs": "Fr. -.90".
    marks = (",", ".") if number.leading_currency == "CHF" else ","
    if before.endswith("-") and number.numeral.startswith(marks):
        raise ValueError(_DASH_OR_MINUS)
    if _MINUS.search(before) or (currency and _MINUS.search(head)):
        return True
    if re.search("[-−]$", before) and currency_before(before[:-1])[0]:
        return not re.search(r"\d ?$", currency_before(before[:-1])[1])  # "USD-7", not "5€-7€"
    if unknown := re.fullmatch(r"[-−](\D{1,7})|(\D{1,7})[-−] ?", before):
        symbol = (unknown[1] or unknown[2]).strip()
        if is_symbol_of(locale, symbol) and not before.endswith(" - "):
            return True
    if re.fullmatch(r"[-–] |[-−][^\d\s]{1,5} ?|—|[^\w\s]- ", head):
        raise ValueError(_DASH_OR_MINUS)
    # Japanese closes a price with a dash, and marks a loss with a triangle.
    is_yen = (currency or trailing) in ("CNY", "JPY")
    if re.search("[△▲] ?$", head) and (is_yen or "△" in head):
        raise ValueError("its triangle may or may not be a minus; choose the digits with re")
    ends_in_dash = re.fullmatch(r"[-−](?: ?[^\w\s]| [A-Z]{3})?", tail)
    if ends_in_dash and not is_yen and not NO_CENTS.match(number.after):
        raise ValueError(_DASH_OR_MINUS)
    in_brackets = re.search(r"(?:^|: ?)\( ?$", head + "(" * before.endswith("("))
    if tail.startswith(")") and not trailing:
        trailing, closing = currency_after(tail[1:])
        tail = f"){closing}"
    if in_brackets and re.fullmatch(r" ?%?\)(?: ?%)?", tail):
        # Counts and ratings stand in brackets too: "(128)", "(4.5)".
        is_count = re.fullmatch(r"\d+(?:[.,]\d)?", number.numeral) or whole
        if currency or trailing or "%" in tail or not (is_count or rest != number.after):
            raise ValueError("its brackets may or may not mean a loss; choose it with re")
    return False
