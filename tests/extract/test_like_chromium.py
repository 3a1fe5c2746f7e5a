"""Generated pages, read by crawld and by Chromium. CRAWLD_TEST_SEEDS adds more of them."""

import os
import random
from html import escape

import pytest
from playwright.sync_api import sync_playwright

from crawld import Request
from crawld.extract.links import every_link
from crawld.http.urls import is_web
from tests.extract.pages import respond
from tests.support.system import program

LONG = int(os.environ.get("CRAWLD_TEST_SEEDS", 0))
SEEDS = range(1 + LONG)
# The browser never connects: the test answers its requests, so this name needs no server.
URL = "http://site.invalid/shelf/page.html?sort=new"

MULTI_BYTE = ["gbk", "gb18030", "big5", "euc-jp", "iso-2022-jp", "shift_jis", "euc-kr"]
SINGLE_BYTE = ["ibm866", "koi8-r", "koi8-u", "macintosh", "x-mac-cyrillic", "windows-874"]
SINGLE_BYTE += [f"iso-8859-{n}" for n in (2, 3, 4, 5, 6, 7, 8, "8-i", 10, 13, 14, 15, 16)]
SINGLE_BYTE += [f"windows-125{n}" for n in range(9)] + ["x-user-defined"]


@pytest.fixture(scope="module")
def ask():
    """Loads a body in Chromium, and gives what a script says of it."""
    executable, served = program("chromium"), {}
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=executable, args=offline)
        tab = browser.new_page()
        tab.route(
            "**/*", lambda one: one.fulfill(**served) if one.request.url == URL else one.abort()
        )

        def ask(body, content_type, script):
            served.update(body=body, content_type=content_type)
            tab.goto(URL)
            return tab.evaluate(script)

        yield ask
        browser.close()


HREFS = "[...document.querySelectorAll('a')].map(a => URL.canParse(a.href) ? a.href : '')"


def anchors(hrefs):
    written = (escape(href).encode("ascii", "xmlcharrefreplace") for href in hrefs)
    return b"".join(b'<a href="%b"></a>' % href for href in written)


def differences(ask, hrefs, charset, head=b""):
    body, content_type = head + anchors(hrefs), f"text/html; charset={charset}"
    page = respond(body, content_type, URL)
    theirs = [
        url.partition("#")[0] if is_web(url) else None for url in ask(body, content_type, HREFS)
    ]
    requests = [page.follow(link) for link in page.css("a")]
    ours = [request and request.url.partition("#")[0] for request in requests]
    assert every_link(page) == list(dict.fromkeys(filter(None, ours)))
    return [row for row in zip(hrefs, ours, theirs, strict=True) if row[1] != row[2]]


def characters(charset):
    """Short of the long mode, the ideographs and private characters are only sampled."""
    if LONG:
        points = [*range(0xA0, 0xD800), *range(0xE000, 0xFFFE), *range(0x20000, 0x2A700, 7)]
    elif charset in MULTI_BYTE:
        points = [*range(0xA0, 0x500), *range(0x1E3F, 0x2700), *range(0x2E80, 0x3400)]
        points += [*range(0x3400, 0xD800, 23), *range(0xE5E0, 0xE870), *range(0xF900, 0xFFFE)]
        points += [*map(ord, "十卅纊髙﨑"), 0x1F600, 0x20087]
    else:
        points = [*range(0xA0, 0x700), *range(0xE00, 0xE60), *range(0x2000, 0x2130), 0xF7A0]
    # HTML reads no reference to a noncharacter alike everywhere, and no page has one.
    return [chr(point) for point in points if not 0xFDD0 <= point <= 0xFDEF]


@pytest.mark.parametrize("charset", MULTI_BYTE + SINGLE_BYTE)
def test_each_character_of_a_query_is_encoded_alike(ask, charset):
    every = characters(charset)
    groups = ["".join(every[start : start + 100]) for start in range(0, len(every), 100)]
    wrong = differences(ask, [f"?{group}." for group in groups], charset)
    singly = [f"?{character}." for href, *_ in wrong[:20] for character in href[1:-1]]
    assert (differences(ask, singly, charset) if wrong else []) == []
    assert wrong == []


