"""Finds the numbers in a text, and chooses the one that it is about."""

import re
from dataclasses import dataclass

from crawld.extract.numbers.currencies import WRITTEN_FIRST, currency_after, currency_before
from crawld.extract.numbers.scales import scale_after

RAISED = "⁰¹²³⁴-⁹"
FRACTIONS = "¼-¾⅐-⅞"
_NUMERAL = re.compile(
    rf"""(?: [1-9]\d{{0,2}} (?:\ \d{{3}}(?![\d/:]))+
      | \d+
      | (?:^|(?<=[ (+−$¢-¥\u20a0-\u20cf])|(?<=^-)|(?<=\ -)) [.,]\d+ (?![.,]?\d)
    ) (?:[.,'٫٬]\d+)*
    | (?=[{FRACTIONS}]) (?<!\d) (?<!\d\ )""",
    re.VERBOSE,
)
NO_CENTS = re.compile(r"[.,:] ?[-–—=]{1,2}(?!\d)|/-")
SUPERSCRIPT = re.compile(rf"( ?€)? ?([{RAISED}]+)")
_RANGE = re.compile(r"(?i) ?(?:[-–—~〜至到]|to|and|bis|tot|till|à|a|e|y|do|до|الى|से|ถึง) ?")
AND = "و"  # between the parts of an amount in Arabic and Persian


@dataclass(slots=True)
class Number:
    """A numeral in a text, with what stands before and after it."""

    numeral: str
    before: str
    after: str

    @property
    def leading_currency(self) -> str:
        code, head = currency_before(re.sub(r"[-−–(+]$", "", self.before))
        # Between two numbers, a currency belongs to the one that it touches.
        if self.before.endswith(" ") and re.search(r"[\d-] ?$", head):
            touches_other = not head.endswith(" ") and not head.endswith("-")
            if touches_other or (code not in WRITTEN_FIRST and head.rstrip()[-1] != "-"):
                return ""
        return code

    def trailing_currency(self, rest: str) -> str:
        code, tail = currency_after(rest)
        is_next_ones = rest.startswith(" ") and re.match(
            r"\.? ?\d" if code in WRITTEN_FIRST else r"\.?\d", tail
        )
        has_its_own = currency_after(tail.lstrip("0123456789., "))[0]  # as in "30 €25 €"
        return "" if is_next_ones and (code in WRITTEN_FIRST or not has_its_own) else code


def numbers_in(text: str) -> list[Number]:
    found = _NUMERAL.finditer(text)
    return [Number(one[0], text[: one.start()], text[one.end() :]) for one in found]


def choose(numbers: list[Number], locale: str | None) -> int:
    """The first price, else the first number that is not part of a name such as "A4"."""
    for index, number in enumerate(numbers):
        if _is_price(number, locale):
            while index and _begins_before(numbers[index - 1], numbers[index], locale):
                index -= 1
            return index
    apart = (i for i, one in enumerate(numbers) if not re.search("[A-Za-z]$", one.before[-1:]))
    return next(apart, 0)


def _is_price(number: Number, locale: str | None) -> bool:
    rest = number.after[:30]
    if raised := SUPERSCRIPT.match(rest):
        rest = (raised[1] or "") + rest[raised.end() :]
    elif dash := NO_CENTS.match(rest):
        rest = rest[dash.end() :]
    if re.match(" ?%", rest):
        return False
    if number.leading_currency or number.trailing_currency(rest):
        return True
    try:
        scale = scale_after(number.numeral, rest, locale, "")
    except ValueError:
        return False
    return bool(scale and number.trailing_currency(scale.rest))


def _begins_before(first: Number, price: Number, locale: str | None) -> bool:
    """Whether the price ends a longer amount, or a range: "3億5000万円", "5-8 €"."""
    between = price.before[len(first.before) + len(first.numeral) :]
    if price.leading_currency:
        return False
    if between == " " and len(price.numeral) == 2 and not first.before:
        raise ValueError("it is not clear whether it is two numbers or one with cents")
    if len(between) > 20:
        return False
    if scale := scale_after(first.numeral, first.after, locale, ""):
        between = scale.rest.removesuffix(price.numeral + price.after)
        if between.strip() in ("", AND):
            return not scale.is_letter
    if not _RANGE.fullmatch(between):
        return False
    if between == " à " and _leading_digits(first) >= _leading_digits(price):
        return False  # "6 à 2,50 €" is six at that price
    if between.startswith(" ") and not re.search(
        r"(?i)(?:^|[:(]|\b(?:from|between|von|van|de|da|od|от|من|entre)) ?$", first.before
    ):
        # After a name, the first number may be part of it: "Phone 15 - 999 €".
        if len(str(_leading_digits(price))) == len(str(_leading_digits(first))):
            raise ValueError("it is not clear which number is the price; choose one with re")
        return False
    return True


def _leading_digits(number: Number) -> int:
    return int(re.split("[.,'٫٬]", number.numeral)[0].replace(" ", "") or 0)


def is_range(first: Number, last: Number) -> bool:
    between = last.before[len(first.before) + len(first.numeral) :]
    if first.leading_currency:
        between = currency_before(between)[1]
    return bool(_RANGE.fullmatch(between))
