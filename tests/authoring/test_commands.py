"""`crawld new`, `test` and `repair`, as real processes against a site on loopback."""

import zipfile
from contextlib import closing

from tests.authoring.redesigns import JOB, Shop
from tests.fleet.nodes import Nodes, fleet_job
from tests.support.daemon import RunningDaemon
from tests.support.postgres import Postgres
from tests.support.site import Reply
from tests.support.system import program, wait_until


def crawled(project, serve):
    """A site, and the text of a job that has had a good run on it."""
    site = serve(Shop(2).pages())
    assert project.run(f'# The shop\nstart = "{site.url}/list/1"\n\n{JOB}').code == 0
    return site, (project.etc / "job.toml").read_text()


def test_new_writes_a_job_that_reads_the_whole_list(project, serve):
    shop = Shop(0)
    site, book = serve(shop.pages()), shop.books[3]
    project.write("crawld.toml", "[defaults.http]\ndelay = 0\n")
    examples = ["--example", f"书名＝{book.title}", "--example", f"price={book.price}"]
    done = project.crawld("new", "job", f"{site.url}/list/1", *examples)
    assert done.returncode == 0, done.stderr
    assert site.paths == ["/list/1"] and not project.state.exists()
    assert f'{{"书名": "{shop.books[0].title}", "price": {shop.books[0].price}}}' in done.stdout
    assert f"Next page: {site.url}/list/2" in done.stdout
    items = project.run().items
    assert {one["书名"]: one["price"] for one in items} == {b.title: b.price for b in shop.books}


def test_new_writes_nothing_that_it_has_not_seen_work(project, serve):
    robots = Reply("User-agent: *\nDisallow: /private", headers={"Content-Type": "text/plain"})
    site = serve({"/": "<h1>Green tea</h1>", "/robots.txt": robots})
    project.write("crawld.toml", "[defaults.http]\ndelay = 0\n")
    for path, example, code, cause in [
        ("/", "title=Grean tea", 1, "The nearest text is 'Green tea'"),
        ("/gone", "title=Green tea", 1, "404"),
        ("/private", "title=Green tea", 1, "robots.txt"),
        ("/", "title", 2, "FIELD=VALUE"),
    ]:
        done = project.crawld("new", "job", site.url + path, "--example", example)
        assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert not (project.etc / "job.toml").exists() and "/private" not in site.paths


def test_test_shows_what_an_edit_would_change(project, serve):
    site, text = crawled(project, serve)
    site.hits.clear()
    done = project.crawld("test", "job")
    assert (done.returncode, done.stdout.splitlines()) == (
        0,
        ["list: 3 pages kept by run 1, no change", "book: 20 pages kept by run 1, no change"],
    )
    edited = text.replace('".stock", type = "int"', '".stock"').replace("a.next", "a.later")
    project.write("job.toml", edited)
    done = project.crawld("test", "job")
    assert done.returncode == 1 and not site.hits
    assert "stock, values: 20" in done.stdout and "links that would go: 2" in done.stdout
    assert any(f'{one.stock} -> "{one.stock}"' in done.stdout for one in Shop(2).books)


def test_a_redesign_is_told_mended_and_crawled_again(project, serve):
    site, text = crawled(project, serve)
    file, shop = project.etc / "job.toml", Shop(2, {"renamed", "decoys"})
    file.chmod(0o640)
    assert "Nothing needs repair" in project.crawld("repair", "job").stdout
    site.pages = shop.pages()
    broken = project.run(None, "--fresh")
    assert broken.code == 1 and "`crawld repair job`" in broken.output

    shown = project.crawld("repair", "job")
    assert shown.returncode == 0 and file.read_text() == text
    assert "book.title: mended: matches 20 of 20 pages, and 10 of the 10 that" in shown.stdout
    assert f'+each = ".{shop.names["row"]}"  # one for each book' in shown.stdout

    assert project.crawld("repair", "job", "--apply").returncode == 0
    expected = text
    for name in ("row", "price", "author", "sku", "stock"):
        expected = expected.replace(f'".{name}"', f'".{shop.names[name]}"')
    same = zip(file.read_text().splitlines(), expected.splitlines(), strict=True)
    assert [
        pair
        for pair in same
        if pair[0] != pair[1] and pair[0][:5] not in ("title", "follo", "price")
    ] == []
    assert file.stat().st_mode & 0o777 == 0o640
    again = project.run(None, "--fresh")
    prices = {one["title"]: one["price"] for one in again.items if one["_kind"] == "book"}
    assert again.code == 0 and prices == {one.title: one.price for one in shop.books}
    assert project.crawld("test", "job").returncode == 0


