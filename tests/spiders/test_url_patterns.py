"""A regex for URLs may be written in the site's own script."""

import re
from urllib.parse import quote, unquote

import pytest

from crawld.http.url_patterns import found_in
from crawld.http.urls import normalize
from tests.support.site import page


@pytest.mark.parametrize(
    ("regex", "url", "is_found"),
    [
        ("/新闻/\\d+$", "http://site.test/新闻/12", True),
        ("/新闻/", "http://site.test/体育/12", False),
        ("%E6%96%B0", "http://site.test/新闻/", True),
        ("[\\u4e00-\\u9fa5]", "http://site.test/新闻/", True),
        ("//例子\\.test/", "http://例子.test/", True),
        ("/搜\\?q=手机$", f"http://site.test/搜?q={quote('手机', encoding='gbk')}", True),
        ("q=книга", f"http://site.test/?q={quote('книга', encoding='cp1251')}", True),
        ("/a/b", "http://site.test/a%2Fb", False),
    ],
)
def test_it_is_found_in_the_url_as_sent_or_as_shown(regex, url, is_found):
    assert found_in(re.compile(regex), normalize(url)) == is_found


@pytest.mark.parametrize(
    "keys",
    [
        "scope.deny = '/体育'",
        "scope.allow = '/新闻'",
        "pages.page.follow = { css = 'a', deny = '/体育' }\npages.page.fields.title = 'h1'",
        "pages.page.follow = { css = 'a', allow = '/新闻' }\npages.page.fields.title = 'h1'",
    ],
)
def test_allow_and_deny(sim, keys):
    sim.pages = {"/": page("home", "/新闻", "/体育"), "*": page("other")}
    sim.crawl(keys)
    assert [unquote(path) for path in sim.paths] == ["/", "/新闻"]


def test_block(sim):
    sim.pages = {"/": page("home", "/新闻", "/体育"), "*": page("other")}
    crawler = sim.start("", paused=True)
    crawler.internals.block("/体育")
    crawler.engine.unpause()
    sim.finish(crawler)
    assert [unquote(path) for path in sim.paths] == ["/", "/新闻"]
