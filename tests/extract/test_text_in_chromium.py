"""Generated pages, read by Chromium and by crawld. CRAWLD_TEST_SEEDS=20 tries more of them."""

import os
import re
from random import Random

import pytest

from tests.extract import generated_pages
from tests.extract.pages import respond
from tests.extract.test_html_fields import read

SEEDS = range(int(os.environ.get("CRAWLD_TEST_SEEDS", 1)))
UTF8 = "text/html; charset=utf-8"


def in_each(tab, pages, expression, extras=None):
    """The value of an expression of `main` and `extra` in each page."""
    script = f"""([pages, extras]) => {{
        const frame = document.body.appendChild(document.createElement("iframe"));
        return pages.map((page, number) => {{
            frame.contentDocument.write(page);
            frame.contentDocument.close();
            const main = frame.contentDocument.querySelector("main"), extra = extras?.[number];
            return {expression};
        }});
    }}"""
    return tab.evaluate(script, [pages, extras])


def in_main(markup):
    return f"<!doctype html><main>{markup}</main>"


def assert_alike(pages, ours, theirs):
    wrong = [case for case in zip(pages, ours, theirs, strict=True) if case[1] != case[2]]
    assert not wrong, min(wrong, key=lambda case: len(case[0]))


@pytest.mark.parametrize("seed", SEEDS)
def test_pages_are_read_as_chromium_reads_them(seed, serve, chromium):
    random = Random(seed)
    with chromium(serve({"*": "<body>"}).url + "/shop/list?page=2") as tab:
        compare_text(random, tab)
        compare_urls(random, tab)
        compare_selectors(random, tab)


def compare_text(random, tab):
    pages = [in_main(generated_pages.markup(random)) for _ in range(300)]
    ours = [respond(page, UTF8).css("main")[0].text for page in pages]
    theirs = [re.sub("[\xad\u200b]", "", text) for text in in_each(tab, pages, "main.innerText")]
    theirs = [" ".join(text.split()) for text in theirs]
    assert_alike(pages, map(comparable, pages, ours), map(comparable, pages, theirs))


def comparable(page, text):
    """innerText runs the words around an invisible block together, though a reader sees a gap."""
    return text.replace(" ", "") if re.search("visibility:(hidden|collapse)", page) else text


def compare_urls(random, tab):
    links = [generated_pages.link(random) for _ in range(300)]
    page = in_main("".join(f"<div>{link}</div>" for link in links))
    ours = read('{ css = "div", type = "url", many = true }', respond(page, UTF8, tab.url))
    urls = "[...main.querySelectorAll('a, area, img')].map(one => one.href ?? one.src)"
    assert_alike(links, ours, in_each(tab, [page], urls)[0])


def compare_selectors(random, tab):
    pages = [f"<main>{generated_pages.markup(random, 4)}</main>" for _ in range(20)]
    # To a browser the inside of <noscript> is text. crawld can select in it.
    pages = [page.replace("noscript", "i") for page in pages]
    queries = [[generated_pages.selector(random) for _ in range(30)] for _ in pages]
    places = """extra.map(query => [...main.ownerDocument.querySelectorAll("*")]
        .flatMap((one, place) => one.matches(query) ? [place] : []))"""
    for page, asked, theirs in zip(
        pages, queries, in_each(tab, pages, places, queries), strict=True
    ):
        response = respond(page, UTF8)
        place = {one.root.mem_id: n for n, one in enumerate(response.css("*"))}
        ours = [[place[one.root.mem_id] for one in response.css(query)] for query in asked]
        assert_alike(asked, ours, theirs)
