import gzip
import zlib

import brotli
import pytest

from tests.middleware.helpers import header_of, in_turn
from tests.support.site import Reply, page, redirect


def raw(data):
    """Header text that goes out as these bytes."""
    return data.decode("latin-1")


def test_each_hop_resolves_against_the_last_and_keeps_its_bytes(crawl, serve):
    site = serve(
        {
            "/a/b": redirect("../c/d", 301),
            "/c/d": redirect(raw("新闻/%41?q=é".encode()), 308),
            "/c/%E6%96%B0%E9%97%BB/%41?q=%C3%A9": redirect(raw("中".encode("gbk")), 307),
            "/c/%E6%96%B0%E9%97%BB/%D6%D0": page("end"),
        }
    )
    assert crawl(f"{site.url}/a/b").titles == ["end"]


def test_odd_redirects_cost_only_their_own_page(crawl, serve):
    pages = {
        "/none": Reply("", 302),
        "/broken": redirect("http://[broken"),
        "/file": redirect("file:///nowhere"),
        "/bad-gzip": Reply("junk", 302, {"Location": "/1", "Content-Encoding": "gzip"}),
        "/short": Reply("x", 302, {"Location": "/2", "Content-Length": 9, "Connection": "close"}),
    }
    site = serve({"/": page("home", *pages), **pages, "/1": page("1"), "/2": page("2")})
    done = crawl(site.url)
    assert done.titles == ["1", "2", "home"]
    assert done.failed == {
        f"{site.url}/none": "HTTP 302",
        f"{site.url}/broken": "redirected to 'http://[broken', which is not a valid URL",
        f"{site.url}/file": "redirected to file:///nowhere, which is not a web page",
    }


def test_a_chain_may_come_back_to_its_own_start(crawl, serve):
    def needing(cookie, otherwise):
        return lambda hit: page(cookie) if cookie in hit.headers.get("Cookie", "") else otherwise

    site = serve(
        {
            "/": page("home", "/a", "/b"),
            "/a": needing("a=1", Reply("", 302, {"Location": "/a", "Set-Cookie": "a=1"})),
            "/b": needing("b=1", redirect("/set")),
            "/set": Reply("", 302, {"Location": "/b", "Set-Cookie": "b=1"}),
        }
    )
    assert crawl(site.url).titles == ["a=1", "b=1", "home"]


def test_loops_end_at_the_hop_limit(crawl, serve):
    loops = {"/self": redirect("/self"), "/a": redirect("/b"), "/b": redirect("/a")}
    site = serve({"/": page("home", "/self", "/a"), **loops})
    done = crawl(site.url)
    assert sorted(done.failed.values()) == [
        f"more than 20 redirects, from {site.url}/a",
        f"more than 20 redirects, from {site.url}/self",
    ]
    assert len(site.paths) == 1 + 21 + 21


@pytest.mark.parametrize("http", ["", "blocked = { status = 403 }"])
def test_a_page_that_several_urls_lead_to_comes_out_once(crawl, serve, http):
    site = serve(
        {
            "/": page("home", "/a", "/b", "/c", "/d"),
            "/c": in_turn(redirect("/set"), redirect("/end")),
            "/set": redirect("/c"),
            "/end": page("end"),
            "*": redirect("/end"),
        }
    )
    assert crawl(site.url, http=http).titles == ["end", "home"]


def test_methods_change_as_in_a_browser(crawl, serve):
    statuses = (301, 302, 303, 307, 308)
    site = serve({f"/{n}": redirect(f"/to{n}", n) for n in statuses} | {"*": page("end")})
    starts = [f'{{ url = "{site.url}/{n}", post_form = {{ a = "1" }} }}' for n in statuses]
    starts.append(f'{{ url = "{site.url}/put", method = "PUT", post_form = {{ a = "1" }} }}')
    site.pages["/put"] = redirect("/to-put")
    crawl(None, f"start = [{', '.join(starts)}]")
    arrived = {
        hit.path: (hit.method, hit.body, "Content-Type" in hit.headers)
        for hit in site.hits
        if hit.path.startswith("/to")
    }
    get, post = ("GET", b"", False), ("POST", b"a=1", True)
    assert arrived == {
        **dict.fromkeys(["/to301", "/to302", "/to303"], get),
        **dict.fromkeys(["/to307", "/to308"], post),
        "/to-put": ("PUT", b"a=1", True),
    }


