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

FAILURES_BEFORE_CHECK = 4  # in a row
# A server that has never answered is not waited for. It gets this many tries, over this long.
SILENT_FAILURES, SILENCE = 10, 30.0
_ORIGINS = 50_000
# These statuses are about the whole server, so they count even if they all come from one URL.
_OUTAGES = frozenset({502, 503, 504, 520, 521, 522, 523, 524})
# Statuses that a healthy server gives. `login` deals with 401, and `backoff` with 429.
_HARMLESS = frozenset({400, 401, 404, 410, 429})
# Requests with these `meta` keys are not counted: they are not pages, or a check may wait for them.
_UNCOUNTED = ("checks_host", "dont_obey_robotstxt", "logging_in", "dont_login", "browser")
_CHECK_META = {
    "checks_host": True,
    "any_host": True,
    "dont_obey_robotstxt": True,
    "dont_retry": True,
    "dont_redirect": True,
    "dont_check_blocked": True,
}
# The `meta` keys that a check copies from the failed request, so that the site treats both alike.
_IDENTITY = ("proxy", "cookiejar", "download_timeout")


class HttpErrors(Middleware):
    """Fails a page whose status is not 2xx, unless the spider or request handles it."""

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
    """Requeues a page after a temporary fault. Being queued, the retry survives a crash."""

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

    checks: HostFailures  # a step for each check that has failed
    first_url: str
    failures: int = 0
    is_down: bool = False  # a page that is known to work has failed too


class DeadHosts(Middleware):
    """Notices that a whole server is down, and waits for it or gives up on it.

    After a few failures in a row it makes a check: it fetches a page that is known to work. If
    that works, only the failed pages are at fault. If not, the host rests and its queue waits.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._troubles: LRUCache[str, _Trouble] = LRUCache(_ORIGINS)
        # By origin: the last page that worked, or "" if the server has answered but with no page.
        self._working: LRUCache[str, str] = LRUCache(_ORIGINS)
        self._once = Once()

    def process_request(self, request: Request) -> None:
        if self._troubles and (trouble := self._troubles.get(origin_of(request.url))):
            trouble.checks.raise_if_given_up(self.now())

    def process_response(
        self, request: Request, response: Response
    ) -> NowOrLater[Request | Response]:
        origin, status = origin_of(request.url), response.status
        if status >= 400 and status not in _HARMLESS:
            return self._bad_response(request, response)
        # A check needs a page: a file may be huge, and robots.txt is often served separately.
        if status in (200, 304) and request.method == "GET" and not request.attempt.is_direct:
            self._working[origin] = request.url
        elif origin not in self._working:
            self._working[origin] = ""
        if self._troubles and (trouble := self._troubles.get(origin)):
            # A request that was sent before the check failed does not show that the server is back.
            is_recent = not trouble.is_down or trouble.checks.is_after_last_step(
                self.sent_at(request)
            )
            if is_recent and not request.meta.get("checks_host"):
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
        is_enough = trouble.failures >= FAILURES_BEFORE_CHECK and (
            is_outage or request.url != trouble.first_url
        )
        is_given_up = self.now() < trouble.checks.given_up_until
        if is_enough and not is_given_up and trouble.checks.is_after_last_step(sent_at):
            await self._once.do(origin, lambda: self._check(request, trouble, cause, status))
        may_retry = self.crawler.settings.http.retries and not request.meta.get("dont_retry")
        if trouble.is_down and may_retry and request.meta.get("max_retry_times", 1):
            return request.replace()
        return None

    async def _check(
        self, request: Request, trouble: _Trouble, cause: str, status: int | None
    ) -> None:
        origin, checks = origin_of(request.url), trouble.checks
        is_refusal = status is not None and status < 500
        known = self._working.get(origin)
        referrer = request.meta.get("referrer", "")
        good_page = known or (referrer if origin_of(referrer) == origin else "")
        if not good_page and is_refusal:
            return  # file hosts answer 403 for any missing file, so robots.txt would prove nothing
        has_answered = bool(good_page) or known is not None
        is_long = trouble.failures >= SILENT_FAILURES and self.now() - checks.began >= SILENCE
        if not (has_answered or is_long):
            return
        if await self._works(good_page or f"{origin}/robots.txt", request, is_page=bool(good_page)):
            trouble.is_down = False
            self._troubles.pop(origin, None)
            return
        now = self.now()
        trouble.is_down = has_answered and not is_refusal
        checks.steps, checks.stepped_at = checks.steps + 1, now
        wait = wait_before_try(checks.steps)
        if trouble.is_down and not checks.is_hopeless(now, wait, MAX_STEPS):
            if checks.steps == 1:
                self.crawler.log.warning("%s is down (%s); its queue waits", origin, cause)
            self.rest_host(host_of(origin), wait, cause)
            return
        what = "refuses further pages" if is_refusal else "has stopped answering"
        checks.give_up(now, 0, f"{origin} {what}: {cause}", is_outage=not is_refusal)
        self.crawler.stats.inc_value("dead_hosts/count")
        self.crawler.log.warning("Giving up for now: %s", checks.cause)

    async def _works(self, url: str, failed: Request, *, is_page: bool) -> bool:
        meta = _CHECK_META | {key: failed.meta[key] for key in _IDENTITY if key in failed.meta}
        self.count_for_run("dead_hosts/checks")
        try:
            response = await self.crawler.engine.download(Request(url, meta=meta))
        except (DownloadError, IgnoreRequest) as error:
            return not (_is_silence(error) or isinstance(error, HostGivenUp))
        return response.status < (400 if is_page else 500) or response.status in _HARMLESS


def _is_silence(error: Exception) -> bool:
    return isinstance(error, DownloadError) and error.retryable and error.code != "decoding"
