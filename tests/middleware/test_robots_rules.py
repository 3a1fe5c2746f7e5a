import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawld.http.urls import normalize
from crawld.middleware.robots import Rules, robots_text


def rules(text, token="crawld"):
    return Rules(robots_text(text.encode() if isinstance(text, str) else text), token, 0)


def allows(text, path):
    return rules(text).allows(normalize(f"http://s{path}"))


@pytest.mark.parametrize(
    ("agent", "applies"),
    [
        *((agent, True) for agent in ("crawld/2.5", "CRAWLD (news)", "crawld*", "crawld # us")),
        *((agent, True) for agent in ("*", "* and all others")),
        *((agent, False) for agent in ("c", "craw", "crawlder", "crawld-news", "crawld_x")),
        *((agent, False) for agent in ("crawld2", "my-crawld", "other/crawld", "*bot", "", "爬虫")),
    ],
)
def test_a_group_applies_to_whole_product_tokens(agent, applies):
    assert allows(f"User-agent: {agent}\nDisallow: /", "/page") != applies


@pytest.mark.parametrize(
    ("lines", "forbidden"),
    [
        ("U crawld|D /a|U other|D /b|U Crawld/1|D /c", "ac"),
        ("U *|D /a|U other|D /b|U *|D /c", "ac"),
        ("U *|D /|U crawld", ""),
        ("U *|D /|U crawld|D |U other|D /b", ""),
        ("D /a|U crawld||U other|D /b", "b"),
        ("U crawld|Sitemap: /map|Host: x|Crawl-delay: 1|Noindex: /c|U other|D /a", "a"),
        ("useragent crawld|DISALLOW : /a # /b|\tdissallow:/c|Disallowed: /b", "ac"),
        ("U *|# \x0c\u2028Disallow: /a|D b", ""),
    ],
)
def test_groups_are_told_apart_and_joined(lines, forbidden):
    text = lines.replace("U ", "User-agent: ").replace("D ", "Disallow: ").replace("|", "\r\n")
    assert "".join(name for name in "abc" if not allows(text, f"/{name}")) == forbidden


@pytest.mark.parametrize(
    ("rule", "matched", "unmatched"),
    [
        ("/%D6%D0", "/%d6%d0/1", "/%CE%C4"),
        ("/%ff", "/%FF", "/%EF%BF%BD"),
        ("/商品".encode("gbk"), "/%C9%CC%C6%B7", "/%D0%C2%CE%C5"),
        ("/товар", "/%d1%82овар", "/Товар"),
        ("/%7Eme/%41", "/~m%65/A", "/~me/a"),
        ("/a b", "/a%20b", "/a+b"),
        ("/a%2Fb", "/a%2fb", "/a/b"),
        ("/a/b", "/a/b", "/a%2Fb"),
        ("/*?", "/a?", "/a%3F#?"),
        ("/go?to=https://x.test", "/go?to=https%3A%2F%2Fx.test", "/go?to=http://x.test"),
        ("/go?to=%2Fx", "/go?to=/x", "/go?to=%252Fx"),
        ("/*%2F", "/go?to=%2f", "/go/to"),
        ("/star-%2A", "/star-*", "/star-s"),
        ("/cost-%24", "/cost-$5", "/cost-"),
        ("/a$b", "/a$b", "/a"),
        ("/a$", "/a#top", "/a$"),
        ("*.pdf$", "/a.pdf/b.pdf", "/a.pdf?x"),
        ("/ab*b$", "/abb", "/ab"),
        ("/a;v=1", "/a;v=1", "/a"),
        ("//a", "//a", "/a"),
        ("/r", "/robots.txt.old", "/robots.txt"),
    ],
)
def test_a_rule_matches_bytes_however_they_are_escaped(rule, matched, unmatched):
    text = b"User-agent: *\nDisallow: " + (rule if isinstance(rule, bytes) else rule.encode())
    assert (allows(text, matched), allows(text, unmatched)) == (False, True)


@pytest.mark.parametrize(
    ("allow", "disallow", "path", "is_allowed"),
    [
        ("/a", "/a", "/a", True),
        ("/a", "/%61", "/a", True),
        ("/a", "/a/", "/a/b", False),
        ("/$", "/", "/", True),
        ("/page", "/*.html", "/page.html", False),
        ("/a/index.html", "/", "/a/", False),
    ],
)
def test_the_longest_rule_wins_and_allow_wins_a_tie(allow, disallow, path, is_allowed):
    assert allows(f"User-agent: *\nDisallow: {disallow}\nAllow: {allow}", path) == is_allowed


@given(st.text("ab*", max_size=7), st.sampled_from(["", "$"]), st.text("ab", max_size=7))
def test_wildcards_mean_what_a_regex_would(pattern, anchor, path):
    expected = re.match(pattern.replace("*", ".*") + anchor, path) is None
    assert allows(f"User-agent: *\nDisallow: /{pattern}{anchor}", f"/{path}") == expected


def test_many_wildcards_do_not_backtrack():
    assert allows(f"User-agent: *\nDisallow: /{'*a' * 500}b", f"/{'a' * 4000}")


def test_a_crawl_delay_is_for_the_agents_named_above_it():
    text = "User-agent: a\nCrawl-delay: 9\nUser-agent: b\nCrawl-delay: .5\nCrawl-delay: nan"
    assert [rules(text, token).crawl_delay for token in "abc"] == [9, 0.5, 0]