def test_a_short_refresh_is_followed_except_inside_noscript(crawl, serve):
    def refresh(content):
        return f'<META HTTP-EQUIV="Refresh" CONTENT="{content}">'

    heads = {
        "plain": refresh("0;url=/to/plain"),
        "quoted": refresh("3 , URL = '/to/quoted'"),
        "based": '<base href="/to/">' + refresh("0.5; based"),
        "slow": refresh("600; url=/to/slow"),
        "reload": refresh("5"),
        "itself": refresh("5; url=/itself"),
        "script": refresh("0; url=javascript:go()"),
        "noscript": f"<noscript>{refresh('0;url=/to/noscript')}</noscript>",
        "in-body": f"</head><body><noscript>{refresh('0;url=/to/in-body')}</noscript>",
        "comment": f"<!-- {refresh('0;url=/to/comment')} -->",
    }
    pages = {f"/{name}": f"<html><head><title>{name}</title>{head}" for name, head in heads.items()}
    pages["/header"] = Reply(page("header"), headers={"Refresh": "0; url=/to/header"})
    site = serve({"/": page("home", *pages), **pages, "*": lambda hit: page(hit.path)})
    followed = ["/to/based", "/to/header", "/to/plain", "/to/quoted"]
    stayed = ["comment", "home", "in-body", "itself", "noscript", "reload", "script", "slow"]
    assert crawl(site.url).titles == followed + stayed


def test_compressed_bodies_are_decoded_within_max_size(crawl, serve):
    def coded(name, coding, pack):
        return {f"/{name}": Reply(pack(page(name).encode()), headers={"Content-Encoding": coding})}

    pages = {
        **coded("br", "br", brotli.compress),
        **coded("raw", "deflate", lambda body: zlib.compress(body)[2:-4]),
        **coded("twice", ["gzip", "gzip"], lambda body: gzip.compress(gzip.compress(body))),
        **coded("unknown", "UTF-8", bytes),
        **coded("zlib", "deflate", zlib.compress),
        **coded("bomb", "gzip", lambda body: gzip.compress(body + b" " * 200_000)),
        **coded("cut", "gzip", lambda body: gzip.compress(body)[:-20]),
    }
    site = serve({"/": page("home", *pages), **pages})
    done = crawl(site.url, http='max_size = "100kB"')
    assert done.titles == ["br", "home", "raw", "twice", "unknown", "zlib"]
    assert "larger than max_size" in done.failed[f"{site.url}/bomb"]
    assert done.failed[f"{site.url}/cut"] == "the gzip body was cut short"
    assert (site.paths.count("/bomb"), site.paths.count("/cut")) == (1, 4)
    assert header_of(site, "/", "Accept-Encoding") == ["gzip, deflate, br"]


def test_the_encoding_of_the_job_overrules_the_page(crawl, serve):
    body = gzip.compress(page("新闻").encode("gbk"))
    site = serve({"/": Reply(body, headers={"Content-Encoding": "gzip"})})
    assert crawl(site.url, http='encoding = "gbk"').titles == ["新闻"]


@pytest.mark.parametrize(
    ("reply", "fragment"),
    [
        (redirect("/hop", 301), "#/books?page=2"),
        (redirect("/hop#own"), "#own"),
        (redirect("/hop#"), "#"),
        (Reply(headers={"Refresh": "0; url=/hop"}), ""),
    ],
)
def test_a_redirect_without_a_fragment_inherits_one(crawl, serve, reply, fragment):
    site = serve({"/old": reply, "/hop": redirect("/new", 308), "/new": page("new")})
    (item,) = crawl(f"{site.url}/old#/books?page=2").items
    assert item["_url"] == f"{site.url}/new{fragment}"
