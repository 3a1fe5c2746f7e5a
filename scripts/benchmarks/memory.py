"""Peak memory on heavy sites, each at its usual size and at ten times that.

CRAWLD_BENCH_ONLY, a regex, picks cases by their label.
"""

import gzip
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.farm import addresses
from benchmarks.harness import CRAWLD, require, scratch, show, timed
from crawld.store.sqlite.store import last_run
from tests.support.site import Hit, Reply, Site

MB = 2**20
ONLY = os.environ.get("CRAWLD_BENCH_ONLY", "")
# So that a fault here cannot take the machine with it.
CAP = ["prlimit", f"--as={4 * 2**30}"]

TITLE = '[pages.p.fields]\ntitle = "title"'
# A title alone is read from a small page without building its tree.
FROM_TREE = '[pages.p.fields]\nlast = "p:last-of-type"'
DOWNLOADER = """
from crawld import Request, Spider

class Heavy(Spider):
    async def parse(self, response):
        title = response.css("title")
        other = await self.crawler.engine.download(Request(response.urljoin("/other")))
        yield {"title": title.get(), "size": len(other.body)}
"""
SLOW_PIPELINE = """
from twisted.internet import reactor, task

class Slow:
    async def process_item(self, item):
        await task.deferLater(reactor, 5)
        return item
"""


@dataclass
class Case:
    """A job, and what each of its hosts serves at any path."""

    label: str
    answer: Reply | Callable[[Hit], Reply]
    job: str = TITLE
    hosts: int = 32
    items: int | None = None  # one for each host, if not given
    refusal: str = ""  # what each page is expected to fail with
    http: str = ""
    files: dict[str, str] = field(default_factory=dict)
    source: str = "start"