STARTS = [
    "",
    "",
    "/",
    "//",
    "./",
    "../",
    "?",
    "#",
    "http:",
    "http://",
    "HTTPS://",
    "\\\\",
    " ",
    "x:",
]
HOSTS = ["a.invalid", "A.Invalid.", "例え.invalid", "faß.invalid", "ａ。invalid", "0x7f.1", "[::1]"]
HOSTS += ["a.invalid:80", "a.invalid:0443", "a.invalid:99999", "u:p@a.invalid", "%61.invalid"]
PIECES = [
    *"/////??&&=#;:@+ \t\n\\'\"<>`{}[]^|~*!$,()%.a",
    "..",
    "%2e",
    "%2F",
    "%zz",
    "%E4",
    "b.html",
]
PIECES += [*"é€中本¥‾−ｱя한ソ表\xa0\u3000\u200b😀"]
# No broken one: Chromium then resolves no link, where the standard and crawld ignore the tag.
BASES = ["/other/", "sub/x?y#z", "//b.invalid", "https://b.invalid/页/?q=页", "", "?页"]
BASES += ["javascript:x", "data:,x", " ../up/ ", "ftp://b.invalid/"]


def href(rng):
    start = rng.choice(STARTS)
    host = f"{rng.choice(HOSTS)}/" if start.endswith(("//", "\\\\")) else "x/" * (start != "")
    return (
        start
        + host
        + rng.choice(["p", "?", "p?"])
        + "".join(rng.choices(PIECES, k=rng.randint(0, 6)))
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_links_lead_to_the_same_urls(ask, seed):
    rng = random.Random(seed)
    for base in [None, *BASES]:
        charset = rng.choice(["utf-8", "windows-1251", *MULTI_BYTE])
        head = b"" if base is None else anchors([base]).replace(b"<a", b"<base")
        hrefs = ["", "#top", " ", *(href(rng) for _ in range(150))]
        assert differences(ask, hrefs, charset, head) == [], (base, charset)


def test_ascii_bytes_in_an_encoded_query_have_one_fingerprint_however_they_are_written():
    page = respond('<a href="?q=ソ表ァポ">'.encode("cp932"), "text/html; charset=shift_jis", URL)
    [url] = every_link(page)
    assert url.endswith("?q=%83\\%95\\%83@%83|")
    escaped = url.partition("?")[0] + "?q=%83%5C%95%5C%83%40%83%7C"
    assert Request(url).fingerprint == Request(escaped).fingerprint


TAGS = "a b br div form h1 i iframe input li noscript option p select span style table tbody td"
TAGS += " textarea title tr ul script template"
TEXTS = [
    "x",
    " ",
    "页",
    "&amp;",
    "&lt;b&gt;",
    "&#233;",
    "&nbsp;",
    "<![CDATA[<i>&amp;]]>",
    "<!-- c -->",
]
ATTRIBUTES = ["", "", ' class="A b"', ' id="&lt;1"', " lang='zh' xml:lang='zh'", ' hidden=""']
TREE = """(function tree(node) {
    const children = [...node.children].map(tree);
    const attributes = Object.fromEntries([...node.attributes].map(a => [a.name, a.value]));
    return [node.localName, attributes, node.textContent, children];
})(document.body)"""


def markup(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(TEXTS)
    tag, attributes = rng.choice(TAGS.split()), rng.choice(ATTRIBUTES)
    if rng.random() < 0.3:
        return f"<{tag}{attributes}/>"
    attributes += ' type="text/plain"' * (tag == "script")
    inside = "".join(markup(rng, depth - 1) for _ in range(rng.randint(0, 4)))
    return f"<{tag}{attributes}>{inside}</{tag}>"


def tree(element):
    text = "".join(element.xpath(".//text()").getall())
    return [element.root.tag, element.attrib, text, [tree(one) for one in element.css("> *")]]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("charset", ["utf-8", "gbk", "utf-16"])
def test_xhtml_gives_the_same_tree(ask, charset, seed):
    rng = random.Random(f"{charset} {seed}")
    body = f"""<?xml version="1.0" encoding="{charset}"?>
        <!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN" "xhtml1-strict.dtd">
        <html xmlns="http://www.w3.org/1999/xhtml"><head><title/><script src=""/></head>
        <body>{"".join(markup(rng, 4) for _ in range(100))}<a href="?页"/></body></html>"""
    body, content_type = body.encode(charset), "application/xhtml+xml"
    page = respond(body, content_type, URL)
    theirs, link = ask(body, content_type, f"[{TREE}, document.links[0].href]")
    assert tree(page.css("body")[0]) == theirs
    assert every_link(page) == [link]
