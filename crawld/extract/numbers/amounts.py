"""Reads the number that a text is about, with its cents, fraction, exponent and scale."""

import re
import unicodedata
from decimal import Decimal

from crawld.extract.locales import LETTER, normalize
from crawld.extract.numbers.choice import (
    AND,
    FRACTIONS,
    NO_CENTS,
    RAISED,
    SUPERSCRIPT,
    Number,
    choose,
    is_range,
    numbers_in,
)
from crawld.extract.numbers.currencies import currency_after, currency_before, is_symbol_of
from crawld.extract.numbers.numerals import has_lone_mark, value_of, value_with_lone_mark
from crawld.extract.numbers.scales import Scale, refuse_scale_before, scale_after

_ODD_GROUP_MARK = re.compile(r"(?<=\d)[`、](?=\d{3}(?!\d))")
# Cents that markup has set apart: "24, 95 €", "12€50", "24.⁹⁵".
_LOOSE_CENTS = re.compile(r"^(\W{0,2}\d[\d.,]*) ?([.,]) ?(\d\d)(?= ?[^\w\s.,%]?$| ?€)")
_EURO_CENTS = re.compile(r"(?<=\d)(?:€| ?€ ?[.,])(\d\d)(?![.,]?\d| ?€)")
_KOPECKS = re.compile(r"(?<=\d) ?(руб|р|грн|zł)\.? ?(\d\d) ?(?:коп|к|gr)\b")
_RAISED_CENTS = re.compile(rf"(?<=\d)([.,]) ?([{RAISED}]{{2}})(?![{RAISED}])")
_RAISED_NUMERATOR = re.compile(rf"([{RAISED}]+)[/⁄]([\d₀-₉]+)")
_EXPONENT = re.compile(
    rf"[eE]([-+−]?\d{{1,3}})(?!\w)| ?[x×·*] ?10(?:\^([-+−]?\d{{1,3}})|(⁻?[{RAISED}]{{1,3}}))"
)
_FRACTION = re.compile(rf" ?([{FRACTIONS}])|[ -](\d\d?)[/⁄](\d\d?)(?![\d/])")
_FUEL = re.compile(
    r"(?i)(?:/ ?|\b(?:a|per|pro|le|el|al|por|je|за) )"
    r"(?:l|ltr?|lit(?:re|er|ro)|л|литр|gal|gallon|kwh|升)\b"
)
_FRACTION_OR_SCORE = 'its slash may be a fraction or "out of"; choose a part with re'

# A minus sign; not the hyphen of "SKU-12" or "Shoes - 12".
_MINUS = re.compile(r"(?<![0-9A-Za-zÀ-ӿ%-])(?:[-–负負]|(?:−|零下|minus) ?)$")
_DASH_OR_MINUS = "its dash may or may not be a minus; choose the digits with re"


def read_amount(text: str, locale: str | None, *, whole: bool) -> Decimal:
    text = _with_cents_joined(_ODD_GROUP_MARK.sub("'", normalize(text)))
    if re.fullmatch(r"P(?:[\d.]+[YMWD])*(?:T(?:[\d.]+[HMS])+)?", text):
        raise ValueError("it is a duration; choose a part with re")
    numbers = numbers_in(text)
    if not numbers:
        raise ValueError("it is not a number")
    reader = _Reader(locale, whole=whole)
    index = choose(numbers, locale) if len(numbers) > 1 else 0
    return reader.read(numbers[index], numbers[index + 1] if numbers[index + 1 :] else None)


def _with_cents_joined(text: str) -> str:
    text = _RAISED_NUMERATOR.sub(lambda one: f" {_lowered(one[1])}⁄{_lowered(one[2])}", text)
    text = _RAISED_CENTS.sub(lambda one: one[1] + _lowered(one[2]), text)
    text = _EURO_CENTS.sub(r",\1 €", text)
    text = _KOPECKS.sub(r",\2 \1", text)
    if re.search(r"[$¢-¥\u20a0-\u20cf]", text):
        text = _LOOSE_CENTS.sub(r"\1\2\3", text)
    return " ".join(text.split())


def _lowered(digits: str) -> str:
    return unicodedata.normalize("NFKC", digits).replace("−", "-")


