import pytest

from crawld.selector import evaluator
from crawld.selector.expression import Expression

NAMES = {
    "price": 12.5,
    "价格": 3,
    "name": " Green tea ",
    "none": None,
    "tags": ["a", "b"],
    "shop": {"city": "北京", "items": [1, 2], "_id": 7},
    "rows": [{"n": 1}, {"n": 4}],
    "long": "x" * 200_000,
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price > 10 and 价格 < 4", True),
        ("1 < 价格 <= 3", True),
        ("round(price * 价格 / 7, 2)", 5.36),
        ("2 ** 10 % 1000 // 5", 4),
        ("name.strip().upper() + '-' + shop.city", "GREEN TEA-北京"),
        ("[shop.items[-1], shop['city'], shop._id]", [2, "北京", 7]),
        ("[shop.absent.deeper, tags[5], unknown]", [None] * 3),
        ("[none > 1, none + 1, -none, len(none), none.upper(), max(1, none)]", [None] * 6),
        ("[none == null, none is None, not none, none or 5]", [True, True, True, 5]),
        (
            "['a' in tags, 'x' in none, 'x' not in none, 'b' in ('a', 'c')]",
            [True, None, True, False],
        ),
        ("sum(row.n for row in rows if row.n > 1)", 4),
        ("[min(shop.items), max([]), sum([]), [x for x in none]]", [1, None, 0, None]),
        ("'/'.join(name.split()[:1] + tags)", "Green/a/b"),
        ("name.partition('n')", [" Gree", "n", " tea "]),
        ("name.strip().startswith(('Red', 'Green'))", True),
        (
            r"[matches('\d', name), matches('(?i)TEA', name), matches(name, 'tea')]",
            [False, True, True],
        ),
        (
            r"[sub(r'(\w+) (\w+)', r'\2 \1', name), sub(name, '\s', '')]",
            [" tea Green ", "Greentea"],
        ),
        ("md5('茶')", "a001ed1cf190f9795d4d3fa6700bfd2b"),
        (
            "[f'{价格:03d}/{price}', f'{none}', str(true), int('12')]",
            ["003/12.5", None, "true", 12],
        ),
        ("{'a': true if price else false}", {"a": True}),
        ("len(long + long)", 400_000),
        ("price\n  + 1  # with tax", 13.5),
    ],
)
def test_values(text, expected):
    assert Expression(text).evaluate(NAMES) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name.__class__", "only JSON values"),
        ("{price} + 1", "needs no braces"),
        ("price ? 1 : 2", "write a if test else b"),
        ("name.contains('a')", "write 'part' in text"),
        ("__import__('os')", "no function '__import__'"),
        ("open('job.toml')", "no function 'open'"),
        ("name.format(1)", "no string method 'format'"),
        ("tags.append(1)", "no string method 'append'"),
        ("name.uper()", "did you mean 'upper'"),
        ("(lambda: 1)()", "not allowed"),
        ("(a := 1)", "not allowed"),
        ("[*tags]", "not allowed"),
        ("name.split(sep=' ')", "not allowed"),
        ("1 << 2", "not allowed"),
        ("import os", "not an expression"),
        ("price = 1", "write == to compare"),
        ("price > 1 && true", "write and, or and not"),
        ("price ＞ 1", "ASCII punctuation"),
        ("name is 'a'", "write =="),
        ("len()", "cannot take 0 arguments"),
        ("matches('(', name)", "not a valid regex"),
        (r"sub('(a)', '\1', name)", "need an r"),
        ("-" * 60 + "1", "nests deeper"),
        ("1 + " * 600 + "1", "longer than the limit"),
    ],
)
def test_what_cannot_be_written(text, cause):
    with pytest.raises(ValueError, match=cause):
        Expression(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("price / 0", "division by zero"),
        ("'12' == 12", "'12' is text and 12 a number"),
        ("12.5 != '12.50'", "'12.50' is text and 12.5 a number"),
        ("'7' in [5, 7]", "'7' is text and 7 a number"),
        ("'7' > 5", "'7' is text and 5 a number"),
        ("'2026-01-05T09:30:00' > '2026-1-1'", "'2026-1-1' needs the form 2026-01-05"),
        ("'2026/01/01' < '2026-01-05'", "'2026/01/01' needs the form 2026-01-05"),
        ("name > 1", "is text and 1 a number"),
        ("name * 10", "needs numbers"),
        ("'%9999999999d' % 1", "needs numbers"),
        ("name.upper", "only an object"),
        ("tags.upper()", "needs text"),
        ("9 ** 9 ** 9", "range"),
        ("2 ** 63 * 4", "64 bits"),
        ("float('nan')", "cannot hold"),
        ("long.replace('x', long)", "builds more"),
        ("long.join(long)", "builds more"),
        ("name.zfill(10 ** 12)", "builds more"),
        ("sub('x', long, long)", "builds more"),
        ("[long for x in long[:1000]]", "builds more"),
        ("[long[1:] for x in long[:1000]]", "builds more"),
        ("[x for x in long]", "too many"),
        ("f'{1:9999999999}'", "not a format"),
        ("matches('((a{999}){999}){999}', name)", "too large"),
        ("matches('(x+x+)+y', long + 'zy')", "longer than the limit"),
        ("[long.count('xy') + long.count('yx') for x in long[:9000]]", "longer than the limit"),
    ],
)
def test_what_fails_on_a_page(text, cause, monkeypatch):
    if "longer" in cause:
        monkeypatch.setattr(evaluator, "MAX_SECONDS", 0.02)
    with pytest.raises(ValueError, match=cause):
        Expression(text).evaluate(NAMES)


def test_its_names_leave_out_functions_constants_and_loop_variables():
    assert Expression("sum(r.n * tax for r in rows) or len or null").names == ["rows", "tax", "len"]
