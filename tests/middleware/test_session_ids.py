import pytest

from crawld.middleware.links import ParamFilter
from tests.spiders.crawling import crawl
from tests.support.site import page, redirect

JOB = 'start = "SITE/"\n[pages.p]\nfollow = [{}]\nfields.title = "h1"'


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("/a.do;JSESSIONID=9F.node1?id=2#top", "/a.do?id=2#top"),
        ("/a;v=2;jsessionid=x:y!-1;w=3/b", "/a;v=2;w=3/b"),
        ("/?PHPSESSID=ab&p=2&CFID=1&CFTOKEN=2", "/?p=2"),
        ("/?osCsid=ab", "/"),
        ("/a;colour=red?sid=4&sessionid=5&myzenid=6&q=jsessionid=7", None),
        ("/a?", None),
    ],
)
def test_only_what_can_be_nothing_but_a_session_id_is_dropped(path, kept):
    assert ParamFilter([]).strip(f"http://a.test{path}") == f"http://a.test{kept or path}"


def test_a_page_is_fetched_once_whatever_session_its_links_name(project, serve):
    links = ["/a;jsessionid=1", "/a;jsessionid=2", "/a?PHPSESSID=3", "/old"]
    site = serve({"/": page("Home", *links), "/a": page("A"), "/old": redirect("/a;jsessionid=4")})
    assert crawl(project, site, JOB).values("title") == ["A", "Home"]
    assert sorted(site.paths) == ["/", "/a", "/old"]


def test_a_site_that_insists_on_its_session_id_gets_it(project, serve):
    pages = {"/a": redirect("/a;jsessionid=2"), "/a;jsessionid=2": page("A")}
    site = serve({"/": page("Home", "/a;jsessionid=1"), **pages})
    assert crawl(project, site, JOB).values("title") == ["A", "Home"]


def test_a_job_without_cookies_keeps_the_session_in_its_urls(project, serve):
    pages = {"/a;jsessionid=1": redirect("/b;jsessionid=1"), "/b;jsessionid=1": page("B")}
    site = serve({"/": page("Home", "/a;jsessionid=1"), **pages})
    run = crawl(project, site, f"{JOB}\n[http]\ndelay = 0\ncookies = false")
    assert run.values("title") == ["B", "Home"]
