"""Keys written in plain: what masking leaves whole, lists of keys, and other hosts."""

import json
from urllib.parse import quote

import pytest

from crawld.masking import listed
from crawld.middleware import credentials
from tests.outputs.helpers import output, read, records
from tests.support.site import Reply, page, redirect

KEY = "f3A9c27Be61d40aa"
BOTH = 'scope.hosts = ["127.0.0.1", "127.0.0.2"]\n'
FIELDS = '[pages.page]\nfields = { title = "h1", link = "a::attr(href)" }\n'


def test_a_guess_changes_no_field_and_a_secret_that_does_is_reported(crawl, serve):
    pages = {"/": page("galaxy24ultra5g cover", "/p/galaxy24ultra5g"), "*": page(f"key {KEY}")}
    site = serve(pages)
    done = crawl(f"{site.url}/?key=galaxy24ultra5g", FIELDS + output("warc"))
    [item] = done.items
    assert (item["title"], item["link"]) == ("galaxy24ultra5g cover", "/p/galaxy24ultra5g")
    assert item["_url"].endswith("?key=***") and "secrets/masked_fields" not in done.stats
    archive = records(done.crawler.directory / "out.warc")
    assert any(b"galaxy24ultra5g cover" in body for _, body in archive)

    done = crawl([f"{site.url}/{n}?api_key={KEY}" for n in range(3)], FIELDS)
    assert done.titles == ["key ***"] * 3
    assert done.stats["secrets/masked_fields"] == 3
    assert done.log.count("The field 'title'") == 1


@pytest.mark.parametrize("count", [2, 40])
def test_every_key_of_a_list_is_sent_and_none_is_written(crawl, serve, monkeypatch, count):
    monkeypatch.setattr(credentials, "URLS_READ_AHEAD", 30)
    monkeypatch.setattr(listed, "MAX_HELD", 8)  # so the list must be read again

    def echo(hit):
        key = hit.path.partition("=")[2]
        return Reply("", 404) if key.endswith("1") else page(f"of {key}", "/a.jpg?sig=theirs")

    site = serve({"*": echo})
    paths = [f"/{'ab'[n % 2]}?api_key={KEY}{n:02}" for n in range(count)]
    (crawl.root / "urls.txt").write_text("".join(f"{site.url}{path}\n" for path in paths))
    outputs = output("sqlite", more='mode = "upsert"') + output("warc")
    rest = f'start_file = "urls.txt"\nlog.level = "debug"\n{FIELDS}{outputs}'
    crawl(None, rest, "delay = 5", stop_after=f"of {KEY}00")
    done = crawl(None, rest)
    assert sorted(site.paths) == sorted(paths)
    assert not done.has_written(KEY)
    rows = read(done.crawler.directory / "out.sqlite")
    assert len(rows) == sum(not path.endswith("1") for path in paths)
    assert {(row["title"], row["link"]) for row in rows} == {("of ***", "/a.jpg?sig=theirs")}


def test_a_key_far_down_a_list_is_masked_and_kept_from_other_hosts(crawl, serve, monkeypatch):
    monkeypatch.setattr(credentials, "URLS_READ_AHEAD", 1)
    other = serve({"*": page("other")}, "127.0.0.2")
    site = serve({"/": page("/")})
    site.pages["*"] = lambda hit: page("page", f"{other.url}/?u={quote(hit.path, '')}")
    (crawl.root / "urls.txt").write_text(f"{site.url}/\n{site.url}/a?password={KEY}\n")
    done = crawl(None, f'start_file = "urls.txt"\n{BOTH}')
    assert f"/a?password={KEY}" in site.paths
    assert other.paths == ["/?u=%2Fa%3Fpassword%3D***"]
    assert not done.has_written(KEY)


@pytest.mark.parametrize(
    "body",
    [
        f'post_json.api_key = "{KEY}"',
        'post_json.a = [{ password = "test" }]',
        "post_json.password = 1234",
        f'post_form.token = "{KEY}"',
        'post_form."密码" = "a b"',
    ],
)
def test_a_body_with_a_plain_key_goes_only_where_credentials_do(crawl, serve, body):
    other = serve({"*": page("other")}, "127.0.0.2")
    site = serve({"/": redirect(other.url, 307)})
    rest = f'start = {{ url = "{site.url}/", {body} }}\n{BOTH}'
    assert "credential_hosts" in crawl(None, rest).failed[f"{other.url}/"]
    assert other.paths == []
    crawl(None, rest, 'credential_hosts = ["127.0.0.1", "127.0.0.2"]')
    assert other.hits[-1].body == site.hits[-1].body != b""


def test_a_body_without_a_key_follows_a_redirect(crawl, serve):
    other = serve({"*": page("other")}, "127.0.0.2")
    site = serve({"/": redirect(other.url, 307)})
    start = f'start = {{ url = "{site.url}/?api_key={KEY}", post_json.key = "tea" }}\n'
    crawl(None, start + BOTH)
    assert json.loads(other.hits[-1].body) == {"key": "tea"}


def test_a_start_urls_key_stays_with_its_site(crawl, serve):
    other = serve({"*": page("other")}, "127.0.0.2")
    away = [f"/share?u={quote(f'/?api_key={KEY}', '')}", f"/{KEY}", "/c/autumn2031sale"]
    links = [*(other.url + path for path in away), f"/next?api_key={KEY}", "/old"]
    moved = redirect(f"{other.url}/new?api_key={KEY}")
    site = serve({"/": page("/", *links), "/old": moved, "*": page("next")})
    done = crawl(f"{site.url}/?api_key={KEY}", BOTH, 'params.campaign = "autumn2031sale"')
    assert set(other.paths) == {
        *("/share?u=%2F%3Fapi_key%3D***", "/***", "/c/autumn2031sale", "/new?api_key=***")
    }
    assert f"/next?api_key={KEY}&campaign=autumn2031sale" in site.paths
    assert done.log.count("holds one of the job's keys") == 1