def test_a_field_that_has_gone_is_left_and_the_others_are_mended(project, serve):
    site, _ = crawled(project, serve)
    shop = Shop(2, {"hashed"})
    shop.removed = "sku"
    site.pages = shop.pages()
    done = project.crawld("repair", "job", "--apply")
    assert done.returncode == 1
    assert (
        "book.sku: left alone: has no value on 20 of 20 pages. It has left the page" in done.stdout
    )
    text = (project.etc / "job.toml").read_text()
    assert 'css = ".sku"' in text and 'css = ".stock"' not in text
    site.pages = {"*": Reply("Back soon", 403)}
    done = project.crawld("repair", "job")
    assert done.returncode == 1 and "could not be fetched" in done.stdout


def test_a_job_that_logs_in_keeps_no_secret_and_is_repaired(project, serve):
    password, session, key = "correct-horse-91x", "5f2a9c0d7e1b44aa", "f3A9c27Be61d40aa"
    project.env |= {"PASSWORD": password, "KEY": key}
    name = ["old"]

    def private(hit):
        if session not in hit.headers.get("Cookie", "") or key not in hit.path:
            return Reply("", 403)
        rows = "".join(f"<li><b class={name[0]}>Report {n}</b></li>" for n in "ABCD")
        body = f"<ul>{rows}</ul><a href='/out?sid={session}'>{password} {key}</a>"
        return Reply(body, headers={"Set-Cookie": f"sid={session}", "X-Echo": key})

    def login(hit):
        if password.encode() in hit.body:
            return Reply("Hello", headers={"Set-Cookie": f"sid={session}"})
        return "<form method=post><input name=user><input name=password type=password></form>"

    site = serve({"/": private, "/login": login})
    job = f"""
        start = "{site.url}/?api_key={key}"
        pages.p = {{ each = "li", fields.name = ".old" }}
        login = {{ url = "{site.url}/login", fields.password = {{ env = "PASSWORD" }} }}
    """
    assert project.run(job).code == 0
    with zipfile.ZipFile(project.directory() / "samples.zip") as archive:
        kept = b"".join(map(archive.read, archive.namelist())).decode()
    assert "Report A" in kept and not [one for one in (password, session, key) if one in kept]
    assert not project.directory().stat().st_mode & 0o007
    name[0] = "new"
    done = project.crawld("repair", "job", "--apply")
    assert done.returncode == 0 and key not in done.stdout, done.stdout + done.stderr
    assert project.run().values("name") == [f"Report {n}" for n in "ABCD"]


def test_with_no_samples_the_commands_say_why(project):
    project.job('start = "http://127.0.0.1:9/"\npages.p.fields.title = "h1"')
    done = project.crawld("repair", "job")
    assert done.returncode == 1 and "kept by a run that passes" in done.stderr
    project.job('start = "http://127.0.0.1:9/"\nspider = "mine:Spider"')
    done = project.crawld("test", "job")
    assert done.returncode == 1 and "has no [pages]" in done.stderr


