"""Slows down for a host that answers 429 or 503, shows a ban page, or answers slowly."""

import html
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from crawld import signals
from crawld.download.response_builder import is_document
from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, NotConfigured
from crawld.hosts.failures import MAX_STEPS, HostFailures
from crawld.hosts.state import Host
from crawld.http.cookies import http_date
from crawld.http.encoding import decode, guess
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.middleware.base import Middleware, NowOrLater, from_the_start, has_match
from crawld.middleware.retry import wait_before_try
from crawld.store.interface import RETRY_AFTER_SHELF
from crawld.util.clock import wall_time

BACKOFF_STATUSES = (429, 503)
MAX_RETRY_AFTER = 24 * 3600.0

MAX_BAN_RESTS = 5  # in a row for a host, and in all for a page
MAX_BAN_PAGE_SIZE = 1_000_000  # `re` is not looked for past this many bytes
_TOO_SHORT_TO_GUESS = 4096  # the encoding of so few bytes is often guessed wrong
_COMMON_ENCODINGS = ("gbk", "big5", "shift_jis", "euc-jp", "euc-kr", "cp1251", "cp1252", "cp1256")
_JSON_ESCAPES = re.compile(r"(?:\\u[0-9A-Fa-f]{4}|\\/)+")

MAX_THROTTLE_DELAY = 60.0

_LONG_REST = 60.0  # past this, a rest may well outlast the process
_HOSTS_SAVED = 1000


def retry_after(response: Response, now: float) -> float:
    """The seconds that the response asks for. A date is measured by the server's own clock."""
    text = response.headers.text("Retry-After").strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return min(float(text), MAX_RETRY_AFTER)
    if (moment := http_date(text)) is None:
        return 0
    sent = http_date(response.headers.text("Date")) or now
    return min(max(moment - sent, 0), MAX_RETRY_AFTER)


class _SavedFailures:
    """Stores the failures of hosts that have a long rest, for the next process of the same run.

    A daemon closes a run for such a rest. If the count began again each time, a host that always
    refuses would never be given up on.
    """

    def __init__(
        self, crawler: Crawler, kind: str, restore: Callable[[Host, HostFailures], object]
    ) -> None:
        self._crawler, self._kind, self._restore = crawler, kind, restore
        self._shelf = crawler.shelf("host_failures")
        # By host: its steps, the seconds from its first failure to its rest's end, and that end.
        self._hosts: dict[str, Any] = {}
        crawler.signals.connect(self._load, signals.spider_opened)

    def save(self, host: str, failures: HostFailures, rest: float) -> None:
        if rest > _LONG_REST or host in self._hosts:
            reactor = self._crawler.reactor
            waited = reactor.seconds() + rest - failures.began
            self._hosts.pop(host, None)
            self._hosts[host] = [failures.steps, waited, wall_time(reactor) + rest]
            if len(self._hosts) > _HOSTS_SAVED:
                del self._hosts[next(iter(self._hosts))]
            self._store()

    def forget(self, host: str) -> None:
        if self._hosts.pop(host, None):
            self._store()

    def _store(self) -> None:
        self._shelf.put(self._kind, {"run": self._crawler.run.number, "hosts": self._hosts})

    async def _load(self) -> None:
        crawler = self._crawler
        stored = await self._shelf.get(self._kind)
        if not stored or stored["run"] != crawler.run.number:
            return
        self._hosts = stored["hosts"]
        now, today = crawler.reactor.seconds(), wall_time(crawler.reactor)
        for name, (steps, waited, rest_end) in self._hosts.items():
            # The time since the rest ended does not count: nobody was asking the host then.
            began = now + max(0, rest_end - today) - waited
            self._restore(crawler.internals.host(name), HostFailures(min(began, now), steps))