def dense(size: int) -> bytes:
    row = b"<div><p>word <b>word</b></p></div>"
    return b"<title>Page</title>" + row * (size // len(row))


def prose(size: int) -> bytes:
    paragraph = b"<p>" + b"word " * 400
    return b"<title>Page</title>" + paragraph * (size // len(paragraph))


def unclosed(tag: str, count: int) -> Reply:
    return Reply("<title>Page</title>" + "".join(f"<p>{tag % n}text" for n in range(count)))


def typed(body: bytes, content_type: str) -> Reply:
    return Reply(body, headers={"Content-Type": content_type})


def zipped(body: bytes, content_type: str = "text/html") -> Reply:
    headers = {"Content-Type": content_type, "Content-Encoding": "gzip"}
    return Reply(gzip.compress(body, 1), headers=headers)


def by_path(pages: dict[str, Reply]) -> Callable[[Hit], Reply]:
    return lambda hit: pages[hit.path]


def sized_cases(times: int) -> Iterator[Case]:
    hosts, tags, megabytes, pages = 32 * times, 3000 * times, 200 * times, 100 * times
    yield Case(f"{hosts} hosts, each a page of 3 MB", Reply(dense(3 * MB)), hosts=hosts)
    fonts = unclosed('<font color="#%06x">', tags)
    yield Case(f"{tags:,} unclosed <font> tags", fonts, FROM_TREE, 1, refusal="never closed")

    content = typed(bytes(megabytes * MB), "application/zip")
    site = by_path({"/": Reply("<a href=/a.zip>file</a>"), "/a.zip": content})
    job = '[pages.p.fields]\nfile = { css = "a", type = "file", required = true }'
    yield Case(f"A file of {megabytes:,} MB", site, job, 1, http='max_size = "4GB"')

    def index(hit: Hit) -> Reply:
        if hit.path.startswith("/leaf"):
            return Reply("<title>Leaf</title>")
        number = int(hit.path[1:] or 0)
        links = "".join(f'<a class=leaf href="/leaf/{number}/{n}.html">a</a>' for n in range(1000))
        return Reply(f'<title>Page</title>{links}<a class=next href="/{number + 1}">next</a>')

    job = f"""limits.items = {pages}
        [pages.p]
        fields.title = "title"
        follow = [{{ css = ".next", priority = 1 }}, {{ css = ".leaf", kind = "leaf" }}]
        [pages.leaf]
        follow = {{}}
        """
    yield Case(f"{pages * 1000:,} URLs, 1,000 to a page", index, job, 1, pages, http="per_host = 1")


def other_cases() -> Iterator[Case]:
    yield Case("32 bodies of 30 MB at once", Reply(prose(30 * MB)))
    yield Case("The same, compressed", zipped(prose(30 * MB)))
    yield Case("A page of 30 MB, all tags", Reply(dense(30 * MB)), hosts=1, refusal="would take")
    yield Case("32 pages of 600 unclosed <b> tags", unclosed("<b id=%d>", 600), FROM_TREE)
    job = '[pages.p.fields]\ntitle = { xpath = "//title" }'
    yield Case("8 pages of 3 MB, read by XPath", Reply(dense(3 * MB)), job, 8)

    row = b'{"id": 123456, "name": "The name of a thing", "tags": ["one", "two"], "price": 1.5},'
    body = b'{"title": "Page", "rows": [' + row * (20 * MB // len(row)) + b"null]}"
    job = '[pages.p.fields]\ntitle = { json = "title" }'
    yield Case("16 JSON bodies of 20 MB", typed(body, "application/json"), job, 16)
    row = b'<item id="123456"><name>The name of a thing</name><price>1.50</price></item>'
    body = b"<rss><title>Page</title>" + row * (20 * MB // len(row)) + b"</rss>"
    yield Case("16 XML bodies of 20 MB", typed(body, "application/xml"), hosts=16)

    def sitemap(hit: Hit) -> Reply:
        if hit.path != "/":
            return Reply("<title>Page</title>")
        urls = (f"<url><loc>http://{hit.headers['Host']}/{n}</loc></url>" for n in range(50_000))
        return typed(gzip.compress(f"<urlset>{''.join(urls)}</urlset>".encode()), "a/gzip")

    job = f"limits.pages = 9\n{TITLE}"
    yield Case("8 sitemaps of 50,000 URLs", sitemap, job, 8, 0, source="sitemaps")
    job = '[pages.p]\neach = "div"\nfields.word = "b"'
    yield Case("8 pages of 90,000 items", Reply(dense(3 * MB)), job, 8, 8 * (3 * MB // 34))

    slow = Reply(b"file", headers={"Content-Type": "image/png"}, delay=5)
    site = by_path({"/": Reply(dense(3 * MB) + b"<img src=/a.png>"), "/a.png": slow})
    job = '[pages.p.fields]\nfile = { css = "img", type = "file", required = true }'
    yield Case("32 pages of 3 MB that wait 5 s for a file", site, job)
    job, files = f'pipelines = ["slow:Slow"]\n{TITLE}', {"slow.py": SLOW_PIPELINE}
    yield Case("The same, for a pipeline", Reply(dense(3 * MB)), job, files=files)
    site = by_path({"/": Reply(dense(3 * MB)), "/other": Reply(prose(30 * MB))})
    job, files = 'spider = "heavy:Heavy"', {"heavy.py": DOWNLOADER}
    yield Case("The same, for a download of 30 MB", site, job, files=files)


def measure(case: Case, directory: Path) -> str:
    with ExitStack() as stack:
        sites = [Site({"/robots.txt": "", "*": case.answer}, one) for one in addresses(case.hosts)]
        for site in sites:
            stack.callback(site.close)
        urls = [f"{site.url}/" for site in sites]
        job = f"{case.source} = {urls}\n{case.job}\n[http]\ndelay = 0\n{case.http}"
        for name, text in {"job.toml": job, **case.files}.items():
            (directory / name).write_text(text)
        cost = timed([*CAP, *CRAWLD, "run", "job.toml"], directory, allowed=(0, 1))
    run, output = last_run(directory / "state/jobs/job"), (directory / "output").read_text()
    stats = run.stats if run else {}
    if case.refusal:
        require(case.refusal in output, f"{case.label}: not refused:\n{output[-2000:]}")
    else:
        wanted = case.hosts if case.items is None else case.items
        is_whole = stats.get("item_scraped_count", 0) >= wanted and stats.get("page_count")
        require(
            is_whole and "request_failed_count" not in stats, f"{case.label}:\n{output[-2000:]}"
        )
    return (
        f"{cost.peak_megabytes:4.0f} MB in {cost.seconds:.1f} s{', refused' * bool(case.refusal)}"
    )


def main() -> None:
    with scratch() as root:
        for cases in (sized_cases(1), sized_cases(10), other_cases()):
            for case in cases:
                if re.search(ONLY, case.label):
                    (directory := root / "case").mkdir()
                    show(case.label, measure(case, directory))
                    shutil.rmtree(directory)
