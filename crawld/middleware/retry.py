"""Tries a page again after a passing fault. It waits in the queue, so a crash loses nothing."""

from crawld.exceptions import DownloadError
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware

STATUSES = frozenset({408, 429, 500, 502, 503, 504, 522, 524})
FIRST_WAIT = 1.0
LONGEST_WAIT = 60.0


def wait_before_try(retry: int) -> float:
    """Seconds before the first retry, the second, and so on."""
    return min(FIRST_WAIT * 2.0 ** min(retry - 1, 16), LONGEST_WAIT)


class Retry(Middleware):
    def process_response(self, request: Request, response: Response) -> Request | Response:
        if response.status not in STATUSES:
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
