import gzip

from tests.outputs.helpers import output, records
from tests.support.site import Reply, page, redirect


def test_the_archive_has_each_exchange_as_it_was_sent(project, serve):
    packed = gzip.compress(page("首页", "/moved", "/lost", "/picture").encode())
    name = 'inline; filename="图.png"'.encode()
    picture = {"Content-Type": "image/png", "Content-Disposition": name.decode("latin-1")}
    site = serve(
        {
            "/": lambda hit: (
                Reply("", 304)
                if hit.headers["If-None-Match"]
                else Reply(packed, headers={"Content-Encoding": "gzip", "ETag": '"1"'})
            ),
            "/moved": redirect("/new"),
            "/new": page("new"),
            "/picture": Reply(b"\x89PNG\0", headers=picture),
        }
    )
    done = project.run(f'start = "{site.url}/"\nemit = "changes"' + output("warc", "a.warc.gz"))
    path = project.directory() / "a.warc.gz"
    assert done.values("title") == ["new", "首页"]
    found = {
        record.rec_headers["WARC-Target-URI"].removeprefix(site.url): (record.http_headers, body)
        for record, body in records(path)
        if record.rec_type == "response"
    }
    statuses = {url: int(head.get_statuscode()) for url, (head, _) in found.items()}
    assert statuses == {"/robots.txt": 404, "/lost": 404, "/moved": 302} | dict.fromkeys(
        ["/", "/new", "/picture"], 200
    )
    assert (found["/"][0]["Content-Encoding"], found["/"][1]) == ("gzip", packed)
    assert found["/picture"][1] == b"\x89PNG\0"
    assert name in gzip.decompress(path.read_bytes())
    assert not list(project.directory().glob("runs/*/warc.spool"))

    again = project.run()
    types = [record.rec_type for record, _ in records(path)]
    assert (types.count("warcinfo"), types.count("revisit")) == (1, 1)
    by_id = {record.rec_headers["WARC-Record-ID"]: record for record, _ in records(path)}
    revisit = next(record.rec_headers for record in by_id.values() if record.rec_type == "revisit")
    original = by_id[revisit["WARC-Refers-To"]].rec_headers
    assert revisit["WARC-Refers-To-Target-URI"] == original["WARC-Target-URI"] == f"{site.url}/"
    assert revisit["WARC-Refers-To-Date"] == original["WARC-Date"]
    assert "something else" not in again.log
    assert not list(project.directory().glob("runs/*/warc.spool"))


def test_no_credential_reaches_the_archive_or_its_spool(project, serve):
    form = '<form method="post" action="/login"><input name="pw" type="password"></form>'
    inside = '<a id="out" href="/next?api_key=SECRET5">out</a>'
    site = serve(
        {
            "/login": lambda hit: form if hit.method == "GET" else inside,
            "/": Reply(inside.replace("SECRET", "&#83;ECRET"), headers={"Set-Cookie": "s=SECRET1"}),
            "/next": '<a id="out"></a>',
        }
    )
    project.env["AGENT"] = "SECRET6"
    path = project.directory() / "a.warc"
    path.mkdir(parents=True)
    done = project.run(
        f"""start = "{site.url}/"
        login = {{ url = "{site.url}/login", fields = {{ pw = "SECRET2" }}, expect = "#out" }}
        [http]
        delay = 0
        auth = {{ bearer = "SECRET3" }}
        headers = {{ X-Mine = "SECRET4", Accept-Language = {{ env = "AGENT" }} }}
        {output("warc", "a.warc")}"""
    )
    spool = (done.directory / "warc.spool").read_bytes()
    assert b"/next?api_key=" in spool
    assert b"SECRET" not in spool
    path.rmdir()
    project.run()
    assert b"GET /next?api_key=***" in path.read_bytes()
    assert b"SECRET" not in path.read_bytes()
    assert not (done.directory / "warc.spool").exists()


def test_urls_are_whole_and_a_new_archive_gets_the_pages_that_have_not_changed(project, serve):
    links = ["/?page_token=2", "/?page_token=3", "/?token=a1b2c3d4", "/?key=1"]
    whole = Reply(page("list", *links), headers={"ETag": '"1"'})
    site = serve({"/": lambda hit: Reply("", 304) if hit.headers["If-None-Match"] else whole})
    job = f'start = "{site.url}/"\nemit = "changes"'
    project.run(job)
    assert project.run(job + output("warc")).items == []
    found = [record for record, body in records(project.directory() / "out.warc") if b"<a" in body]
    urls = [record.rec_headers["WARC-Target-URI"].removeprefix(site.url) for record in found]
    assert sorted(urls) == sorted(["/", *links])
