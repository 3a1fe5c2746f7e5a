"""Each example of the manual, as a program of its own."""

import pytest

from tests.support.site import page
from tests.test_docs import blocks

SCRIPT, ASYNCIO, TWISTED, SERVICE = blocks("docs/embedding.md", "python")
ASYNCIO_REACTOR = "from twisted.internet import asyncioreactor; asyncioreactor.install()\n"


@pytest.fixture
def shop(project, serve):
    listing = page("书店") + '<article><h3><a href="/1">1</a></h3></article>'
    site = serve({"/books/": listing, "/1": page("论语")})
    [job] = blocks("README.md", "toml")
    unscheduled = "".join(line for line in job.splitlines(True) if "schedule" not in line)
    project.write("books.toml", unscheduled.replace("https://shop.example", site.url))
    return lambda code: code.replace("https://shop.example", site.url)


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (SCRIPT, "finished 2\n论语\n"),
        (ASYNCIO, "书店\n论语\nfinished\n"),
        (TWISTED, "书店\nfinished\n"),
        (ASYNCIO_REACTOR + TWISTED, "书店\nfinished\n"),
    ],
    ids=["script", "asyncio", "default reactor", "asyncio reactor"],
)
def test_a_crawl(host, shop, code, printed):
    assert host(shop(code)).communicate() == (printed, "")


@pytest.mark.parametrize("reactor", ["default", "asyncio"])
def test_the_daemon_under_twistd(host, shop, project, reactor):
    twistd = ["-c", "from twisted.scripts.twistd import run; run()", f"--reactor={reactor}"]
    process = host(SERVICE, *twistd, "--pidfile=", "-ny", name="host.tac")
    assert any(line.endswith("books 论语\n") for line in process.stdout)
    assert "books" in project.crawld("status").stdout
    process.terminate()
    output, errors = process.communicate()
    assert (errors, "Traceback" in output) == ("", False)
    assert not (project.state / "control.sock").exists()


def test_an_asyncio_task_under_the_asyncio_reactor(host, site):
    code = f"""
        import asyncio
        from twisted.internet import asyncioreactor
        from twisted.internet.defer import Deferred
        from twisted.internet.task import react
        import crawld

        class Slow(crawld.Spider):
            start_urls = ["{site.url}/"]

            async def parse(self, response):
                work = asyncio.sleep(0.01, "slept")
                yield {{"word": await Deferred.fromFuture(asyncio.ensure_future(work))}}

        async def main(reactor):
            crawl = crawld.Crawl(Slow)
            print(crawl.crawler.reactor is reactor, [item["word"] async for item in crawl])

        asyncioreactor.install()
        react(lambda reactor: Deferred.fromFuture(asyncio.ensure_future(main(reactor))))
    """
    assert host(code).communicate() == ("True ['slept']\n", "")


def test_importing_and_running_leave_the_process_as_it_was(host, site):
    code = f"""
        import gc, logging, signal, sys

        def process():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            log = logging.getLogger(), logging.getLogger("crawld")
            reactor = sys.modules.get("twisted.internet.reactor")
            return handlers, [(x.level, x.handlers[:]) for x in log], reactor, gc.get_threshold()

        before = process()
        from crawld import *
        assert process() == before
        print(run({{"start": "{site.url}/"}}, name="job").status)
        assert process() == before
    """
    assert host(code).communicate() == ("finished\n", "")
