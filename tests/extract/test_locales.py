"""What Babel writes in a locale is read back as the same value, or declined; never as another."""

import contextlib
from datetime import datetime
from decimal import Decimal

from babel import dates, numbers
from hypothesis import given, settings
from hypothesis import strategies as st

from crawld.extract.dates import to_date
from crawld.extract.locales import LANGUAGES, territory
from crawld.extract.numbers import to_float, to_int

USUAL = " ".join(LANGUAGES.values()).replace("-", "_").split()
OTHERS = """af am ar_EG ar_KW az de_AT de_CH en_GB en_IN en_ZA es_CL es_MX fil fr_CA fr_CH km mn mr
    ms my ne pt_PT si sr_Latn uz zh_HK zu""".split()  # noqa: SIM905

locales = st.sampled_from(USUAL + OTHERS)
amounts = st.integers(-(10**11), 10**11).map(lambda cents: Decimal(cents) / 100)
moments = st.datetimes(datetime(1990, 1, 1), datetime(2040, 1, 1)).map(
    lambda moment: moment.replace(second=0, microsecond=0)
)
many = settings(max_examples=250, derandomize=True, database=None)


def or_none(read, text, locale):
    with contextlib.suppress(ValueError):
        return read(text, locale=locale)
    return None


@many
@given(amounts, locales, st.sampled_from(["latn", "default"]))
def test_numbers(amount, locale, digits):
    text = numbers.format_decimal(amount, locale=locale, numbering_system=digits)
    assert or_none(to_float, text, locale) in (float(amount), None), text
    if locale in USUAL:
        assert to_float(text, locale) == float(amount), text


@many
@given(amounts, locales, st.sampled_from(["USD", "EUR", "JPY", "KWD", None]))
def test_prices(amount, locale, currency):
    currency = currency or numbers.get_territory_currencies(territory(locale))[0]
    amount = round(amount, numbers.get_currency_precision(currency))
    text = numbers.format_currency(amount, currency, locale=locale)
    assert or_none(to_float, text, locale) in (float(amount), None), text
    if locale in USUAL and currency == "EUR":
        assert to_float(text) == float(amount), text


@many
@given(st.integers(11, 99), st.integers(2, 11), locales, st.sampled_from(["short", "long"]))
def test_numbers_with_scales(digits, power, locale, width):
    count = digits * 10**power
    text = numbers.format_compact_decimal(
        count, format_type=width, locale=locale, fraction_digits=1
    )
    assert or_none(to_int, text, locale) in (count, None), text


def test_millions_in_words_need_no_locale():
    for locale in USUAL:
        text = numbers.format_compact_decimal(
            2_500_000, format_type="long", locale=locale, fraction_digits=1
        )
        assert to_int(text) == 2_500_000, text


@many
@given(moments, locales, st.sampled_from(["short", "medium", "long", "full"]))
def test_dates_and_times(moment, locale, width):
    day = dates.format_date(moment, width, locale)
    text = f"{day} {dates.format_time(moment, 'short', locale=locale)}"
    right = (moment.isoformat(), moment.date().isoformat(), None)
    assert or_none(to_date, text, locale) in right, text
    if locale in USUAL and width in ("long", "full"):
        assert to_date(text, locale=locale) == moment.isoformat(), text
        assert or_none(to_date, text, None) in right, text


PIECES = """0 1 12 250 2026 99999999999999999999999999999999 . , : - / ( ) + ' $ € % ² ½ e k M
    万 千 조 年 月 日 点 May pm ET UTC ago тыс ล้าน""".split()  # noqa: SIM905


@many
@given(st.lists(st.sampled_from([*PIECES, " "]), max_size=12).map("".join), st.none() | locales)
def test_any_text_gives_a_value_or_a_cause(text, locale):
    for read, kind in ((to_int, int), (to_float, float), (to_date, str)):
        assert isinstance(or_none(read, text, locale), kind | None)