class Backoff(Middleware):
    """Rests a whole host, in every job, when it answers 429 or 503."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._shelf = crawler.shelf(RETRY_AFTER_SHELF)
        self._saved = _SavedFailures(crawler, "refusals", self._restore)
        self._last_unshelved = ""  # a host with nothing on the shelf, to save asking again

    def process_request(self, request: Request) -> NowOrLater[None]:
        host = host_of(request.url)
        if failures := self.crawler.internals.host(host).refusals:
            failures.raise_if_given_up(self.now())
        elif host != self._last_unshelved:
            return self._recall(host)
        return None

    def _restore(self, host: Host, failures: HostFailures) -> None:
        host.refusals = host.refusals or failures

    async def _recall(self, host: str) -> None:
        """Obeys a long Retry-After that an earlier run received."""
        if not (asked := await self._shelf.get(host)):
            if not self.crawler.settings.fleet:  # in which another node may add one
                self._last_unshelved = host
            return
        wait, cause = asked["until"] - wall_time(self.crawler.reactor), asked["cause"]
        if wait <= 0:
            self._shelf.put(host, None)
            return
        now = self.now()
        failures = HostFailures(now, given_up_until=now + min(wait, MAX_RETRY_AFTER), cause=cause)
        self.crawler.internals.host(host).refusals = failures
        failures.raise_if_given_up(now)

    def process_response(self, request: Request, response: Response) -> Response:
        host = self.crawler.internals.host(host_of(request.url))
        if response.status in BACKOFF_STATUSES:
            host.refusals = host.refusals or HostFailures(self.now())
            self._back_off(host.name, host.refusals, response)
        elif host.refusals and host.refusals.is_after_last_step(self.sent_at(request)):
            host.refusals = None
            self._saved.forget(host.name)
        return response

    def _back_off(self, host: str, failures: HostFailures, response: Response) -> None:
        now, today = self.now(), wall_time(self.crawler.reactor)
        if failures.step(self.sent_at(response.request), now):
            self.crawler.stats.inc_value("backoff/count")
        asked = retry_after(response, today)
        wait = max(asked, failures.stepped_at + wait_before_try(failures.steps) - now)
        cause = f"HTTP {response.status}" + (f" with Retry-After {asked:g} s" if asked else "")
        if not failures.is_hopeless(now, wait, MAX_STEPS):
            if wait > 0:
                self.rest_host(host, wait, cause)
                self._saved.save(host, failures, wait)
            return
        # Give up without a rest, which would keep the run open until the rest was over.
        failures.give_up(now, wait, f"{host} answered {cause}", is_outage=response.status == 503)
        self.crawler.log.warning("Giving up on %s for now: it answered %s", host, cause)
        if asked:
            self._shelf.put(host, {"until": today + asked, "cause": failures.cause})
            self._last_unshelved = ""


class Blocked(Middleware):
    """Recognises a ban or captcha page: the request is requeued, and its host rests."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if (signs := crawler.settings.http.blocked) is None:
            raise NotConfigured
        self._signs = signs
        self._job = crawler.settings.name
        self._saved = _SavedFailures(
            crawler, "bans", lambda host, failures: host.bans.setdefault(self._job, failures)
        )

    def process_request(self, request: Request) -> None:
        if failures := self.crawler.internals.host(host_of(request.url)).bans.get(self._job):
            failures.raise_if_given_up(self.now())

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if request.meta.get("dont_check_blocked"):
            return response
        host = host_of(request.url)
        bans = self.crawler.internals.host(host).bans
        if sign := self._sign_of_ban(response):
            ban = bans.setdefault(self._job, HostFailures(self.now()))
            return self._wait(request, host, ban, sign)
        # A redirect does not show that the ban is over: it may point to the captcha page.
        last = bans.get(self._job)
        if last and response.status // 100 != 3 and last.is_after_last_step(self.sent_at(request)):
            del bans[self._job]
            self._saved.forget(host)
        return response

    def _sign_of_ban(self, response: Response) -> str | None:
        if response.status in self._signs.status:
            return f"HTTP {response.status}"
        css, pattern = self._signs.css, self._signs.re
        if css and has_match(response, css):
            return f"a page with {css!r}"
        if pattern and _is_text(response) and any(map(pattern.search, _readings(response))):
            return f"a page with '{pattern.pattern}'"
        return None

    def _wait(self, request: Request, host: str, failures: HostFailures, sign: str) -> Request:
        crawler, now, wait = self.crawler, self.now(), self._signs.wait
        crawler.stats.inc_value("blocked/count")
        is_new_step = failures.step(self.sent_at(request), now)
        if failures.steps > 1 and failures.is_hopeless(now, wait, MAX_BAN_RESTS):
            failures.give_up(now, wait, f"{host} keeps blocking the crawl ({sign})")
            if is_new_step:
                crawler.log.warning("Giving up for now: %s", failures.cause)
            raise DownloadError(failures.cause, "blocked")
        times = request.meta.get("blocked_times", 0) + 1
        if times > MAX_BAN_RESTS:
            raise DownloadError(f"blocked {times} times ({sign})", "blocked")
        if is_new_step and failures.steps == 1:
            crawler.log.warning("%s has blocked the crawl (%s)", host, sign)
        self.rest_host(host, wait, f"blocked: {sign}")
        self._saved.save(host, failures, wait)
        return from_the_start(request, blocked_times=times)


