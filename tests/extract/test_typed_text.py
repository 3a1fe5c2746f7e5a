"""Numbers and dates that depend on markup, and the examples in their page of the manual."""

import logging
import re
from pathlib import Path

import pytest

from crawld.config.pages import FieldRule
from crawld.extract.fields import Fields, Tally
from crawld.extract.rows import Page
from crawld.stats import Stats
from tests.extract.pages import respond

MANUAL = Path(__file__).parents[2] / "docs/numbers-and-dates.md"


def item(markup, stats=None, **rules):
    rules = {name: FieldRule.model_validate({"css": "div", **one}) for name, one in rules.items()}
    fields = Fields("page", rules, None, Tally(stats or Stats(), logging.getLogger("fields")))
    return fields.read(Page(respond(f"<div>{markup}</div>")), {})


def value(markup, type, **rule):
    return item(markup, value={"type": type, **rule})["value"]


@pytest.mark.parametrize(
    ("markup", "number"),
    [
        ("<sup>£</sup>1,349<sup>50</sup>", 1349.5),
        ("1.349<sup>50</sup>&nbsp;zł", 1349.5),
        ("18<sup>,50</sup> €", 18.5),
        ("18<sup>€50</sup>", 18.5),
        ("£18 <sup><b>50</b></sup>", 18.5),
        ("<b>1.349</b><i class='price__cents'>50</i>", 1349.5),
        ("£18<small>50</small>", 18.5),
        ("£18<small>50 sold</small>", 18),
        ("£18.50<sup>2</sup>", 18.5),
        ("£18<sup>2</sup>", 18),
        ("8,120,400<sup><a>3</a></sup>", 8120400),
        ("<sup>2</sup>180", 180),
        ("64 m<sup>2</sup>", 64),
        ("3×10<sup>-2</sup> g", 0.03),
        ("3<sup>1</sup>/<sub>4</sub> in", 3.25),
        ("<p>£18</p><p>340 sold</p>", 18),
        ("18<br>340", 18),
        ("<b>£18.50</b><b>20% off</b>", 18.5),
        ("<b>18 €</b><b>34 avis</b>", 18),
        ("18<span> </span>340 ₽", 18340),
        ("<i>3</i><i>4</i><i>0</i>", 340),
        ("3<!-- -->4<wbr>0", 340),
        ("<b>1.8</b><i>万</i>", 18000),
        ("<s>24 €</s><ins>18 €</ins>", 18),
        ("<s>£24</s> -25%", 24),
        ("18<sup>50</sup>", None),
        ("<p>£18</p><p>M</p>", None),
    ],
)
def test_numbers_in_markup(markup, number):
    assert value(markup, "float") == number


@pytest.mark.parametrize(
    ("markup", "date"),
    [
        ("<time datetime='2019-04-02'>7 years ago</time>", "2019-04-02"),
        ("By Jo, <time datetime='2019-04-02T08:00Z'>2 Apr</time>", "2019-04-02T08:00:00+00:00"),
        ("<time datetime='2019-04-02'></time>", "2019-04-02"),
        ("<time datetime='2019-04-02'>2 April 2019 08:15</time>", "2019-04-02T08:15:00"),
        ("<time datetime='PT5M'>2 April 2019</time>", "2019-04-02"),
        ("<time datetime='2019-04-02'>Tue</time> <time datetime='2019-04-03'>Wed</time>", None),
        ("<b>2019-4-2</b><b>5 views</b>", "2019-04-02"),
        ("<b>Jo</b><b>April 2, 2019</b><b>8:15 pm</b><b>Share</b>", "2019-04-02T20:15:00"),
    ],
)
def test_dates_in_markup(markup, date):
    assert value(markup, "date") == date


def test_re_and_format_see_the_plain_text():
    markup = "<time datetime='2019-04-02'>03.05.2020</time>"
    assert value(markup, "date", format="%d.%m.%Y") == "2020-05-03"
    assert value("£18<sup>50</sup>", "int", re=r"\d+") == 1850


def test_reading_markup_leaves_the_page_as_it_was():
    read = item("£18<sup>50</sup>", price={"type": "float"}, source={"type": "html"})
    assert read == {"price": 18.5, "source": "<div>£18<sup>50</sup></div>"}


def test_digits_that_may_not_belong_together_are_counted_and_logged(caplog):
    stats = Stats()
    assert item("<b>£18</b><b>50</b>", stats, price={"type": "float"}) == {"price": None}
    assert stats.get_value("fields/unconvertible/page.price") == 1
    assert "cannot read '£1850': its elements may hold one number or two" in caplog.text


@pytest.mark.parametrize(("section", "type"), [("Numbers", "float"), ("Dates", "date")])
def test_the_examples_in_the_manual(section, type):
    text = MANUAL.read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?`) \|(?: (?:`(.*?)` )?\|)? `([^`]*)` \|", text, re.MULTILINE)
    assert len(rows) == text.count("\n| `") > 10
    for examples, locale, written in rows:
        expected = None if written == "null" else float(written) if type == "float" else written
        for example in re.findall("`(.*?)`", examples):
            assert value(example, type, **({"locale": locale} if locale else {})) == expected, (
                example
            )
