import hashlib
import os
import random

from crawld.spider.files import store
from tests.spiders.crawling import crawl, fields
from tests.support.project import read_lines
from tests.support.site import Reply, page, redirect
from tests.support.system import wait_until

JOB = """
    start = "SITE/"
    [pages.list]
    follow = { kind = "book" }
    [pages.book.fields]
    images = { css = "img", type = "file", many = true }
    """


def path_of(content, suffix):
    digest = hashlib.sha256(content).hexdigest()
    return f"files/{digest[:2]}/{digest}{suffix}"


def test_files_are_kept_by_content_and_fetched_once_a_run(project, serve):
    site = serve(
        {
            "/": page("List", "/a"),
            "/a": "<img src=/A.PNG?v=1><img src=/A.PNG?v=1#x><img src=/moved><img src=data:,x>",
            "/A.PNG": Reply(b"png"),
            "/moved": redirect("/get.php"),
            "/get.php": Reply(b"pdf", headers={"Content-Type": "application/pdf"}),
        }
    )
    run = crawl(project, site, JOB)
    paths = [path_of(b"png", ".png"), path_of(b"png", ".png"), path_of(b"pdf", ".pdf")]
    assert fields(run) == [{"images": paths}]
    assert [(project.directory() / path).read_bytes() for path in paths] == [b"png", b"png", b"pdf"]
    assert site.paths.count("/A.PNG?v=1") == 1
    assert (run.stats["files/downloaded"], run.stats["fields/unconvertible/book.images"]) == (2, 1)


def test_a_page_whose_file_failed_is_not_done(project, serve):
    site = serve({"/": page("List", "/a"), "/a": "<img src=/late.png>"})
    run = crawl(project, site, JOB)
    assert fields(run) == [{"images": []}]
    assert f"the file {site.url}/late.png was not stored: HTTP 404" in run.log

    site.pages["/late.png"] = "png"
    assert fields(crawl(project, site, JOB)) == [{"images": [path_of(b"png", ".png")]}]
    assert fields(crawl(project, site, JOB)) == []


def test_a_file_that_cannot_be_written_fails_its_page(project, serve):
    project.directory().mkdir(parents=True)
    (project.directory() / "files").write_text("in the way")
    site = serve({"/": "<img src=/a.png>", "/a.png": "png"})
    job = (
        'start = "SITE/"\n[pages.p.fields]\nimage = { css = "img", type = "file", required = true }'
    )
    run = crawl(project, site, job)
    assert run.items == []
    assert "a.png was not stored: NotADirectoryError" in run.log


SIGN_IN = "<!-- gate --><HTML><form><input name=u><input type=Password name=p></form>"
ARTICLE = f"<!doctype html><input type=password><p>{'word ' * 300}"
TABLE = "<html><table><tr><td>1</table>"


def typed(body, content_type, **headers):
    return Reply(body, headers={"Content-Type": content_type, **headers})


def test_what_a_site_sends_in_place_of_a_file_is_not_stored(project, serve):
    refused = {
        "/a.zip": SIGN_IN,
        "/b.JPG?w=9": "\ufeff\n<h1>Not found</h1>",
        "/c.pdf": typed(ARTICLE, "application/pdf"),
        "/d.csv": ARTICLE,
        "/e.docx": redirect("/article"),
        "/f.xls": SIGN_IN,
        "/g.mp3": typed('{"error": "expired"}', "application/json"),
        "/h.png": "",
        "/get.php": SIGN_IN,
        "/download": redirect("/article"),
        "/thumb": typed(TABLE, "image/jpeg"),
    }
    stored = {
        "/i.pdf": "%PDF-1.7 <html>",
        "/j.html": SIGN_IN,
        "/k.xls": typed(TABLE, "application/vnd.ms-excel"),
        "/l.svg": typed("<!-- drawn --><svg><a/></svg>", "image/svg+xml"),
        "/m.txt": typed(TABLE, "text/plain"),
        "/n.json": '{"a": 1}',
        "/export": typed(TABLE, "text/html", **{"Content-Disposition": "a; filename=o.doc"}),
        "/article": ARTICLE,
    }
    rows = "".join(f'<a href="{path}">{path}</a>' for path in refused | stored)
    job = """
        start = "SITE/"
        [pages.list]
        each = "a"
        fields = { path = "a", file = { css = "a", type = "file" } }
        """
    site = serve({"/": rows, **refused, **stored})
    run = crawl(project, site, job)
    assert [item["path"] for item in run.items if item["file"]] == list(stored)
    assert run.stats["files/failed"] == len(refused)
    assert f"{site.url}/a.zip was not stored: the site sent a web page in its place" in run.log


def test_a_file_may_be_carried(project, serve):
    site = serve({"/": "<a href=/a><img src=/a.png></a>", "/a": page("A"), "/a.png": "png"})
    job = """
        start = "SITE/"
        [pages.list]
        follow = { each = "a", kind = "book", carry.cover = { css = "img", type = "file" } }
        [pages.book.fields]
        title = "h1"
        """
    assert fields(crawl(project, site, job)) == [{"title": "A", "cover": path_of(b"png", ".png")}]


def test_content_is_synced_before_it_gets_its_name_and_the_name_after(tmp_path, monkeypatch):
    target = tmp_path / path_of(b"png", "")
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, target.exists()))
    )
    store(tmp_path, b"png", "")
    folders = [(folder.stat().st_ino, True) for folder in target.parents[:3]]
    assert synced == [(target.stat().st_ino, False), *folders]


def test_kills_leave_no_item_without_its_whole_file(project, serve):
    def content(path):
        return random.Random(path).randbytes(200_000)

    def answer(hit):
        is_file = hit.path.endswith(".bin")
        return Reply(content(hit.path), delay=0.02) if is_file else f"<img src={hit.path}.bin>"

    pages = [f"/{number}" for number in range(60)]
    site = serve({"/": page("List", *pages), "/robots.txt": "", "*": answer})
    job = project.job(JOB.replace("SITE", site.url))
    stored = project.directory() / "files"

    def check(items):
        for item in items:
            expected = content(item["_url"].removeprefix(site.url) + ".bin")
            assert item["images"] == [path_of(expected, ".bin")]
            assert (project.directory() / item["images"][0]).read_bytes() == expected

    for count in (1, 15, 30):
        process = project.start("run", job)
        wait_until(lambda count=count: len(list(stored.glob("*/*"))) >= count)
        process.kill()
        process.wait()
        check(read_lines(project.directory() / "latest/items.jsonl"))
    run = project.run()
    check(run.items)
    assert run.values("_url") == sorted(site.url + path for path in pages)
    assert sum(path.is_file() for path in stored.rglob("*")) == 60
