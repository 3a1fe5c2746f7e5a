import pytest

from crawld.middleware.cookie_jar import Cookie, cookies_for, domains_for, parse_cookie, with_cookie
from crawld.request import Request
from crawld.urls import host_of
from tests.middleware.helpers import Titles, header_of
from tests.support.site import Reply, page

NOW = 1_767_225_600  # the first second of 2026
SHOP = "https://shop.example.co.uk"


def sent(headers, url, source=f"{SHOP}/cart/view", later=0):
    jars = {}
    for header in headers:
        if cookie := parse_cookie(header, source, NOW):
            jars[cookie.domain] = with_cookie(jars.get(cookie.domain, []), cookie, NOW)
    mine = [jars.get(domain, []) for domain in domains_for(host_of(url))]
    return [f"{name}={value}" for name, value in cookies_for(url, mine, NOW + later)]


@pytest.mark.parametrize(
    ("attributes", "url", "is_sent"),
    [
        ("", f"{SHOP}/cart/x", True),
        ("", f"{SHOP}/cart?x", True),
        ("", f"{SHOP}/carts", False),
        ("Path=relative", f"{SHOP}/", False),
        ("path=/", f"{SHOP}:8443/", True),
        ("Path=/", "https://a.shop.example.co.uk/", False),
        ("Path=/; Domain=.Example.co.uk", "https://a.example.co.uk/", True),
        ("Path=/; Domain=shop.example.co.uk", "https://a.shop.example.co.uk/", True),
        ("Path=/; Domain=co.uk", "https://other.co.uk/", False),
        ("Path=/; Domain=uk", f"{SHOP}/", False),
        ("Path=/; Domain=other.co.uk", "https://other.co.uk/", False),
        ("Path=/; Secure", "http://shop.example.co.uk/", False),
        ("Path=/; Expires=Thu, 01-Jan-1970 00:00:01 GMT", f"{SHOP}/", False),
        ("Path=/; Expires=Wed, 31 Dec 25 23:59:59 GMT", f"{SHOP}/", False),
        ("Path=/; Expires=Fri, 31 Dec 9999 23:59:59 GMT", f"{SHOP}/", True),
        ("Path=/; Expires=soon; Max-Age=x", f"{SHOP}/", True),
        ("Path=/; Max-Age=9; Expires=Thu, 01 Jan 1970 00:00:01 GMT", f"{SHOP}/", True),
        ("Path=/; Max-Age=0", f"{SHOP}/", False),
    ],
)
def test_a_cookie_goes_where_its_attributes_say(attributes, url, is_sent):
    assert sent([f"a=1; {attributes}"], url) == ["a=1"] * is_sent


def test_an_address_has_no_parent_domain():
    assert sent(["a=1; Domain=0.0.1"], "http://127.0.0.1/", "http://127.0.0.1/") == []
    assert sent(["a=1; Domain=127.0.0.1"], "http://127.0.0.1/", "http://127.0.0.1/") == ["a=1"]


def test_cookies_are_replaced_deleted_expired_and_ordered():
    headers = ["a=1; Path=/", "b=1; Path=/", 'a="2 =x"; Path=/', "c=1", "d=1", "d=; Max-Age=-1"]
    assert sent(headers, f"{SHOP}/cart/") == ["c=1", 'a="2 =x"', "b=1"]
    assert sent(["a=1; Max-Age=10"], f"{SHOP}/cart/", later=11) == []


def test_a_jar_is_bounded_in_count_and_size():
    assert sent([f"c{n}=1" for n in range(200)], f"{SHOP}/cart") == [
        f"c{n}=1" for n in range(20, 200)
    ]
    assert len(sent([f"c{n}={'x' * 4000}" for n in range(20)], f"{SHOP}/cart")) == 8
    assert parse_cookie(f"a={'x' * 4096}", f"{SHOP}/", NOW) is None
    assert with_cookie([], Cookie("a", "1", "h", expires=NOW), NOW) == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_cookies_come_back_with_their_bytes_and_survive_a_restart(crawl, serve, host):
    value = "名".encode("gbk").decode("latin-1")
    home = Reply(page("home", "/a"), headers={"Set-Cookie": [f"n={value}", "s=1; Secure"]})
    site = serve({"/": home, "*": page("other")})
    crawl(f"http://{host}:{site.port}/")
    crawl(f"http://{host}:{site.port}/b")
    assert header_of(site, "/a", "Cookie") == header_of(site, "/b", "Cookie") == [f"n={value}; s=1"]


def test_the_site_may_replace_a_cookie_from_the_job_file(crawl, serve):
    site = serve({"/": Reply(page("home", "/a"), headers={"Set-Cookie": "id=new"})})
    done = crawl(site.url, http='cookies = { id = "old", key = "hunter2" }')
    assert header_of(site, "/", "Cookie") == ["id=old; key=hunter2"]
    assert header_of(site, "/a", "Cookie") == ["key=hunter2; id=new"]
    assert not done.has_written("hunter2")


def test_cookies_can_be_switched_off(crawl, serve):
    site = serve({"/": Reply(page("home", "/a"), headers={"Set-Cookie": "id=1"})})
    crawl(site.url, http="cookies = false")
    assert header_of(site, "/a", "Cookie") == [None]


def test_the_cookies_of_a_request_join_the_jar_that_it_names(crawl, serve):
    site = serve({"/": page("home", "/a"), "*": page("other")})

    class WithCookies(Titles):
        def start_requests(self):
            yield Request(f"{site.url}/own", cookies={"id": "2"}, meta={"cookiejar": 2})
            yield Request(site.url, cookies={"lang": "zh"})
            yield Request(f"{site.url}/none", meta={"dont_merge_cookies": True})

    crawl(None, 'spider = "tests.middleware.helpers:Titles"', spider=WithCookies)
    assert {hit.path: hit.headers["Cookie"] for hit in site.hits[1:]} == {
        "/own": "id=2",
        "/": "lang=zh",
        "/a": "lang=zh",
        "/none": None,
    }
