"""Crawl and Daemon, awaited from a Twisted coroutine and from an asyncio task."""

import asyncio
from itertools import pairwise

import pytest
from twisted.application.service import MultiService
from twisted.internet import defer

import crawld
from crawld.util import clock
from tests.support.reactor import react
from tests.support.site import Reply, page


class Twisted:
    Cancelled = defer.CancelledError
    spawn = staticmethod(defer.Deferred.fromCoroutine)

    def run(self, main):
        def begin(reactor):
            self.reactor = reactor
            return main()

        return react(begin)

    def sleep(self, seconds):
        return clock.sleep(self.reactor, seconds)


class Asyncio:
    Cancelled = asyncio.CancelledError
    spawn, sleep = staticmethod(asyncio.create_task), staticmethod(asyncio.sleep)
    reactor = None

    def run(self, main):
        return asyncio.run(main())


@pytest.fixture(params=[Twisted, Asyncio])
def loop(request):
    return request.param()


@pytest.fixture
def slow(serve):
    links = [f"/{number}" for number in range(20)]
    return serve({"/": page("front", *links), "*": Reply(page("leaf"), delay=0.05)})


async def awaiting(awaitable):
    return await awaitable


def test_items_come_while_it_runs_and_a_continued_run_gives_them_all(loop, slow):
    async def main():
        first = crawld.Crawl({"start": slow.url}, name="job", reactor=loop.reactor)
        async for _ in first:
            break
        assert first.crawler.engine.running
        await first.stop()
        assert ((await first).status, (await first).reason) == ("stopped", "shutdown")
        second = crawld.Crawl({"start": slow.url}, name="job", reactor=loop.reactor)
        urls = [item["_url"] async for item in second]
        assert (len(urls), len(set(urls)), len(slow.paths)) == (21, 21, 21)
        assert [item["_url"] async for item in second] == urls

    loop.run(main)


def test_cancelling_the_wait_closes_the_run_first(loop, slow):
    async def main():
        crawl = crawld.Crawl({"start": slow.url}, name="job", reactor=loop.reactor)
        waiting = loop.spawn(awaiting(crawl))
        while not slow.paths:
            await loop.sleep(0.01)
        waiting.cancel()
        with pytest.raises(loop.Cancelled):
            await waiting
        assert (crawl.crawler.engine.state, (await crawl).status) == ("closed", "stopped")

    loop.run(main)


def test_a_service_that_is_stopped_as_it_starts(loop, slow):
    async def main():
        parent = MultiService()
        crawl = crawld.Crawl({"start": slow.url}, name="job", reactor=loop.reactor)
        daemon = crawld.Daemon(reactor=loop.reactor)
        crawl.setServiceParent(parent)
        daemon.setServiceParent(parent)
        parent.startService()
        stopped = parent.stopService()
        assert ((await crawl).status, await daemon) == ("stopped", None)
        assert (stopped.called, crawl.running, daemon.running, slow.paths) == (True, 0, 0, [])

    loop.run(main)


def test_a_job_that_is_open_elsewhere_is_refused(loop, slow, caplog):
    def crawl():
        return crawld.Crawl({"start": slow.url}, name="job", reactor=loop.reactor)

    async def main():
        first = crawl()
        await anext(aiter(first))
        first.crawler.engine.pause()
        with pytest.raises(crawld.CrawldError, match="another"):
            await crawl()
        with pytest.raises(crawld.CrawldError, match="another"):
            await anext(aiter(crawl()))
        assert "another" not in caplog.text
        crawl().startService()
        while "another" not in caplog.text:
            await loop.sleep(0.01)
        await first.stop()

    loop.run(main)


def test_a_crawl_and_a_daemon_share_a_hosts_delay(loop, site, project):
    project.job(f'start = "{site.url}"\n[http]\ndelay = 0.2')

    async def main():
        daemon = crawld.Daemon(reactor=loop.reactor)
        await daemon.start()
        job = {"start": site.url, "http": {"delay": 0.2}}
        await crawld.Crawl(job, name="other", reactor=loop.reactor)
        await daemon.stop()

    loop.run(main)
    gaps = [later.time - earlier.time for earlier, later in pairwise(site.hits)]
    assert len(gaps) >= 5 and min(gaps) > 0.05


def test_the_host_hears_and_steers_the_daemon(loop, slow, project):
    project.job(f'start = "{slow.url}"', "新闻")
    heard = []

    async def main():
        daemon = crawld.Daemon(reactor=loop.reactor)
        await daemon.start()
        daemon.connect(lambda sender: heard.append(sender.settings.name), "item_scraped")
        assert await daemon.command("stop", "新闻") == ["新闻: stopped"]
        assert daemon.status("新闻")["jobs"][0]["state"] == "stopped"
        for wrong in (["dance", "新闻"], ["pause"], ["pause", "other"]):
            with pytest.raises(crawld.CrawldError):
                await daemon.command(*wrong)
        assert await daemon.command("reload") == ["read 1 job file"]
        await daemon.command("start", "新闻")
        while daemon.status()["jobs"][0]["state"] != "idle":
            await loop.sleep(0.01)
        await daemon.stop()

    loop.run(main)
    assert heard == ["新闻"] * 21


def test_a_daemon_that_cannot_start_says_why(loop, project):
    async def main():
        daemon = crawld.Daemon(config=project.root / "nowhere", reactor=loop.reactor)
        with pytest.raises(crawld.CrawldError, match="no such directory"):
            await daemon.start()

    loop.run(main)
