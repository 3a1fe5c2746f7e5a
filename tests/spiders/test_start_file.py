import os

import pytest

from crawld.exceptions import CrawldError
from crawld.spider.base import PageError
from crawld.spider.url_list import read_urls
from tests.support.site import page

A, B = "http://a.test/oak", "http://a.test/elm"
JOB = 'start = []\nstart_file = "urls.txt"\npages.p.fields.title = "h1"\n[http]\ndelay = 0'


def urls_in(tmp_path, content, name="urls.txt"):
    (path := tmp_path / name).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return [entry.cause if isinstance(entry, PageError) else entry for entry in read_urls(path)]


@pytest.mark.parametrize(
    "table",
    [
        f"url,name,stock\n{A},oak,3\n{B},elm,5\n",
        f"{A},Tea\n{B},Rice\n",
        f"{A},绿茶\n{B},红茶\n",
        f"{A};green tea;3,50\n{B};rice;1,20\n",
        f"{A}\ttea\n{B}\t\n",
        f"{A}, 3\n{B}, 5\n",
        f"{A}，茶\n{B}，米\n",
        f"{A},2026/01/05\n{B},2026/01/06\n",
        f"{A},,\n,,\n{B},,\n",
        f"{A},\n{B};\n",
        f",{A}\n,{B}\n",
        f"1,{A}\n2,{B}\n",
        f'"{A}","Oak, old"\n"{B}","two\nlines"\n',
        f"Trees of 2026;;\n;;\nname;Link;image\nOak;{A};http://i.test/1\nAsh;;\nElm;{B};\n",
        f"名称,网址\r\n橡树,{A}\r\n榆树,{B}\r\n".encode("gbk"),
        f"sep=|\nurl|n\n{A}|1\n# later\n{B}|2\n",
        f"URL\n{A}\n{B}\n",
        f"{A};Tea, green\n{B};Rice, brown\n",
        f'{A},"Two\nlines",3\n{B},Elm,5\n',
    ],
    ids=range(19),
)
def test_a_table_gives_its_urls(tmp_path, table):
    assert urls_in(tmp_path, table) == [A, B]


@pytest.mark.parametrize(
    "paths",
    [
        ["/map/52.1,4.3", "/map/-3.7,40.4"],
        ["/maps/@52.1,4.3,15z"],
        ["/coat;size=s", "/coat;size=m"],
        ["/wiki/Paris,_Texas", "/wiki/Washington,_D.C."],
        ["/s?tags=tea,rice", "/s?ids=1,2"],
        ["/s?city=Paris,France"],
        ["/news/7,114883,Tytul.html", "/news/7,114884,Inny.html"],
        ["/img/w_300,h_200/oak.jpg"],
        ["/title,12345", "/about", "/contact"],
    ],
    ids=range(9),
)
def test_urls_keep_their_own_commas_and_semicolons(tmp_path, paths):
    urls = [f"http://a.test{path}" for path in paths]
    assert urls_in(tmp_path, "\n".join(urls)) == urls


def test_what_may_be_either_is_refused_until_the_file_says_which(tmp_path):
    lines = f"{A},3\n{B},5\n"
    with pytest.raises(CrawldError, match=r"urls\.txt:1: .* may be one URL, or the row of a table"):
        urls_in(tmp_path, lines)
    assert urls_in(tmp_path, f"url\n{lines}") == [f"{A},3", f"{B},5"]
    assert urls_in(tmp_path, f"url,n\n{lines}") == urls_in(tmp_path, lines, "a.csv") == [A, B]
    with pytest.raises(CrawldError, match="URLs in the columns 1 and 2"):
        urls_in(tmp_path, f"{A},{B}\n{B},{A}\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"url,name\n{A},Oak\n{A}/1,2,Ash\n{B},Elm", ":3: the row has 3 cells"),
        (f"url,name\n{A},Oak\na.test/ash,Ash\n{B},Elm", ":3: 'a.test/ash' has no scheme"),
        (f'url,name\n{A},Oak\n{A}/1,"Ash" tree\n{B},Elm', ":3: a stray quote"),
        (f"{A}\n{A}/1, an ash\n{B}", ":2: 'http://a.test/oak/1, an ash' is more than a URL"),
        (f"{A}\n{A}/1 Ash\n{B}", "is more than a URL"),
    ],
    ids=range(5),
)
def test_a_row_in_doubt_is_named_and_costs_no_other(tmp_path, content, cause):
    first, fault, last = urls_in(tmp_path, content)
    assert (first, last) == (A, B)
    assert cause in fault


def write_list(sim, word, count):
    lines = "".join(f"http://site.test/{word}/{number}\n" for number in range(count))
    (sim.directory / "urls.txt").write_text(lines)
    return [f"/{word}/{number}" for number in range(count)]


@pytest.fixture
def listing(sim, monkeypatch):
    """A simulation that reads its list on the fake clock, and a few lines at a time."""
    sim.pages["*"] = page("listed")
    monkeypatch.setattr("crawld.engine.start_requests.DRAW", 20)
    monkeypatch.setattr("crawld.engine.start_requests.LOW_QUEUE", 5)
    monkeypatch.setattr("crawld.spider.url_list.read_on_thread", lambda _, entries: entries)
    return sim


@pytest.mark.parametrize("event", ["nothing", "kill", "stop"])
def test_a_run_reads_one_version_and_the_next_run_the_new_one(listing, event):
    sim, old = listing, write_list(listing, "an-old-and-rather-long-name" * 2, 400)
    crawler = sim.start(JOB)
    sim.until(lambda: len(sim.paths) > 10)
    new = write_list(sim, "new", 30)
    if event == "kill":
        sim.kill()
    elif event == "stop":
        crawler.engine.stop()
        sim.finish(crawler)
    run = sim.finish(crawler if event == "nothing" else sim.start(JOB))
    assert (set(sim.paths), len(sim.titles(run))) == (set(old), len(old))
    assert not (sim.directory / "job/.start_file").exists()
    sim.crawl(JOB)
    assert sorted(sim.paths) == sorted(new)


def test_a_list_that_is_being_written_is_waited_for(listing):
    sim, path = listing, listing.directory / "urls.txt"
    path.write_text("http://site.test/1\nhttp://si")
    crawler = sim.start(JOB)
    sim.advance(1)
    with path.open("a") as file:
        file.write("te.test/2\n")
    sim.finish(crawler)
    assert sorted(sim.paths) == ["/1", "/2"]


def test_a_list_that_never_rests_gives_its_whole_lines(listing):
    sim, path = listing, listing.directory / "urls.txt"
    path.write_text("http://site.test/1\nhttp://si")
    crawler = sim.start(JOB)
    while not crawler.results:
        os.utime(path, ns=(0, path.stat().st_mtime_ns + 1000))
        sim.advance(0.25)
    assert [fetch.url for fetch in sim.fetches][1:] == ["http://site.test/1"]


def test_a_list_that_has_gone_fails_the_run_by_its_name(listing):
    write_list(listing, "a", 1)
    crawler = listing.start(JOB)
    (listing.directory / "urls.txt").unlink()
    assert "urls.txt: No such file" in listing.finish(crawler).error
