import pytest

from crawld.exceptions import ConfigError
from crawld.http.sites import HostPatterns, site_of
from crawld.http.urls import normalize, origin_of
from crawld.middleware.headers import referer_for
from crawld.middleware.links import trap_in
from tests.middleware.helpers import Titles, header_of
from tests.support.site import Reply, page, redirect


def test_www_twins_and_both_schemes_are_one_site():
    same = ["http://example.org/", "https://www.example.org/a", "https://u:p@example.org./"]
    assert {site_of(url) for url in same} == {"example.org"}
    assert site_of("http://example.org:8080/") == "example.org:8080"
    assert site_of("http://[::1]:81/") == "[::1]:81"


@pytest.mark.parametrize(
    ("pattern", "url", "matches", "is_literal"),
    [
        ("example.org", "https://www.example.org:8443/", True, True),
        ("www.example.org", "http://example.org/", True, True),
        ("example.org", "http://shop.example.org/", False, False),
        ("example.org", "http://example.org@evil.test/", False, False),
        ("example.org:80", "http://example.org/", True, True),
        ("example.org:8080", "http://example.org/", False, False),
        ("*.example.org", "http://a.b.example.org/", True, False),
        ("*.example.org", "http://example.org/", True, False),
        ("*.example.org", "http://badexample.org/", False, False),
        ("例子.中国", "http://例子.中国/", True, True),
        ("*.例子.中国", "http://新闻.例子.中国/", True, False),
        ("[::1]", "http://[::1]:81/", True, True),
        ("*", "http://my_host/", True, False),
    ],
)
def test_host_patterns(pattern, url, matches, is_literal):
    patterns, origin = HostPatterns([pattern]), origin_of(normalize(url))
    assert (patterns.matches(origin), patterns.names(origin)) == (matches, is_literal)


def test_a_url_among_allowed_domains_is_refused_by_name():
    with pytest.raises(ConfigError, match=r"'https://example\.org/' is not a host name"):
        HostPatterns(["https://example.org/"])


def test_links_and_redirects_stay_on_the_host_and_port_of_the_start_url(crawl, serve):
    host, port = serve({"*": page("host")}, "127.0.0.2"), serve({"*": page("port")})
    site = serve({"/": page("home", host.url, port.url, "/out"), "/out": redirect(host.url)})
    done = crawl(site.url)
    assert (done.titles, done.failed) == (["home"], {})
    assert host.hits == port.hits == []
    assert done.stats["offsite/filtered"] == 3


def test_a_start_url_that_redirects_out_of_scope_says_what_to_add(crawl, serve):
    new = serve({"/": page("new")}, "127.0.0.2")
    old = serve({"/": redirect(new.url)})
    fix = f'hosts = ["127.0.0.1:{old.port}", "127.0.0.2:{new.port}"]'
    done = crawl(old.url)
    assert done.run.status == "failed"
    assert f"set [scope] {fix}" in done.run.error
    assert crawl(old.url, f"[scope]\n{fix}").titles == ["new"]


def test_a_wildcard_reaches_no_private_address_unless_the_job_allows_it(crawl, serve):
    other = serve({"/": page("other")})
    site = serve({"/": page("home", other.url, "/via"), "/via": redirect(f"{other.url}/b")})
    done = crawl(site.url, '[scope]\nhosts = "*"')
    assert other.hits == []
    assert ["private address" in cause for cause in done.failed.values()] == [True, True]
    assert "other" in crawl(site.url, '[scope]\nhosts = "*"\nprivate = true').titles


def test_a_sitemap_cannot_name_a_private_host_for_the_job(crawl, serve):
    other = serve({"/": page("other")}, "127.0.0.2")
    site = serve({"/map": f"<urlset><url><loc>{other.url}/</loc></url></urlset>"})
    done = crawl(None, f'sitemaps = "{site.url}/map"\n[scope]\nhosts = "*"')
    assert other.hits == []
    assert "private address" in done.failed[f"{other.url}/"]


def test_allow_and_deny_hold_for_links_and_hops_but_not_for_the_start(crawl, serve):
    links = page("home", "/b/1", "/b/secret", "/c", "/b/moved")
    site = serve({"/": redirect("/en"), "/en": links, "/b/moved": redirect("/d"), "*": page("b")})
    done = crawl(site.url, '[scope]\nallow = "/b/"\ndeny = "secret"')
    assert sorted(site.paths) == ["/", "/b/1", "/b/moved", "/en"]
    assert done.stats["scope/filtered"] == 3


def test_dropped_parameters_leave_the_rest_of_the_query_as_written(crawl, serve):
    links = ["/a?z=%2F&utm_source=x&b=1", "/a?z=%2F&sid=7&b=1", "/go", "/needs"]
    site = serve(
        {
            "/": page("home", *links),
            "/go": redirect("/c?sid=8"),
            "/needs": redirect("/needs?sid=9"),
            "/needs?sid=9": page("needs"),
            "*": page("other"),
        }
    )
    crawl(f"{site.url}/?sid=1", '[scope]\ndrop_params = ["utm_*", "sid"]')
    assert sorted(site.paths) == ["/", "/a?z=%2F&b=1", "/c", "/go", "/needs", "/needs?sid=9"]