class _Reader:
    """Reads the numbers of one text for one field."""

    def __init__(self, locale: str | None, *, whole: bool) -> None:
        self._locale = locale
        self._whole = whole

    def read(self, number: Number, following: Number | None) -> Decimal:
        refuse_scale_before(number.before, self._locale)
        _refuse_lookalikes(number)
        rest = number.after
        if dash := NO_CENTS.match(rest):
            rest = rest[dash.end() :]
        value, rest = self._magnitude(number, rest, following)
        return -value if is_negative(number, rest, self._locale, whole=self._whole) else value

    def _magnitude(
        self, number: Number, rest: str, following: Number | None
    ) -> tuple[Decimal, str]:
        numeral, leading = number.numeral, number.leading_currency
        if exponent := _EXPONENT.match(rest):
            power = int(_lowered(exponent[1] or exponent[2] or exponent[3]))
            return value_of(numeral).scaleb(power), rest[exponent.end() :]
        if raised := SUPERSCRIPT.match(rest):
            rest = (raised[1] or "") + rest[raised.end() :]
            is_price = bool(leading or number.trailing_currency(rest))
            if (cents := _cents(numeral, _lowered(raised[2]), is_price=is_price)) is not None:
                return Decimal(re.sub(r"\D", "", numeral)) + cents, rest
        if fraction := _fraction(numeral, rest):
            value, rest = fraction
            scale = scale_after(numeral, rest, self._locale, leading)
            return (value.scaleb(scale.power), scale.rest) if scale else (value, rest)
        if scale := scale_after(numeral, rest, self._locale, leading):
            return self._scaled(numeral, scale, leading)
        if following and (shared := self._scale_of_range(number, following)):
            return self._before_scale(numeral, shared).scaleb(shared.power), shared.rest
        currency = leading or number.trailing_currency(rest)
        if not currency and following and is_range(number, following):
            currency = following.trailing_currency(following.after)
        if jiao := re.match(r"[元块塊](\d)[角毛]?(?![\d.]|" + LETTER + ")", rest):
            return value_of(numeral) + Decimal(jiao[1]) / 10, rest[jiao.end() :]  # "9块9"
        if not has_lone_mark(numeral):
            return value_of(numeral), rest
        value = value_with_lone_mark(
            numeral,
            self._locale,
            currency,
            whole=self._whole or bool(NO_CENTS.match(number.after)),
            leads=bool(leading),
            fuel=bool(_FUEL.search(rest[:20])),
        )
        return value, rest

    def _before_scale(self, numeral: str, scale: Scale) -> Decimal:
        if not has_lone_mark(numeral):
            return value_of(numeral)
        if not self._locale and not scale.decimal_mark:
            raise ValueError(f"its {numeral[-4]!r} could mark decimals or thousands; give locale")
        return value_with_lone_mark(numeral, self._locale, "", whole=False, leads=False, fuel=False)

    def _scaled(self, numeral: str, scale: Scale, currency: str) -> tuple[Decimal, str]:
        """Adds up an amount in parts: "3億5,000万", "2 crore 50 lakh", "1万2"."""
        parts = [(self._before_scale(numeral, scale), scale.power)]
        rest = scale.rest
        while parts[-1][1] and (part := re.match(rf"( ?| {AND} ?)(\d+(?:[.,]\d+)?)", rest)):
            digits, tail, power = part[2], rest[part.end() :], parts[-1][1]
            is_joined = not part[1]
            if not is_joined and (scale.is_letter or parts[-1][0] != int(parts[-1][0])):
                break  # "1M 500K" and "1.2万 3千" are two counts each
            if smaller := scale_after(digits, tail, self._locale, currency):
                amount, tail = self._before_scale(digits, smaller), smaller.rest
                # In "2千5百万" the 万 multiplies the 2千 too.
                spans = scale.is_east_asian and power < 4 <= smaller.power
                if spans:
                    parts = _multiplied(parts, smaller.power // 4 * 4)
                elif amount.scaleb(smaller.power) >= 10**power:
                    break
                parts.append((amount, smaller.power))
            elif is_joined and not scale.is_east_asian:
                raise ValueError("it has digits after its scale, which are not read")
            elif is_joined or currency_after(tail)[0] or re.match("[가-힣]", tail):
                amount = Decimal(digits.replace(",", ""))
                if amount >= 10**power:
                    break
                # In Chinese a lone last digit takes the next place: "1万2" is 12,000.
                is_next_place = len(digits) == 1 and not re.match("[円가-힣]", tail)
                parts.append((amount.scaleb(power - 1) if is_next_place else amount, 0))
            elif scale.is_east_asian and power >= 8 and len(digits) > 3:
                raise ValueError("it is not clear what its last digits count")  # "3억 5,000"
            else:
                break
            rest = tail
        return sum((amount.scaleb(power) for amount, power in parts), Decimal()), rest

    def _scale_of_range(self, first: Number, last: Number) -> Scale | None:
        """The range "18-25K" begins at 18,000, but "800-1.2K" at 800."""
        if not is_range(first, last):
            return None
        scale = scale_after(last.numeral, last.after, self._locale, first.leading_currency)
        if not scale:
            return None
        start, end = (self._before_scale(one.numeral, scale) for one in (first, last))
        return scale if start <= end else None


def _multiplied(parts: list[tuple[Decimal, int]], power: int) -> list[tuple[Decimal, int]]:
    return [(amount, own + power if own < 4 else own) for amount, own in parts]


def _refuse_lookalikes(number: Number) -> None:
    """Raises ValueError where the digits are only a part of what the page means."""
    numeral, after = number.numeral, number.after
    if re.match(r":\d\d|([-/])\d\d?\1\d", after) and numeral.isdigit():
        raise ValueError("it is a time or a date; choose a part with re")
    if re.match(r"\^\d|_\d{3}(?!\d)", after) or (numeral == "0" and re.match(r"x\w", after)):
        raise ValueError("it is in a notation that is not read")
    if re.fullmatch("1/[23]|2/3|[13]/4|[1357]/8", number.before + numeral + after):
        raise ValueError(_FRACTION_OR_SCORE)
    if re.fullmatch(r"\d+ \d{3}", numeral):
        ends_name = re.search("[A-Za-z]$", number.before) and currency_after(after)[0]
        begins_count = number.leading_currency in ("USD", "GBP") and re.match(" [a-z]{4}", after)
        if ends_name or begins_count:  # "PS5 499 €", "$25 120 sold"
            raise ValueError("it is not clear whether it is one number or two; choose with re")
    if re.match(r" and a (?:half|quarter)| ?[个個]半|·\d", after):
        raise ValueError("it has a fraction in a form that is not read")
    cents = r" \d\d" if number.leading_currency else r" ?[€$] ?\d\d"
    if re.fullmatch(cents, after) and numeral.isdigit():
        raise ValueError("it is not clear whether it is two numbers or one with cents")
    if re.fullmatch(r"\.\d{3,}", numeral) and number.leading_currency == "INR":
        raise ValueError("its dot may or may not mark decimals; choose the digits with re")


def _cents(numeral: str, raised: str, *, is_price: bool) -> Decimal | None:
    """What raised digits add to a number; None if they mark a footnote."""
    has_decimals = bool(re.search(r"[.,]\d\d?$", numeral))
    if is_price and not has_decimals and len(raised) == 2:
        return Decimal(raised) / 100
    # Fuel is priced with a raised 9 for nine tenths of a cent.
    if (has_decimals and raised != "9") or (is_price and not has_decimals and len(raised) == 1):
        return None
    if has_lone_mark(numeral) or (len(numeral) > 3 and len(raised) == 1 and not has_decimals):
        return None
    raise ValueError("its raised digits may be decimals, a power or a footnote; choose with re")


def _fraction(numeral: str, rest: str) -> tuple[Decimal, str] | None:
    """For "2½", "1 1/4" and "1⁄2". In "8.5/10" and "4/5" the slash means "out of"."""
    if alone := re.match(r"([/⁄])([1-9]\d?)(?![\d/])", rest):
        tail = rest[alone.end() :]
        if numeral.isdigit() and alone[1] == "⁄":
            return Decimal(numeral) / int(alone[2]), tail
        is_proper = numeral.isdigit() and 0 < int(numeral) < int(alone[2])
        if is_proper and tail and int(alone[2]) in (2, 3, 4, 8, 16, 32):
            raise ValueError(_FRACTION_OR_SCORE)
    found = _FRACTION.match(rest)
    if not found:
        return None
    top, bottom = map(int, _lowered(found[1]).split("⁄") if found[1] else found.group(2, 3))
    if not found[1] and not 0 < top < bottom:
        return None
    if not re.fullmatch(r"\d*", numeral) or not (found[1] or bottom in (2, 3, 4, 8, 16, 32, 64)):
        raise ValueError("it is not clear whether the fraction belongs to it; choose with re")
    return Decimal(numeral or 0) + Decimal(top) / bottom, rest[found.end() :]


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
