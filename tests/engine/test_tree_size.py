"""Bodies whose trees would be out of all proportion."""

import random

import pytest

from crawld import Response
from crawld.selector import DocumentError, tree_size
from crawld.selector.tree_size import MB, parse_html
from tests.support.site import page

ROW = b"<div><p>word <b>word</b></p></div>"
MANY_ATTRIBUTES = " ".join(f"a{number}" for number in range(2000))
SMALL_AND_HUGE = {
    "font": "".join(f'<p><font color="#{number:06x}">text' for number in range(3000)),
    "others": "".join(f"<li><{('i', 'EM', 'u')[n % 3]} id={n}>x</li>" for n in range(3000)),
    "in a template": "<template>" + "".join(f"<p><b id={n}>x" for n in range(3000)),
    "many attributes": f"<p><b {MANY_ATTRIBUTES}>" + "<p>x" * 3000,
    "a long attribute": f"<p><a href={'x' * 100_000}>" + "<p>x" * 5000,
}


def response(body, content_type="text/html"):
    body = body.encode() if isinstance(body, str) else body
    return Response("http://site.test/", 200, {"Content-Type": content_type}, body)


@pytest.mark.parametrize("case", SMALL_AND_HUGE)
def test_a_small_page_that_makes_a_huge_tree_is_refused_by_name(case):
    with pytest.raises(DocumentError, match=r"tree of more than \d+ MB.*never closed"):
        response(SMALL_AND_HUGE[case]).css("p")


def test_the_parse_stops_at_the_limit_and_leaves_the_body_alone():
    html = SMALL_AND_HUGE["font"].encode()
    _, size = tree_size._allocator.parse(html, 5 * MB, {})
    assert 5 * MB < size < 6 * MB
    assert html == SMALL_AND_HUGE["font"].encode()


def test_a_parse_can_be_stopped_anywhere():
    tags = [b"<template>", b"</template>", b"<table>", b"<td>", b"<b a=1>", b"<svg>", b"x&amp;"]
    html = b"".join(random.Random(1).choices([*tags, b"<!-- -->", b"<p>"], k=6000))
    limits = range(0, 900_000, 8000)
    assert all(tree_size._allocator.parse(html, limit, {})[1] > limit for limit in limits)


def test_a_few_hundred_unclosed_tags_are_read():
    fonts = "".join(f'<p><font color="#{number:06x}">text' for number in range(300))
    assert len(response(fonts).css("p")) == 300


def test_a_tree_is_measured():
    tree, size = parse_html(ROW * 10_000)
    assert len(tree.tags("b")) == 10_000
    assert 5 * MB < size < 10 * MB


@pytest.mark.parametrize(
    ("what", "read"),
    [
        ("page would", lambda: response(ROW * 20_000).css("p")),
        ("copy of it for XPath", lambda: response(ROW * 6000).xpath("//p")),
        ("XML", lambda: response(f"<r>{'<a/>' * 100_000}</r>", "text/xml").css("a")),
        ("JSON", lambda: response(f"[{'{},' * 100_000}1]", "application/json").json()),
        ("text", lambda: [one.text for one in response("<u>" * 60 + "x" * 10**5).css("u")]),
        ("links", lambda: response(f"<base href=/{'x' * 9000}/>{'<a href=a>' * 900}").urljoin("a")),
    ],
)
def test_any_kind_of_tree_is_refused_past_the_limit(monkeypatch, what, read):
    read()
    monkeypatch.setattr(tree_size, "TREE_LIMIT", 10 * MB)
    with pytest.raises(DocumentError, match=f"{what}.* more than 10 MB.*max_size"):
        read()


@pytest.mark.parametrize(("max_size", "titles"), [("1MB", ["Home"]), ("2MB", ["Dense", "Home"])])
def test_a_refusal_costs_one_page_and_max_size_lifts_it(sim, monkeypatch, max_size, titles):
    monkeypatch.setattr(tree_size, "TREE_LIMIT", MB)
    sim.pages |= {"/": page("Home", "/dense"), "/dense": b"<title>Dense</title>" + ROW * 20_000}
    assert sim.titles(sim.crawl(f'http = {{ delay = 0, max_size = "{max_size}" }}')) == titles