def _is_text(response: Response) -> bool:
    """A site's scripts are left out, because they may hold its ban message without showing it."""
    if not response.body or "script" in (response.meta.get("browser") or response.media_type):
        return False
    return is_document(response.media_type.encode())


def _readings(response: Response) -> Iterator[str]:
    """The body as text, in each encoding that it may be in, with and without its escapes.

    A ban page often comes from a firewall, in another encoding than the site or the job names.
    """
    body, declared = response.body[:MAX_BAN_PAGE_SIZE], response.encoding
    texts = [decode(body, declared)]
    # Servers name Latin-1 by default, so it may be wrong though every byte is valid in it.
    is_doubtful = declared == "cp1252" or "\ufffd" in texts[0][:-1]
    if not body.isascii() and (is_doubtful or declared != "utf-8"):
        texts.append(decode(body, "utf-8"))
        if len(body) <= _TOO_SHORT_TO_GUESS:
            texts += [decode(body, encoding) for encoding in _COMMON_ENCODINGS]
        elif is_doubtful:
            texts.append(decode(body, guess(body, response.url)))
    for text in texts:
        yield text
        if "&" in text or "\\" in text:
            yield html.unescape(_JSON_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text))


class AutoThrottle(Middleware):
    """Makes a host's delay follow the time that it takes to answer."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not crawler.settings.http.autothrottle:
            raise NotConfigured
        self._job = crawler.settings.name
        self._source = f"{self._job} (autothrottle)"

    def process_request(self, request: Request) -> None:
        host = self.crawler.internals.host(host_of(request.url))
        host.set_floor(self._job, self._source, host.throttle_delay)

    def process_response(self, request: Request, response: Response) -> Response:
        if (latency := request.meta.get("download_latency")) is not None:
            self._adjust(request, latency, may_speed_up=response.status < 400)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, DownloadError) and exception.code == "timeout":
            timeout = request.meta.get("download_timeout") or self.crawler.settings.http.timeout
            self._adjust(request, timeout, may_speed_up=False)

    def _adjust(self, request: Request, latency: float, may_speed_up: bool) -> None:
        """Errors come quickly from a server in trouble, so they never shorten the delay."""
        host = self.crawler.internals.host(host_of(request.url))
        before = host.throttle_delay
        eased = (before + latency) / 2 if may_speed_up else before
        host.throttle_delay = delay = min(max(latency, eased), MAX_THROTTLE_DELAY)
        host.set_floor(self._job, self._source, delay)
