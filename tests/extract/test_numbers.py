import subprocess
import sys

import pytest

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


def read(text, locale=None):
    try:
        return to_float(text, locale)
    except ValueError as cause:
        return str(cause)


KINDS = {
    "marks": {
        "7,654,321.875": 7654321.875,
        "7.654.321,875": 7654321.875,
        "₹4,56,789.50": 456789.5,
        "٩٨٬٧٦٥٫٢٥": 98765.25,
        "١٫٢٥٠": 1.25,
        "Fr. 3’120.40": 3120.4,
        "3´120.40": 3120.4,
        "€4\u2060,\u200b150.10": 4150.1,
        ",80 €": 0.8,
        "£.75": 0.75,
        "3 450,00 Kč": 3450,
        "1.750,- €": 1750,
        "¥2,480-": 2480,
        "๑,๒๙๐ บาท": 1290,
    },
    "dots of abbreviations": {"Rs.315": 315, "रु.315": 315, "S/.31": 31, "No.8": 8, "kr.9,95": 9.95},
    "three decimals": {"BHD 4.250": 4.25, "4.250 د.ك": 4.25, "₺4.250": 4250, "€ 425.000": 425000},
    "cents": {"£8⁹⁵": 8.95, "8€95": 8.95, "8, 95 €": 8.95, "8 руб. 95 коп.": 8.95, "8块9": 8.9},
    "fractions": {"3¾ in": 3.75, "¼ tsp": 0.25, "2 3/8 in": 2.375, "7.5/10": 7.5, "3/5 stars": 3},
    "exponents": {"4.1e-2 g": 0.041, "4×10³ m": 4000, "4 x 10^-2": 0.04, "3e étage": 3},
    "neighbours": {
        "2 mugs for £14": 14,
        "2件 88元": 88,
        "Size 10, 25 €": 25,
        "14 € 3 left": 14,
        "-30% 14,99 €": 14.99,
        "6 à 2,50 €": 2.5,
        "950 Sq Ft 2 baths": 950,
        "Площадь, м²: 62": 62,
        "A4, 250 sheets": 250,
        "(64 answers)": 64,
        "(64)": 64,
    },
    "signs": {"-EUR 4.10": -4.1, "CHF-4.10": -4.1, "-R$ 4,10": -4.1, "零下4度": -4, "4€-7€": 4},
    "scales": {
        "Rs 3.5 crore": 3.5e7,
        "₹35 L": 3.5e6,
        "2 lakh crore": 2e12,
        "1,5 Mrd. Euro": 1.5e9,
        "1,5 M€": 1.5e6,
        "3 mil millones": 3e9,
        "4,5 mil": 4500,
        "4,5 mil. Kč": 4.5e6,
        "4,5 тыс. отзывов": 4500,
        "4,5К": 4500,
        "٤ ملايين": 4e6,
        "4.5 ล้านบาท": 4.5e6,
        "Rp 4,5 jt": 4.5e6,
        "조회수 7.1만회": 71000,
        "7.1w播放": 71000,
        "€7.1m": 7.1e6,
        "7.1m followers": 7.1e6,
    },
    "amounts in parts": {
        "4千5百万円": 4.5e7,
        "2兆3000億円": 2.3e12,
        "2억 3,000만원": 2.3e8,
        "2 млн 300 тыс. руб.": 2.3e6,
        "۲ میلیون و ۳۰۰ هزار تومان": 2.3e6,
        "2万3円": 20003,
        "2M 300K": 2e6,
    },
    "units that look like scales": {
        "349Kč": 349,
        "7.1m": 7.1,
        "7 w": 7,
        "45W 快充": 45,
        "2 L": 2,
        "$5 bill": 5,
        "€3,49 Bio": 3.49,
        "340 조회": 340,
        "14K gold": 14,
        "$9 T-shirt": 9,
        "6 Bio Eier": 6,
        "80 m²": 80,
    },
    "ranges": {
        "30-45K": 30000,
        "2-3万元": 20000,
        "9000-1.5万": 9000,
        "от 2 до 3 млн": 2e6,
        "$3 to $4 million": 3e6,
        "£15–£30": 15,
        "15 - 30 €": 15,
        "Phone 15 - 899 €": 899,
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_what_pages_print(kind):
    assert {text: read(text) for text in KINDS[kind]} == KINDS[kind]


@pytest.mark.parametrize(
    ("text", "locale", "number"),
    [
        ("2,750", "ES-mx", 2750),
        ("2,750", "es", 2.75),
        ("2,750", "te", 2750),
        ("KSh 2,750", "sw", 2750),
        ("2,750", "de-XX", 2.75),
        ("2.75", "de", 2.75),
        ("€1.729", "en-IE", 1.729),
        ("€ 1.729", "nl", 1729),
        ("-R45.10", "en-ZA", -45.1),
        ("2,5 B", "tr", 2500),
        ("Rp 2 M", "id", 2e9),
        ("2 billions", "fr", 2e12),
    ],
)
def test_what_a_locale_settles(text, locale, number):
    assert to_float(text, locale) == number


@pytest.mark.parametrize(
    ("hint", "texts"),
    [
        ("give locale", ["$2.879", "€1.729", "1,729 €", "1.729 € per litre", "OMR 4,250"]),
        ("give locale", ["Rp 2 M", "2,5 bln zł", "$2.5 mil", "2.750 Mio. €", "300 K", "$90 MA"]),
        ("with re", ["(980.00)", "Net: ($98)", "98.10-", "▲98円", "Fr. -.80", "3/4 cup"]),
        ("with re", ["PT20M", "9:15", "2026/01/05", "$2.87⁹", "5²", "PS5 449 €", "7" * 1001]),
        ("not clear", ["$24 95", "24 95 €", "2.5w", "2700K", "2 миллионах", "2억 3,000"]),
        ("not read", ["2k5", "2万五", "2 and a half", "0x2A"]),
        ("odd places", ["10.0.0.1", "1,23,4", "6'2"]),
    ],
)
def test_a_doubtful_number_is_declined_with_a_hint(hint, texts):
    assert [text for text in texts if hint not in str(read(text))] == []


def test_plain_values_load_no_language_data():
    code = """if True:
        import sys
        from crawld.extract.dates import to_date
        from crawld.extract.numbers import to_float
        print(to_float("£51.77"), to_float("1.234,50 €"), to_date("2026-01-05T09:30Z"))
        print({"babel", "dateparser"} & set(sys.modules))
        """
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["51.77", "1234.5", "2026-01-05T09:30:00+00:00", "set()"]
