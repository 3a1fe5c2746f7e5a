"""What happens when a request fails: error statuses, retries, and servers that are down."""

from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, HostGivenUp, HttpError, IgnoreRequest
from crawld.hosts.failures import MAX_STEPS, HostFailures
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import host_of, origin_of
from crawld.middleware.base import Middleware, NowOrLater
from crawld.spider.base import is_handled
from crawld.util.waiting import Once

RETRY_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 522, 524})
FIRST_WAIT = 1.0
LONGEST_WAIT = 60.0

FAILURES = 4  # in a row, after which a page that is known to work is fetched
# A server that has never answered is not waited for. It gets this many tries, over this long.
SILENT_FAILURES, SILENCE = 10, 30.0
_ORIGINS = 50_000
# These are the server's word, or its proxy's, so even one page's say something of the others.
_OUTAGES = frozenset({502, 503, 504, 520, 521, 522, 523, 524})
# Statuses that say nothing against the server. `login` deals with 401, and `backoff` with 429.
_HARMLESS = frozenset({400, 401, 404, 410, 429})
# What the check itself waits for, or what is no page.
_UNCOUNTED = ("checks_host", "dont_obey_robotstxt", "logging_in", "dont_login", "browser")
_CHECK = {
    "checks_host": True,
    "any_host": True,
    "dont_obey_robotstxt": True,
    "dont_retry": True,
    "dont_redirect": True,
    "dont_check_blocked": True,
}
# What decides how a site sees the client.
_IDENTITY = ("proxy", "cookiejar", "download_timeout")


class HttpErrors(Middleware):
    def process_spider_input(self, response: Response) -> None:
        if 200 <= response.status < 300 or is_handled(response, self.crawler.spider):
            return
        stats = self.crawler.stats
        stats.inc_value("httperror/response_ignored_count")
        stats.inc_value(f"httperror/response_ignored_status_count/{response.status}")
        raise HttpError(response)


def wait_before_try(retry: int) -> float:
    """Seconds before the first retry, the second, and so on."""
    return min(FIRST_WAIT * 2.0 ** min(retry - 1, 16), LONGEST_WAIT)


class Retry(Middleware):
    def process_response(self, request: Request, response: Response) -> Request | Response:
        if response.status not in RETRY_STATUSES:
            return response
        return self._again(request, str(response.status)) or response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if isinstance(exception, DownloadError) and exception.retryable:
            return self._again(request, exception.code)
        return None

    def _again(self, request: Request, reason: str) -> Request | None:
        meta, stats = request.meta, self.crawler.stats
        if meta.get("dont_retry"):
            return None
        retry = meta.get("retry_times", 0) + 1
        if retry > meta.get("max_retry_times", self.crawler.settings.http.retries):
            stats.inc_value("retry/max_reached")
            return None
        stats.inc_value("retry/count")
        stats.inc_value(f"retry/reason_count/{reason}")
        again = request.replace(meta={**meta, "retry_times": retry})
        again.not_before = self.now() + wait_before_try(retry)
        return again


@dataclass(slots=True)
class _Trouble:
    """A server's failures since it last answered well."""

    streak: HostFailures
    first_url: str
    failures: int = 0
    is_down: bool = False  # a page that is known to work has failed too


