"""Exceptions that steer a crawl, and errors whose message is meant for the operator."""

from typing import Any


class IgnoreRequest(Exception):
    """Drops a request on purpose. It is not a failure, and its page is not done."""


class HttpError(IgnoreRequest):
    """A response whose status the spider does not handle. Its page has failed."""

    def __init__(self, response: Any, message: str = "") -> None:
        # A Response, which cannot be named here because its module imports this one.
        super().__init__(message or f"HTTP {response.status}")
        self.response = response


class DownloadError(Exception):
    """No usable response came. `code` is a short, stable word for stats, such as "timeout"."""

    def __init__(self, message: str, code: str = "error", *, retryable: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = retryable


class HostGivenUp(DownloadError):
    """A request was not sent, since its host is down or keeps refusing."""

    def __init__(self, cause: str, *, is_outage: bool) -> None:
        super().__init__(f"not tried: {cause}", "given_up")
        self.cause = cause
        self.is_outage = is_outage


class Postpone(Exception):
    """Raised in `process_request` to put the request back in the queue, unchanged."""


class DropItem(Exception):
    """Raised by a pipeline to discard an item."""


class CloseSpider(Exception):
    """Raised by a callback to end the run. The next run inherits the queue."""

    def __init__(self, reason: str = "cancelled") -> None:
        super().__init__(reason)
        self.reason = reason


class DontCloseSpider(Exception):
    """Raised by a `spider_idle` handler to keep the run open."""


class NotConfigured(Exception):
    """Raised while a component is built, to leave it out."""


class CrawldError(Exception):
    """An error that its message explains in full, so no traceback is shown."""


class ConfigError(CrawldError):
    """A TOML file, or something that it names, is wrong. One problem a line."""


class StoreError(CrawldError):
    """A job's stored data cannot be used."""


class JobLocked(StoreError):
    """Another process has the job open."""


class StoreUnavailable(StoreError):
    """Nothing can be written just now, as on a full disk. The same call may succeed later."""


def describe(error: BaseException) -> str:
    """One line that names the cause of an error."""
    text = " ".join(str(error).split())
    if text and isinstance(error, CrawldError | DownloadError | IgnoreRequest | DropItem):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