def test_a_daemons_job_is_repaired_beside_it_as_its_file_was_saved(project, serve):
    def teas(name, price):
        rows = "".join(
            f"<li><b class={name}>{tea}</b><i class={price}>{12 + n}.50元</i>"
            for n, tea in enumerate(["龙井", "普洱", "铁观音", "毛峰"])
        )
        return Reply(rows.encode("gbk"), headers={"Content-Type": "text/html; charset=gbk"})

    site = serve({"*": teas("name", "price")})
    (project.etc / "common").mkdir()
    base = '[pages.tea]\neach = "li"\nfields.price = { css = ".price", type = "float" }\n'
    project.write("common/tea.toml", base)
    text = (
        f'\ufeff# 茶叶\r\nextends = "common/tea.toml"\r\nstart = "{site.url}/{{1..3}}"\r\n\r\n'
        '[pages.tea.fields]\r\n"名称"  =  ".name"  # 必填\r\n\r\n[http]\r\ndelay = 0.4\r\n'
    )
    (file := project.etc / "job.toml").write_bytes(text.encode())
    daemon = RunningDaemon(project)
    wait_until((project.directory() / "samples.zip").exists)
    assert "tea: 3 pages kept by run 1, no change" in project.crawld("test", "job").stdout

    site.pages = {"*": teas("title", "cost")}
    site.hits.clear()
    done = project.crawld("repair", "job", "--apply")
    assert done.returncode == 0, done.stdout + done.stderr
    added = 'price = { css = ".cost", type = "float" }\r\n'
    expected = text.replace(".name", ".title").replace("必填\r\n", f"必填\r\n{added}")
    assert file.read_bytes().decode() == expected
    assert (project.etc / "common/tea.toml").read_text() == base
    first, *_, last = [hit.time for hit in site.hits if hit.path != "/robots.txt"][:3]
    assert last - first >= 0.4 and daemon.stop() == 0


def test_a_node_of_a_fleet_keeps_samples_and_repairs_from_them(tmp_path, serve):
    site = serve({f"/{n}": f"<b class=old>Report {n}</b><a href=/{n // 2 + 1}>" for n in range(3)})
    with Postgres() as cluster:
        cluster.start()
        with closing(Nodes(tmp_path, cluster.new_database())) as nodes:
            keys = 'pages.p = { follow = "a", fields.name = ".old" }'
            project = nodes.start(job=fleet_job([site], keys)).project
            wait_until((project.directory() / "samples.zip").exists)
            site.pages = {path: html.replace("old", "new") for path, html in site.pages.items()}
            done = project.crawld("repair", "job")
    assert done.returncode == 0 and 'fields.name = ".new"' in done.stdout, done.stdout + done.stderr


def test_a_page_that_scripts_fill_is_written_and_repaired_in_a_browser(project, serve):
    program("chromium")
    script = "list.innerHTML = [1, 2, 3].map(n => `<li><b class=old>第${n}号公告</b>`).join('')"
    site = serve({"/": f"<ul id=list></ul><script>{script}</script>"})
    project.write("crawld.toml", "[defaults.http]\ndelay = 0\n")
    command = ["new", "job", site.url, "-e", "title=第2号公告"]
    assert "--render" in project.crawld(*command).stderr
    assert "3 items" in project.crawld(*command, "--render").stdout
    assert project.run().code == 0
    site.pages["/"] = site.pages["/"].replace("old", "new")
    assert '+title = ".new"' in project.crawld("repair", "job").stdout


def test_new_counts_all_of_a_long_list_and_reads_rows_from_all_over_it(project, serve):
    prices = [f"<i>{n}.50</i>" * (n < 1500) for n in range(2500)]
    site = serve({"/": "".join(f"<li><b>Tea {n}</b>{one}" for n, one in enumerate(prices))})
    project.write("crawld.toml", "[defaults.http]\ndelay = 0\n")
    done = project.crawld("new", "job", site.url, "-e", "name=Tea 700", "-e", "price=700.50")
    assert "2,500 items on this page" in done.stdout, done.stderr
    assert "price has no value in 250 of the 1,000 that were read." in done.stdout
    assert "no link to a next page" in done.stdout


def test_new_counts_no_heading_among_the_rows_of_a_long_table(project, serve):
    rows = "".join(f"<tr><td>Tea {n}<td>{n}.50" for n in range(1200))
    site = serve({"/": f"<table><tr><td>Name<td>Price{rows}</table>"})
    project.write("crawld.toml", "[defaults.http]\ndelay = 0\n")
    done = project.crawld("new", "job", site.url, "-e", "name=Tea 700", "-e", "price=700.50")
    assert '1,200 items on this page:\n{"name": "Tea 0", "price": 0.5}' in done.stdout, done.stderr
    assert 'column = "Name"' in done.stdout


def test_new_tells_of_a_next_page_that_only_a_script_reaches(project, serve):
    site = serve({"/": "<li>绿茶<li>红茶<li>白茶</li><a href='javascript:go(2)'>下一页</a>"})
    project.write("crawld.toml", "[defaults.http]\ndelay = 0\n")
    done = project.crawld("new", "job", site.url, "-e", "name=红茶")
    assert "next page runs a script" in done.stdout, done.stderr
