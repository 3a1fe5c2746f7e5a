import random
import sqlite3
import string
from contextlib import closing
from datetime import UTC, datetime

import orjson
import pytest

from crawld.http.cookies import (
    Cookie,
    cookie_date,
    cookies_for,
    domains_for,
    parse_cookie,
    with_cookie,
)
from crawld.http.request import Request
from crawld.http.urls import host_of
from tests.middleware.helpers import Titles, header_of
from tests.support.nginx import nginx
from tests.support.site import Reply, page, redirect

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
        ("Path=/; Max-Age=0; Max-Age=never", f"{SHOP}/", False),
        ("Path=/; Expires=01-Jan-1970 00:00:01; Expires=", f"{SHOP}/", False),
    ],
)
def test_a_cookie_goes_where_its_attributes_say(attributes, url, is_sent):
    assert sent([f"a=1; {attributes}"], url) == ["a=1"] * is_sent


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("07-Mar-2031 04:05:06", "2031-03-07 04:05:06"),
        ("Friday, 07-Mar-31 04:05:06 GMT", "2031-03-07 04:05:06"),
        ("Fri Mar  7 04:05:06 2031", "2031-03-07 04:05:06"),
        ("Fri Mar 07 2031 04:05:06 GMT+0800 (CST)", "2031-03-07 04:05:06"),
        ('"4:5:6 2031 MARCH 7th"', "2031-03-07 04:05:06"),
        ("星期五, 07/Mar/2031 04:05:06.789", "2031-03-07 04:05:06"),
        ("1 Jan 69 0:0:0", "2069-01-01"),
        ("1 Jan 70 0:0:0", "1970-01-01"),
        ("1 Jan 1601 0:0:0", "1601-01-01"),
        *((f"{day} 00:00:00", None) for day in ("1 Jan 1600", "30 Feb 2031", "2031-03-07")),
        *((f"{day} 00:00:00", None) for day in ("0 Jan 2031", "1 Jan 20310", "١ Jan 2031")),
        *((f"7 Mar 2031 {time}", None) for time in ("", "04:05", "24:00:00", "1:60:0", "1:1:111")),
    ],
)
def test_a_date_is_read_as_browsers_read_it(text, moment):
    expected = moment and datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()
    assert cookie_date(text) == expected


def test_a_same_site_cookie_is_not_sent_for_another_sites_page():
    jar = []
    for header in ("any=1", "none=1; SameSite=None", "lax=1; samesite=LAX", "s=1; SameSite=Strict"):
        jar = with_cookie(jar, parse_cookie(header, f"{SHOP}/", NOW), NOW)
    for host, count in (("www.example.co.uk", 4), ("other.co.uk", 2)):
        assert len(cookies_for(f"{SHOP}/", [jar], NOW, embedded_in=host)) == count


def letters(rng, least, most):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(least, most)))


CHURN = {
    "counted": lambda n, rng: f"t{n}={'x' * 200}",
    "tiny": lambda n, rng: f"c{n}={n:08}",
    "like a session": lambda n, rng: f"auth_nonce.{letters(rng, 9, 9)}={'x' * 99}; HttpOnly",
    "large": lambda n, rng: f"{letters(rng, 4, 30)}={letters(rng, 1500, 3900)}",
    "shapeless": lambda n, rng: f"{letters(rng, 4, 30)}={letters(rng, 1, 600)}",
    "for the domain": lambda n, rng: f"v{n}={'x' * 300}; Domain=example.co.uk; Max-Age=99",
}


@pytest.mark.parametrize("churn", CHURN.values(), ids=CHURN)
def test_changing_names_push_out_neither_the_session_nor_the_newest(churn):
    rng = random.Random(0)
    headers = [churn(number, rng) for number in range(220)]
    first, midway = "u=0123456789abcdef", "PHPSESSID=0123456789"
    headers = ["lang=zh", first, *headers[:100], f"{midway}; HttpOnly", *headers[100:]]
    pairs = sent(headers, f"{SHOP}/cart")
    assert len(f"Cookie: {'; '.join(pairs)}\r\n") < 8000
    assert {"lang=zh", first, midway, headers[-1].partition(";")[0]} <= set(pairs)


def test_a_login_outlasts_cookies_that_look_just_like_it(crawl, serve, tmp_path):
    def cookies(*numbers):
        return {"Set-Cookie": [f"k{number:03}={'x' * 500}" for number in numbers]}

    def article(hit):
        if "k999=" not in hit.headers["Cookie"]:
            return redirect("/login")
        return Reply(page(hit.path), headers=cookies(int(hit.path[1:])))

    def login(hit):
        if hit.method == "POST":
            return Reply(page("in"), headers=cookies(999))
        return Reply("<form method=post><input type=password name=p></form>")

    robots = Reply("", headers=cookies(997, 998))
    site = serve({"/robots.txt": robots, "/login": login, "*": article})
    with nginx(tmp_path, directives=f"location / {{ proxy_pass {site.url}; }}") as server:
        rest = f'login = {{ url = "{server.url}/login", fields.p = "secret" }}'
        done = crawl(f"{server.url}/{{1..90}}", rest, f'cookies.own = "{"y" * 2000}"')
    assert (len(done.titles), done.stats["login/count"], done.failed) == (90, 1, {})
    assert "own=y" in site.hits[-1].headers["Cookie"]


def test_an_overfull_jar_of_the_first_format_recovers(crawl, serve, tmp_path):
    site = serve({"*": page("x")})
    pairs = [("sid", "1"), *((f"t{number}", "x" * 200) for number in range(150))]
    jar = [[name, value, "127.0.0.1", "/", None, True, False] for name, value in pairs]
    with nginx(tmp_path, directives=f"location / {{ proxy_pass {site.url}; }}") as server:
        crawl(server.url)
        with closing(sqlite3.connect(tmp_path / "job/state.db")) as db, db:
            row = ("cookies", "127.0.0.1", orjson.dumps(jar).decode())
            db.execute("INSERT INTO shelves (shelf, key, value) VALUES (?, ?, ?)", row)
        assert crawl(server.url).titles == ["x"]
    assert site.hits[-1].headers["Cookie"].startswith("sid=1; ")


def test_a_fresh_run_begins_with_no_cookies(project, serve):
    site = serve({"/": Reply(page("home"), headers={"Set-Cookie": "id=1"})})
    project.run(f'start = "{site.url}/"')
    project.run(None, "--fresh")
    project.run()
    assert header_of(site, "/", "Cookie") == [None, None, "id=1"]


def test_an_address_has_no_parent_domain():
    assert sent(["a=1; Domain=0.0.1"], "http://127.0.0.1/", "http://127.0.0.1/") == []
    assert sent(["a=1; Domain=127.0.0.1"], "http://127.0.0.1/", "http://127.0.0.1/") == ["a=1"]


def test_cookies_are_replaced_deleted_expired_and_ordered():
    headers = ["a=1; Path=/", "b=1; Path=/", 'a="2 =x"; Path=/', "c=1", "d=1", "d=; Max-Age=-1"]
    assert sent(headers, f"{SHOP}/cart/") == ["c=1", 'a="2 =x"', "b=1"]
    assert sent(["a=1; Max-Age=10"], f"{SHOP}/cart/", later=11) == []


def test_a_jar_is_bounded_in_count_and_size():
    many = sent([f"c{n}=1" for n in range(200)], f"{SHOP}/cart")
    assert (len(many), many[-1]) == (180, "c199=1")
    jar = []
    for number in range(20):
        jar = with_cookie(jar, Cookie(f"c{number}", "x" * 4000, "h"), NOW)
    assert len(jar) == 8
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
