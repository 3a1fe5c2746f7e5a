import pytest

from crawld.extract.dates import to_date
from crawld.extract.numbers import to_float, to_int


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("£1,234.50", 1234.5),
        ("1.234,50 €", 1234.5),
        ("¥12,800", 12800),
        ("1\u202f234,50 ₽", 1234.5),
        ("CHF 1'234.50", 1234.5),
        ("￥１２．５元", 12.5),
        ("1.234 €", 1234),
        ("51.507", 51.507),
        ("0.125 kg", 0.125),
        ("1.250 kg", 1.25),
        ("$0.125", 0.125),
        ("-0.128", -0.128),
        ("−3,5 °C", -3.5),
        ("-$5.20", -5.2),
        ("$-5.20", -5.2),
        ("SKU-12", 12),
        ("Shoes - 12", 12),
        ("1e-3", 0.001),
        ("4.5 out of 5", 4.5),
        ("12.5%", 12.5),
        ("1.2万", 12000),
        ("3亿元", 3e8),
        ("2千万", 2e7),
        ("1.5百万元", 1.5e6),
        ("1万2000円", 12000),
        ("3億5,000万円", 3.5e8),
        ("1万2", 12000),
        ("2万千瓦", 20000),
        ("3万米", 30000),
        ("500千卡", 500),
        ("$1.5 Million", 1.5e6),
        ("£1.2bn", 1.2e9),
        ("2.3B views", 2.3e9),
        ("512B", 512),
        ("5千克", 5),
        ("1.5k views", 1500),
        ("5 km", 5),
        (7, 7),
    ],
)
def test_numbers(text, number):
    assert to_float(text) == number


def test_a_locale_settles_a_lone_mark():
    assert (to_float("1.234", "de"), to_float("1,234", "de")) == (1234, 1.234)
    assert (to_float("$3.499", "en-US"), to_float("1,234", "zh")) == (3.499, 1234)


@pytest.mark.parametrize(
    ("text", "number"),
    [("In stock (22 available)", 22), ("1.234", 1234), ("12.00", 12), (3.0, 3), (True, 1)],
)
def test_whole_numbers(text, number):
    assert to_int(text) == number
    assert to_int("9007199254740993") == 9007199254740993


@pytest.mark.parametrize(
    "text", ["sold out", "Free shipping", "4.5", "9" * 30, "1" * 5000, {"a": 1}, float("nan")]
)
def test_what_is_not_a_whole_number_is_refused(text):
    with pytest.raises(ValueError, match=r"^it "):
        to_int(text)


@pytest.mark.parametrize(
    ("text", "options", "date"),
    [
        ("2026年1月5日", {}, "2026-01-05"),
        ("2026年1月5日 09:30", {"locale": "zh-CN"}, "2026-01-05T09:30:00"),
        ("发布时间：2026-01-05 09:30　来源：新华网", {}, "2026-01-05T09:30:00"),
        ("[财经] 2026年1月5日 下午3:20 作者：李" + " 字体：大" * 30, {}, "2026-01-05T15:20:00"),
        ("ID 7 | 2026/01/05 3:20 PM +08:00 | 12 views", {}, "2026-01-05T15:20:00+08:00"),
        ("2026-01-05T09:30:00-05:00 by Ann", {}, "2026-01-05T09:30:00-05:00"),
        ("2026-01-05" + " " * 980 + "by Ann", {}, "2026-01-05"),
        ("Published: 5 January 2026", {}, "2026-01-05"),
        ("更新：2026.1.5 阅读 12", {}, "2026-01-05"),
        ("2026/1/5", {"locale": "de"}, "2026-01-05"),
        ("2026-01-05T09:30:00Z", {}, "2026-01-05T09:30:00+00:00"),
        ("Mon, 05 Jan 2026 09:30:00 +0800", {}, "2026-01-05T09:30:00+08:00"),
        ("January 5th, 2026", {}, "2026-01-05"),
        ("5 января 2026", {}, "2026-01-05"),
        ("25/01/2026", {}, "2026-01-25"),
        ("05/01/2026", {"locale": "en-GB"}, "2026-01-05"),
        ("01/05/2026", {"locale": "en_US"}, "2026-01-05"),
        ("05.01.26", {"format": "%d.%m.%y"}, "2026-01-05"),
        ("5 März 2026", {"format": "%d %B %Y", "locale": "de"}, "2026-03-05"),
        (1767605400, {}, "2026-01-05T09:30:00+00:00"),
        ("1767605400000", {}, "2026-01-05T09:30:00+00:00"),
    ],
)
def test_dates(text, options, date):
    assert to_date(text, **options) == date


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("01/02/2026", {}, "give format or locale"),
        ("Published: 01/02/2026", {}, "give format or locale"),
        ("2026-01-05 至 2026-01-09", {}, "several dates"),
        ("日期：2026-01-05 25:70", {}, "not a date"),
        ("No. 1234-5-6", {}, "not a date"),
        ("coming soon", {}, "not a date"),
        ("March 2026", {}, "not a date"),
        ("12", {}, "not a date"),
        ("2026-02-30", {}, "not a date"),
        ("2026-13-01", {}, "not a date"),
        ("2026-01-05", {"format": "%d.%m.%Y"}, "does not fit the format"),
        ("5 May 2026", {"locale": "xx"}, "not a known locale"),
    ],
)
def test_a_doubtful_date_is_not_guessed(text, options, cause):
    with pytest.raises(ValueError, match=cause):
        to_date(text, **options)