def test_the_hosts_of_a_start_file_are_in_scope_after_a_restart(crawl, serve, tmp_path):
    second = serve({"/": page("second"), "/deep": page("deep")}, "127.0.0.2")
    first = serve({"/": page("first", "/next"), "/next": page("next", f"{second.url}/deep")})
    (tmp_path / "urls").write_text(f"{first.url}/\n{second.url}/\n")
    job = {"rest": 'start_file = "urls"', "http": "delay = 5"}
    assert "deep" not in crawl(None, **job, stop_after="first").titles
    assert crawl(None, **job).titles == ["deep", "first", "next", "second"]

    (tmp_path / "urls").write_text(f"{first.url}/\n")
    assert crawl(None, **job).titles == ["first", "next"]


def test_a_python_spider_keeps_to_allowed_domains_or_else_its_start_hosts(crawl, serve):
    other = serve({"/": page("other")}, "127.0.0.2")
    site = serve({"/": page("home", "/a", other.url), "/a": page("a")})

    class Narrow(Titles):
        start_urls = [site.url]

    class Wide(Narrow):
        allowed_domains = ["127.0.0.1", "127.0.0.2"]

    job = 'spider = "tests.middleware.helpers:Titles"\nrevisit = "always"'
    assert crawl(None, job, spider=Narrow).titles == ["a", "home"]
    assert crawl(None, job, spider=Wide).titles == ["a", "home", "other"]


def test_endless_paths_and_queries_are_cut_and_counted(crawl, serve):
    site = serve(
        {
            "/": page("home", "/a/", "/q?x"),
            "/q": lambda hit: page("q", hit.path + "x" * 1500),
            "*": page("a", "a/"),
        }
    )
    done = crawl(site.url)
    assert done.titles == ["a"] * 4 + ["home"] + ["q"] * 3
    assert done.stats["traps/repeated_segments"] == done.stats["traps/url_length"] == 1


def test_what_only_looks_like_a_trap_is_none():
    assert trap_in("http://h/2020/01/01/01/01/a/a/a?next=/x/x/x/x/x/x") is None
    assert trap_in("http://h/a/b/a/b/a/b/a/b/a/b") == "repeated_segments"


def test_depth_counts_links_but_not_redirects(crawl, serve):
    site = serve(
        {"/": page("0", "/go"), "/go": redirect("/1"), "/1": page("1", "/2"), "/2": page("2", "/3")}
    )
    done = crawl(site.url, "[scope]\nmax_depth = 2")
    assert site.paths == ["/", "/go", "/1", "/2"]
    assert (done.stats["request_depth_max"], done.stats["depth/filtered"]) == (2, 1)


@pytest.mark.parametrize(
    ("source", "target", "sent"),
    [
        ("https://u:p@a.test/x?y=1#z", "https://a.test/", "https://a.test/x?y=1"),
        ("https://a.test/x?token=1", "https://b.test/", "https://a.test/"),
        ("https://a.test/x", "http://a.test/", None),
    ],
)
def test_the_referer_tells_no_more_than_a_browser_would(source, target, sent):
    assert referer_for(source, target) == sent


def test_the_referer_is_the_linking_page_across_a_redirect(crawl, serve):
    site = serve({"/p": page("p", "/go"), "/go": redirect("/b"), "/b": page("b")})
    crawl(f"{site.url}/p")
    assert header_of(site, "/p", "Referer") == [None]
    assert header_of(site, "/b", "Referer") == [f"{site.url}/p"]


def test_error_statuses_fail_their_page_unless_the_spider_handles_them(crawl, serve):
    site = serve(
        {
            "/": page("home", "/404", "/410", "/302"),
            "/404": Reply(page("missing"), 404),
            "/410": Reply(page("gone"), 410),
            "/302": Reply(page("moved"), 302, {"Location": "/elsewhere"}),
        }
    )

    class Handles(Titles):
        handle_httpstatus_list = [404, 302]

    done = crawl(site.url, spider=Handles)
    assert done.titles == ["home", "missing", "moved"]
    assert done.failed == {f"{site.url}/410": "HTTP 410"}
    assert done.stats["httperror/response_ignored_status_count/410"] == 1
    assert done.stats["downloader/request_count"] == len(site.hits) == 5
    assert done.stats["downloader/response_status_count/404"] == 2


def test_a_link_to_a_site_far_down_the_start_file_is_in_scope(crawl, serve, tmp_path, monkeypatch):
    monkeypatch.setattr("crawld.engine.start_requests.DRAW", 1)
    monkeypatch.setattr("crawld.engine.start_requests.LOW_QUEUE", 1)
    monkeypatch.setattr("crawld.engine.start_requests.LOOKAHEAD_QUEUE", 0)
    late, stranger = (serve({"*": lambda hit: page(f"late{hit.path}")}) for _ in range(2))
    early = serve({"/1": page("early", f"{late.url}/linked", stranger.url), "/2": page("early")})
    (tmp_path / "urls").write_text(f"{early.url}/1\n{early.url}/2\n{late.url}/listed\n")
    done = crawl(None, 'start_file = "urls"', 'auth.bearer = "t0k"\ncredential_hosts = "127.0.0.1"')
    assert done.titles == ["early", "early", "late/linked", "late/listed"]
    assert {hit.headers["Authorization"] for hit in late.hits} == {"Bearer t0k"}
    assert not stranger.hits
