"""Secrets in a request's query and body, which are put in as it is sent."""

import json
from urllib.parse import parse_qs, quote

from crawld.config import job as job_module
from crawld.masking import Secrets
from tests.outputs.helpers import output, read
from tests.support.site import Reply, page, redirect

KEY = "f3A9c27Be61d40aa"
PARAMS = 'params = { api_key = { env = "KEY" }, lang = "中 文", tag = [1, 2] }'
REST = "lang=%E4%B8%AD%20%E6%96%87&tag=1&tag=2"


def titled(hit):
    return page(hit.path.partition("?")[0])


def test_params_are_sent_once_to_the_jobs_site_and_are_part_of_no_url(crawl, serve, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    other = serve({"*": titled}, "127.0.0.2")

    def home(hit):
        query = hit.path.partition("?")[2]
        elsewhere = [f"{other.url}/c?{query}", f"{other.url}/d?back={quote(hit.path[:26], '')}"]
        return page("/", "/a", f"/a?{query}", "/b?lang=en", "/old", *elsewhere)

    def old(hit):
        return redirect(hit.path.replace("old", "new").replace("%20", "+"))

    site = serve({"/": home, "/old": old, "*": titled})
    done = crawl(site.url, 'scope.hosts = ["127.0.0.1", "127.0.0.2"]', PARAMS)
    usual = [f"{path}?api_key={KEY}&{REST}" for path in ("/", "/a", "/old", "/new")]
    assert sorted(site.paths) == sorted([*usual, f"/b?lang=en&api_key={KEY}&tag=1&tag=2"])
    assert site.hits[0].path == "/robots.txt"
    assert sorted(other.paths) == [f"/c?{REST}", "/d?back=%2F%3Fapi_key%3D***"]
    urls = {item["_url"].removeprefix(site.url) for item in done.items}
    assert urls == {"/", "/a", "/b?lang=en", "/new", *(other.url + path for path in other.paths)}
    assert not done.has_written(KEY)


def test_a_body_gets_its_secret_in_its_own_encoding_also_after_a_change(crawl, serve, monkeypatch):
    forms = """<meta charset="gbk"><title>forms</title>
        <form action="/get"></form><form action="/parts" method="post"
        enctype="multipart/form-data"></form><form action="/gbk" method="post"></form>"""
    site = serve({"/": Reply(forms, headers={"Content-Type": "text/html"}), "*": titled})
    site.pages["/json"] = redirect("/moved", 307)
    rest = f"""
        start = [
          "{site.url}/",
          {{ url = "{site.url}/json", post_json = {{ user = {{ token = {{ env = "PW" }} }} }} }},
        ]
        [pages.page]
        fields.title = "title"
        follow = {{ submit = "form", post_form.pw = {{ env = "PW" }} }}
    """
    monkeypatch.setenv("PW", "the-old-0ne-Xy7")
    crawl(None, rest, "delay = 5", stop_after="forms")
    monkeypatch.setenv("PW", secret := '密 "&=\\Xy7')
    done = crawl(None, rest)
    hits = {hit.path.partition("?")[0]: hit for hit in site.hits}
    assert json.loads(hits["/moved"].body) == {"user": {"token": secret}}
    for form in (hits["/get"].path.partition("?")[2], hits["/gbk"].body.decode()):
        assert parse_qs(form, encoding="gbk") == {"pw": [secret]}
    assert f"\r\n\r\n{secret}\r\n".encode("gbk") in hits["/parts"].body
    assert len(done.items) == 5 and not done.has_written("Xy7")


def test_a_body_with_a_secret_is_not_sent_to_another_host(crawl, serve, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    other = serve({"*": titled}, "127.0.0.2")
    site = serve({"/": redirect(other.url, 307)})
    start = f'start = {{ url = "{site.url}/", post_form.k = {{ env = "KEY" }} }}'
    done = crawl(None, f'{start}\nscope.hosts = ["127.0.0.1", "127.0.0.2"]')
    assert "credential_hosts" in done.failed[f"{other.url}/"]
    assert other.paths == []


def test_a_queued_url_gets_the_key_that_the_job_has_by_then(crawl, serve):
    site = serve({"*": titled})
    site.pages["/"] = lambda hit: page("/", f"/1{hit.path[1:]}", f"/2{hit.path[1:]}")
    first = crawl(f"{site.url}/?api_key={KEY}", http="delay = 5", stop_after="/")
    assert not first.has_written(KEY)
    crawl(f"{site.url}/?api_key={KEY}", http="delay = 5", stop_after="/1")
    site.pages["/"] = page("/")
    crawl(site.url, http='params.api_key = "n3wKey-n3wKey"')
    assert site.paths[:2] == [f"/?api_key={KEY}", f"/1?api_key={KEY}"]
    assert sorted(site.paths[2:]) == ["/2?api_key=n3wKey-n3wKey", "/?api_key=n3wKey-n3wKey"]


def test_items_that_were_stored_with_a_key_in_their_url_are_not_repeated(crawl, serve, monkeypatch):
    site = serve({"*": titled})
    site.pages["/"] = lambda hit: page("/", f"/1{hit.path[1:]}")
    start = f"{site.url}/?api_key={KEY}"
    rest = 'emit = "changes"' + output("sqlite", more='mode = "upsert"')
    with monkeypatch.context() as unmasked:
        unmasked.setattr(job_module, "secrets_of", lambda *_: Secrets())
        unmasked.setattr(Secrets, "add_key_name", lambda *_: None)
        assert crawl(start, rest).has_written(KEY)
    site.pages["/1"] = page("changed")
    done = crawl(start, rest)
    assert [(item["title"], item["_change"]) for item in done.items] == [("changed", "changed")]
    rows = read(done.crawler.directory / "out.sqlite")
    assert sorted(row["title"] for row in rows) == ["/", "changed"]