class DeadHosts(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._troubles: LRUCache[str, _Trouble] = LRUCache(_ORIGINS)
        # By origin: the last page that worked, or "" if the server has only answered otherwise.
        self._working: LRUCache[str, str] = LRUCache(_ORIGINS)
        self._once = Once()

    def process_request(self, request: Request) -> None:
        if self._troubles and (trouble := self._troubles.get(origin_of(request.url))):
            trouble.streak.refuse_if_shut(self.now())

    def process_response(
        self, request: Request, response: Response
    ) -> NowOrLater[Request | Response]:
        origin, status = origin_of(request.url), response.status
        if status >= 400 and status not in _HARMLESS:
            return self._bad_response(request, response)
        # Only a page will do for a check: a file may be huge, and robots.txt is often apart.
        if status in (200, 304) and request.method == "GET" and not request.attempt.is_errand:
            self._working[origin] = request.url
        elif origin not in self._working:
            self._working[origin] = ""
        if self._troubles and (trouble := self._troubles.get(origin)):
            # A page that was on its way before the check failed does not end the trouble.
            is_news = not trouble.is_down or trouble.streak.is_news(self.sent_at(request))
            if is_news and not request.meta.get("checks_host"):
                self._troubles.pop(origin, None)
        return response

    async def _bad_response(self, request: Request, response: Response) -> Request | Response:
        status = response.status
        response.request = request
        if status not in _OUTAGES and is_handled(response, self.crawler.spider):
            return response
        return await self._count(request, f"HTTP {status}", status) or response

    def process_exception(self, request: Request, exception: Exception) -> NowOrLater[Any]:
        if _is_silence(exception):
            return self._count(request, str(exception), None)
        return None

    async def _count(self, request: Request, cause: str, status: int | None) -> Request | None:
        """Returns another try, at no cost in retries, if the fault is the server's."""
        if any(map(request.meta.get, _UNCOUNTED)):
            return None
        origin, sent_at = origin_of(request.url), self.sent_at(request)
        trouble = self._troubles.get(origin) or _Trouble(HostFailures(self.now()), request.url)
        self._troubles[origin] = trouble
        trouble.failures += 1
        is_outage = status is None or status in _OUTAGES
        is_enough = trouble.failures >= FAILURES and (is_outage or request.url != trouble.first_url)
        is_shut = self.now() < trouble.streak.shut_until
        if is_enough and not is_shut and trouble.streak.is_news(sent_at):
            await self._once.do(origin, lambda: self._check(request, trouble, cause, status))
        may_retry = self.crawler.settings.http.retries and not request.meta.get("dont_retry")
        if trouble.is_down and may_retry and request.meta.get("max_retry_times", 1):
            return request.replace()
        return None

    async def _check(
        self, request: Request, trouble: _Trouble, cause: str, status: int | None
    ) -> None:
        origin, streak = origin_of(request.url), trouble.streak
        is_refusal = status is not None and status < 500
        known = self._working.get(origin)
        referrer = request.meta.get("referrer", "")
        witness = known or (referrer if origin_of(referrer) == origin else "")
        if not witness and is_refusal:
            return  # a store of files may well refuse all that it lacks, robots.txt included
        has_answered = bool(witness) or known is not None
        is_long = trouble.failures >= SILENT_FAILURES and self.now() - streak.began >= SILENCE
        if not (has_answered or is_long):
            return
        if await self._works(witness or f"{origin}/robots.txt", request, is_page=bool(witness)):
            trouble.is_down = False
            self._troubles.pop(origin, None)
            return
        now = self.now()
        trouble.is_down = has_answered and not is_refusal
        streak.steps, streak.stepped_at = streak.steps + 1, now
        wait = wait_before_try(streak.steps)
        if trouble.is_down and not streak.is_hopeless(now, wait, MAX_STEPS):
            if streak.steps == 1:
                self.crawler.log.warning("%s is down (%s); its queue waits", origin, cause)
            self.crawler.engine.rest_host(host_of(origin), wait, cause)
            return
        what = "refuses further pages" if is_refusal else "has stopped answering"
        streak.shut(now, 0, f"{origin} {what}: {cause}", is_outage=not is_refusal)
        self.crawler.stats.inc_value("dead_hosts/count")
        self.crawler.log.warning("Giving up for now: %s", streak.cause)

    async def _works(self, url: str, failed: Request, *, is_page: bool) -> bool:
        meta = _CHECK | {key: failed.meta[key] for key in _IDENTITY if key in failed.meta}
        self.count_for_run("dead_hosts/checks")
        try:
            response = await self.crawler.engine.download(Request(url, meta=meta))
        except (DownloadError, IgnoreRequest) as error:
            return not (_is_silence(error) or isinstance(error, HostGivenUp))
        return response.status < (400 if is_page else 500) or response.status in _HARMLESS


def _is_silence(error: Exception) -> bool:
    return isinstance(error, DownloadError) and error.retryable and error.code != "decoding"
