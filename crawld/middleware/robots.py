"""Obeys robots.txt. While a site's file cannot be read, none of its pages is fetched."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cachetools import LRUCache

from crawld.exceptions import DownloadError, IgnoreRequest, NotConfigured
from crawld.http.request import Request
from crawld.http.urls import host_of, origin_of
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.middleware.retry import wait_before_try
from crawld.middleware.robots_rules import Rules, product_token, robots_text
from crawld.util.clock import wall_time
from crawld.util.waiting import Once

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

LIFETIME = 24 * 3600.0
GIVE_UP_TIME = 600.0  # after which a file that could not be read is tried once more
LONGEST_FETCH = 30.0
MAX_DOWNLOAD = 8_000_000
CACHED_ORIGINS = 4096
MAX_SHELVED_SIZE = 16_384  # a longer file is fetched again once the cache has forgotten it


@dataclass(frozen=True, slots=True)
class _Outage:
    cause: str
    code: str
    tries: int
    until: float
    is_final: bool


class Robots(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not crawler.settings.http.robots:
            raise NotConfigured
        self._token = product_token(crawler.settings.http.user_agent)
        self._rules: LRUCache[str, Rules] = LRUCache(CACHED_ORIGINS)
        self._outages: LRUCache[str, _Outage] = LRUCache(50_000)
        self._once = Once()

    def process_request(self, request: Request) -> NowOrLater[Request | None]:
        if request.meta.get("dont_obey_robotstxt"):
            return None
        origin = origin_of(request.url)
        if rules := self._fresh_rules(origin):
            self._obey(rules, request, origin)
            return None
        return self._learn_and_obey(request, origin)

    def _fresh_rules(self, origin: str) -> Rules | None:
        rules = self._rules.get(origin)
        return rules if rules and rules.expires > self.now() else None

    def _obey(self, rules: Rules, request: Request, origin: str) -> None:
        if rules.crawl_delay:
            self._set_delay(origin, rules.crawl_delay)
        if not rules.allows(request.url):
            self.crawler.stats.inc_value("robotstxt/forbidden")
            if is_source(request) and request.revisit is None:
                self.crawler.log.warning("robots.txt forbids the start URL %s", request.url)
            raise IgnoreRequest("forbidden by robots.txt")

    def _set_delay(self, origin: str, seconds: float) -> None:
        # With the origin, so that the delay of another port does not replace it.
        source = f"{origin}/robots.txt (Crawl-delay)"
        host = self.crawler.engine.host(host_of(origin))
        host.set_floor(self.crawler.settings.name, source, seconds)

    async def _learn_and_obey(self, request: Request, origin: str) -> Request | None:
        while not (rules := self._fresh_rules(origin)):
            outage = self._outages.get(origin)
            if outage and (wait := outage.until - self.now()) > 0:
                if outage.is_final:
                    raise DownloadError(outage.cause, outage.code)
                # In the queue the page holds no concurrency, as it would while waiting here.
                self.crawler.engine.rest_host(host_of(origin), wait, "robots.txt cannot be read")
                later = request.replace()
                later.not_before = outage.until
                return later
            await self._once.do(origin, lambda: self._learn(origin, request))
        self._obey(rules, request, origin)
        return None

    async def _learn(self, origin: str, page: Request) -> None:
        shelf, run = self.crawler.shelf("robots"), self.crawler.run.number
        shelved = await shelf.get(origin)
        if shelved and shelved["run"] == run:
            age = wall_time(self.crawler.reactor) - shelved["fetched"]
            if 0 <= age < LIFETIME:
                return self._adopt(origin, shelved["text"], LIFETIME - age)
        try:
            text = await self._fetch(origin, page)
        except DownloadError as error:
            return self._note_outage(origin, error)
        if len(text) <= MAX_SHELVED_SIZE:
            fetched = wall_time(self.crawler.reactor)
            shelf.put(origin, {"run": run, "fetched": fetched, "text": text})
        return self._adopt(origin, text, LIFETIME)

    def _adopt(self, origin: str, text: str, lifetime: float) -> None:
        self._rules[origin] = rules = Rules(text, self._token, self.now() + lifetime)
        self._outages.pop(origin, None)
        self._set_delay(origin, rules.crawl_delay)

    async def _fetch(self, origin: str, page: Request) -> str:
        """The file's text; empty if the site has none. Raises DownloadError if it cannot say."""
        meta = {
            "any_host": True,
            "dont_obey_robotstxt": True,
            "dont_retry": True,
            "dont_login": True,
            "dont_check_blocked": True,
            "handle_httpstatus_list": [],
            "ignore_error_body": True,
            "download_timeout": min(self.crawler.settings.http.timeout, LONGEST_FETCH),
            "download_maxsize": MAX_DOWNLOAD,
        }
        if "proxy" in page.meta:
            meta["proxy"] = page.meta["proxy"]
        self.count_for_run("robotstxt/request_count")
        try:
            response = await self.crawler.engine.download(
                Request(f"{origin}/robots.txt", meta=meta)
            )
        except IgnoreRequest:
            return ""
        except DownloadError as error:
            if error.code in ("redirect", "redirects"):
                return ""
            self.count_for_run(f"robotstxt/exception_count/{error.code}")
            raise
        status = response.status
        self.count_for_run("robotstxt/response_count")
        self.count_for_run(f"robotstxt/response_status_count/{status}")
        if status >= 500 or status == 429:
            raise DownloadError(f"HTTP {status}", "robots", retryable=True)
        return robots_text(response.body) if status < 300 else ""

    def _note_outage(self, origin: str, error: DownloadError) -> None:
        if stale := self._rules.get(origin):
            stale.expires = self.now() + LIFETIME
            return
        earlier = self._outages.get(origin)
        tries = earlier.tries + 1 if earlier else 1
        is_final = not error.retryable or tries > self.crawler.settings.http.retries
        wait = GIVE_UP_TIME if is_final else wait_before_try(tries)
        cause = f"{error}, while fetching {origin}/robots.txt"
        self._outages[origin] = _Outage(cause, error.code, tries, self.now() + wait, is_final)
        if is_final:
            self.crawler.log.warning("Giving up on %s for now: %s", origin, cause)
