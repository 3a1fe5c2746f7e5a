"""The real engine and store on a fake clock, with a network that is a function."""

import tomllib
from dataclasses import dataclass
from textwrap import dedent
from urllib.parse import urlsplit

from twisted.internet.defer import Deferred
from twisted.internet.task import Clock, deferLater
from twisted.python.failure import Failure

from crawld import Response
from crawld.config import job_from_dict
from crawld.crawler import Crawler
from crawld.engine.runtime import Runtime
from crawld.http.headers import Headers
from crawld.store import layout
from tests.support.project import read_lines
from tests.support.site import Reply

EPOCH = 1_800_000_000.0


@dataclass
class Fetch:
    url: str
    headers: Headers
    time: float  # since the simulation began
    job: str

    @property
    def path(self):
        return self.url.removeprefix("http://site.test")


class FakeClock(Clock):
    def callFromThread(self, function, *arguments):
        self.callLater(0, function, *arguments)

    def step(self):
        """Runs the next call, and only that one."""
        self._sortCalls()
        call = self.calls.pop(0)
        self.rightNow = max(self.rightNow, call.getTime())
        call.called = 1
        call.func(*call.args, **call.kw)


class _Worker:
    def __init__(self, clock):
        self._clock = clock

    def call(self, function, *arguments):
        # The call and its answer are separate moments, as with a thread.
        answer = Deferred()

        def work():
            try:
                result = function(*arguments)
            except Exception:
                result = Failure()
            self._clock.callLater(0.001, answer.callback, result)

        self._clock.callLater(0, work)
        return answer

    def stop(self):
        pass


class _Network:
    def __init__(self, simulation, job):
        self._simulation = simulation
        self._job = job

    def fetch(self, request, on_send=None):
        simulation = self._simulation
        headers = request.attempt.headers.copy()
        headers.update(request.headers)
        fetch = Fetch(request.url, headers, simulation.now, self._job)
        simulation.fetches.append(fetch)
        on_send()
        reply = simulation.answer(fetch)
        delay = getattr(reply, "delay", 0) or simulation.latency

        def respond():
            if isinstance(reply, Exception):
                raise reply
            body = reply.body.encode() if isinstance(reply.body, str) else reply.body
            headers = {"Content-Type": "text/html; charset=utf-8"} | reply.headers
            request.meta["download_latency"] = delay
            return Response(request.url, reply.status, headers, body, request)

        def in_turn(outcome):
            return simulation.runtime.time_slicer.next_slice().addCallback(lambda _: outcome)

        return deferLater(simulation.clock, delay, respond).addBoth(in_turn)

    async def close(self):
        pass


class Simulation:
    """`pages` is as for a Site, by path on site.test or whole URL. A page may be an exception."""

    def __init__(self, directory, pages=None, latency=0.01):
        self.directory = directory
        self.pages = {} if pages is None else pages
        self.latency = latency
        self.fetches = []
        self._crawlers = []
        self._boot(EPOCH)

    def _boot(self, time):
        self.clock = FakeClock()
        self.clock.advance(time)
        self.runtime = Runtime(self.clock)

    @property
    def now(self):
        return self.clock.seconds() - EPOCH

    @property
    def paths(self):
        return [fetch.path for fetch in self.fetches if not fetch.url.endswith("/robots.txt")]

    def answer(self, fetch):
        keys = [fetch.url, urlsplit(fetch.url).path]
        if not fetch.url.endswith("/robots.txt"):
            keys.append("*")
        reply = next((self.pages[key] for key in keys if key in self.pages), Reply("", 404))
        reply = reply(fetch) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str | bytes) else reply

    def start(self, text="", spider=None, name="job", fresh=False, paused=False):
        """A crawler that has been set going. Unless the job has [http], there is no delay."""
        simulation = self

        class Simulated(Crawler):
            def _start_thread(self):
                return _Worker(simulation.clock)

            def _make_downloader(self, runtime):
                return _Network(simulation, name)

        data = {"http": {"delay": 0}, "start": "http://site.test/"} | tomllib.loads(dedent(text))
        if spider and "start" not in text:
            del data["start"]
            data["spider"] = "crawld:Spider"
        job = job_from_dict(data, name, self.directory)
        crawler = Simulated(job, self.runtime, self.directory / name, fresh, spider)
        crawler.results = []
        Deferred.fromCoroutine(crawler.crawl(paused)).addBoth(crawler.results.append)
        self._crawlers.append(crawler)
        return crawler

    def until(self, condition, limit=100_000):
        deadline = self.now + limit
        while not condition():
            assert self.clock.calls, "nothing is left to happen"
            assert self.now < deadline, f"still waiting after {limit} s"
            self.clock.step()

    def advance(self, seconds):
        mark = self.clock.callLater(seconds, lambda: None)
        self.until(lambda: mark.called, seconds + 1)

    def finish(self, crawler):
        self.until(lambda: crawler.results)
        if isinstance(crawler.results[0], Failure):
            crawler.results[0].raiseException()
        return crawler.results[0]

    def crawl(self, *arguments, **options):
        """A whole run. `paths` and `fetches` are then that run's."""
        self.fetches.clear()
        return self.finish(self.start(*arguments, **options))

    def kill(self):
        """As if the process had died: nothing more runs, and what it had written stays."""
        for crawler in self._crawlers:
            marker, store = crawler._marker, crawler.coordinator.store
            marker._path = None
            marker.close()
            if store._open_journal:
                store._journal.close()
            store.close()
        self._crawlers.clear()
        self._boot(self.clock.seconds())

    def lines(self, run, file_name="items.jsonl", name="job"):
        return read_lines(layout.run_directory(self.directory / name, run.number) / file_name)

    def titles(self, run):
        return sorted(item["title"] for item in self.lines(run))
