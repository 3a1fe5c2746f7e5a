"""Takes each request through the project's downloader middlewares, as one middleware of crawld."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import scrapy
from cachetools import LRUCache
from scrapy import exceptions as errors
from scrapy import signals as scrapy_signals
from scrapy.http import Headers as ScrapyHeaders
from scrapy.responsetypes import responsetypes

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError, DownloadError, HostGivenUp, IgnoreRequest
from crawld.http.headers import Headers
from crawld.http.request import OWN_FINGERPRINT, Request
from crawld.http.response import Response
from crawld.http.urls import host_of
from crawld.scrapy_bridge import private
from crawld.scrapy_bridge.envelopes import NOT_ON_THE_WEB, Envelopes, Exchange, address_of
from crawld.scrapy_bridge.hooks import Hook, hook_of, is_stock, send
from crawld.scrapy_bridge.project import Project
from crawld.scrapy_bridge.settings import NO_SIZE_LIMIT, OWN_DOWNLOADER
from crawld.scrapy_bridge.tasks import in_task
from crawld.util.user_code import is_pending

Answer = scrapy.Request | scrapy.http.Response

_ERROR_OF_CODE: dict[str, type[Exception]] = {
    "dns": errors.CannotResolveHostError,
    "connect": errors.DownloadConnectionRefusedError,
    "proxy": errors.DownloadConnectionRefusedError,
    "timeout": errors.DownloadTimeoutError,
    "cut_short": errors.ResponseDataLossError,
    "too_large": errors.DownloadCancelledError,
    "private_address": errors.IgnoreRequest,
    "bad_request": errors.NotSupported,
}
_ip_address = lru_cache(maxsize=256)(ip_address)


class Downloads:
    """The project's downloader middlewares, as one of crawld's.

    crawld's middlewares above it see what the project's have made of a response. Those below it
    see the response as it came.
    """

    def __init__(self, crawler: Crawler, project: Project, envelopes: Envelopes) -> None:
        self._crawler = crawler
        self._project = project
        self._envelopes = envelopes
        self._on_request = self._hooks("process_request", "request")
        self._on_response = self._hooks("process_response", "request", "response")[::-1]
        self._on_exception = self._hooks("process_exception", "request", "exception")[::-1]
        job = crawler.settings
        self._allow_private = "private" not in job.scope.model_fields_set
        # The project's defaults, which give way to the job's headers. A request's own do not.
        settings = project.crawler.settings
        defaults = settings.getdict("DEFAULT_REQUEST_HEADERS")
        defaults.setdefault(
            "User-Agent", getattr(project.spider, "user_agent", settings["USER_AGENT"])
        )
        self._defaults = Headers(defaults)
        self._own_headers = {name.title().encode() for name in job.http.headers}
        if project.job_sets_user_agent:
            self._own_headers.add(b"User-Agent")
        # Requests that the middlewares have passed, and that were put back until their host's turn.
        self._put_back: LRUCache[tuple[str, Any], Exchange] = LRUCache(1000)
        self._noted_keys: set[str] = set()
        crawler.signals.connect(self._page_finished, signals.page_finished)

    def _hooks(self, name: str, *arguments: str) -> list[Hook]:
        spider, stopwatch = self._project.spider, self._crawler.stopwatch
        found = (
            hook_of(one, name, arguments, spider, None if is_stock(type(one)) else stopwatch)
            for one in self._project.downloader_middlewares
        )
        return [hook for hook in found if hook]

    async def process_request(self, envelope: Request) -> Request | Response | None:
        exchange = self._put_back.pop(_key(envelope), None) or self._envelopes.unwrap(envelope)
        envelope.attempt.bridged = exchange
        exchange.response = exchange.error = None
        request = exchange.request
        try:
            if not exchange.is_prepared and (
                answer := await self._first(self._on_request, request)
            ):
                return self._pass_on(envelope, exchange, answer)
            if (url := address_of(request)).startswith(NOT_ON_THE_WEB):
                return self._pass_on(envelope, exchange, await self._fetch_locally(request))
        except Exception as error:
            exchange.error = error
            raise _as_crawlds(error) from error.__cause__
        self._prepare(envelope, request, url)
        if not exchange.is_prepared:
            exchange.is_prepared = True
            self._send(scrapy_signals.request_reached_downloader, request=request)
        return None

    async def process_response(self, envelope: Request, response: Response) -> Request | Response:
        if (exchange := envelope.attempt.bridged) is None:  # a middleware above has answered
            exchange = envelope.attempt.bridged = self._envelopes.unwrap(envelope)
        request, answer = exchange.request, exchange.response
        if answer is None:
            answer = self._as_scrapys(response, request)
            if "download_latency" in envelope.meta:
                request.meta["download_latency"] = envelope.meta["download_latency"]
            request.meta.setdefault("download_slot", host_of(envelope.url))
            self._send(scrapy_signals.response_downloaded, response=answer, request=request)
            self._send(scrapy_signals.request_left_downloader, request=request)
        exchange.is_prepared = False
        try:
            for hook in self._on_response:
                if (result := hook(request, answer)) is not answer:
                    answer = _checked(await self._settle(result), "process_response")
                    if isinstance(answer, scrapy.Request):
                        return self._next_request(envelope, exchange, answer)
        except Exception as error:
            exchange.error = error
            raise _as_crawlds(error) from error.__cause__
        if answer.request is None:
            answer.request = request
        exchange.response = answer
        self._send(scrapy_signals.response_received, response=answer, request=answer.request)
        if answer.body is not response.body or answer.status != response.status:
            response = response.replace(body=answer.body, status=answer.status)
        # Without these no later request is conditional: a 304 would skip the callback, on which
        # the spider's attributes and the project's pipelines depend.
        if self._crawler.settings.emit == "changes":
            response = response.replace(headers=response.headers.copy())
            response.headers.pop("ETag")
            response.headers.pop("Last-Modified")
        return response

    async def process_exception(
        self, envelope: Request, cause: Exception
    ) -> Request | Response | None:
        if (exchange := envelope.attempt.bridged) is None:
            return None
        request = exchange.request
        if exchange.is_prepared:
            exchange.is_prepared = False
            self._send(scrapy_signals.request_left_downloader, request=request)
        error = exchange.error = exchange.error or as_scrapy_error(cause)
        if isinstance(cause, HostGivenUp):  # the engine leaves it for the next run
            return None
        try:
            if answer := await self._first(self._on_exception, request, error):
                exchange.error = None
                return self._pass_on(envelope, exchange, answer)
        except Exception as worse:
            exchange.error = worse
            raise _as_crawlds(worse) from worse.__cause__
        return None

    async def _first(self, hooks: Sequence[Hook], *arguments: Any) -> Answer | None:
        for hook in hooks:
            result = hook(*arguments)
            if result is not None and (result := await self._settle(result)) is not None:
                return _checked(result, "a hook")
        return None

    async def _settle(self, result: Any) -> Any:
        return await in_task(self._crawler.internals, result) if is_pending(result) else result

    async def _fetch_locally(self, request: scrapy.Request) -> Answer:
        if request.url.lower().startswith(("http:", "https:")):
            raise DownloadError(f"{request.url[:200]!r} is not a valid URL", "bad_request")
        answer: Answer = await self._settle(self._other_schemes(request))
        return answer

    @cached_property
    def _other_schemes(self) -> Hook:
        return private.other_schemes(self._project.crawler)

    def _prepare(self, envelope: Request, request: scrapy.Request, url: str) -> None:
        """Makes the envelope ask for just what the middlewares have left of the request."""
        attempt, meta, http = envelope.attempt, envelope.meta, self._crawler.settings.http
        self._check_meta(request, host_of(url))
        if (envelope.url, envelope.method, envelope.body) != (url, request.method, request.body):
            meta[OWN_FINGERPRINT] = envelope.fingerprint  # it stays the same page
            envelope.url, envelope.method, envelope.body = url, request.method, request.body
        if request.meta.get("verbatim_url"):
            attempt.url = request.url
        attempt.allow_private |= self._allow_private
        meta.pop("proxy", None)
        attempt.proxy = _proxy_url(proxy) if (proxy := request.meta.get("proxy")) else None
        self._set_headers(attempt.headers, request.headers)
        if http.proxy and attempt.proxy:  # the job's proxy takes the place of the project's
            attempt.headers.pop(b"Proxy-Authorization")
        meta["download_timeout"] = float(request.meta.get("download_timeout") or http.timeout)
        usual = getattr(self._project.spider, "download_maxsize", http.max_size)
        meta["download_maxsize"] = int(request.meta.get("download_maxsize", usual) or NO_SIZE_LIMIT)

    def _check_meta(self, request: scrapy.Request, host: str) -> None:
        """Names the keys that only Scrapy's own downloader carries out."""
        if request.meta.get("bindaddress"):  # it must not go out from another address
            cause = f"meta['bindaddress'] cannot be honoured: {OWN_DOWNLOADER}"
            raise DownloadError(cause, "bad_request")
        for key, usual in (
            ("download_slot", host),
            ("download_fail_on_dataloss", True),
            ("download_warnsize", None),
            ("autothrottle_dont_adjust_delay", False),
        ):
            if request.meta.get(key, usual) != usual and key not in self._noted_keys:
                self._noted_keys.add(key)
                self._crawler.log.warning("meta[%r] has no effect: %s", key, OWN_DOWNLOADER)

    def _set_headers(self, sent: Headers, theirs: ScrapyHeaders) -> None:
        """`sent` has the job's own headers by now, and crawld's defaults."""
        for name in (b"Accept", b"User-Agent"):
            if name not in self._own_headers:
                sent[name] = None
        for name, values in dict.items(theirs):
            if name == b"Cookie" and name in sent:
                sent[name] = b"; ".join([*values, *sent.getlist(name)])
            elif not (sent.getlist(name) and values == self._defaults.getlist(name)):
                sent[name] = values

    def _as_scrapys(self, response: Response, request: scrapy.Request) -> scrapy.http.Response:
        headers, body = ScrapyHeaders(response.headers.items()), response.body
        url = request.url.partition("#")[0]
        cls = responsetypes.from_args(headers=headers, url=url, body=body)
        options: dict[str, Any] = {"protocol": response.protocol}
        if response.ip_address:
            options["ip_address"] = _ip_address(response.ip_address)
        if (encoding := self._crawler.settings.http.encoding) and issubclass(
            cls, scrapy.http.TextResponse
        ):
            options["encoding"] = encoding
        return cls(url, response.status, headers, body, **options)

    def _pass_on(self, envelope: Request, exchange: Exchange, answer: Answer) -> Request | Response:
        """For an answer that a middleware has given in place of the network."""
        if isinstance(answer, scrapy.Request):
            return self._next_request(envelope, exchange, answer)
        exchange.response = answer
        headers = Headers(dict.items(answer.headers))
        headers.pop("Content-Encoding")  # that is for the project's middlewares to undo
        return Response(envelope.url, answer.status, headers, answer.body, envelope)

    def _next_request(
        self, envelope: Request, exchange: Exchange, request: scrapy.Request
    ) -> Request:
        """A retry, a redirect or another request that takes the place of this one."""
        envelopes, before = self._envelopes, exchange.request
        if envelopes.is_direct(envelope):
            exchange.request, exchange.is_prepared = request, False
            return envelopes.wrap_direct(exchange)
        if envelope.attempt.is_direct:
            return envelopes.wrap_direct(Exchange(request))
        is_same = envelopes.fingerprint(request) == envelopes.fingerprint(before)
        is_repeat = is_same and not (
            request.dont_filter or before.dont_filter or envelopes.has_own_filter
        )
        if is_repeat:
            self._crawler.stats.inc_value("dupefilter/filtered")
        if is_repeat or (following := envelopes.schedule(request)) is None:
            exchange.request = before.replace(errback=None)  # Scrapy drops it without a word
            raise errors.IgnoreRequest(f"it leads to {request.url}, which is filtered out")
        meta = following.meta
        following.is_start = envelope.is_start
        if "referrer" in envelope.meta:
            meta["referrer"] = envelope.meta["referrer"]
        if is_same and request.dont_filter:
            meta[OWN_FINGERPRINT] = envelope.fingerprint
        if isinstance(tries := request.meta.get("retry_times"), int):
            meta.update(retry_times=tries, scrapy_retry=True)
        if reasons := request.meta.get("redirect_reasons"):
            meta["redirect_reasons"] = [
                one if isinstance(one, int) else str(one) for one in reasons
            ]
            meta["redirect_urls"] = list(map(str, request.meta.get("redirect_urls", ())))
            meta["redirected_method"] = envelope.meta.get("redirected_method", envelope.method)
        envelopes.release(envelope)
        return following

    def _page_finished(self, request: Request) -> None:
        exchange = request.attempt.bridged
        if exchange is not None and exchange.is_prepared:
            self._put_back[_key(request)] = exchange
        elif exchange is not None:
            self._envelopes.release(request)
            request.attempt.bridged = None  # the page waits for its commit without its response

    def _send(self, signal: object, **arguments: Any) -> None:
        send(self._project.crawler, signal, **arguments)


def as_scrapy_error(error: Exception) -> Exception:
    """What Scrapy's downloader would have raised, so that retries and errbacks know it."""
    if isinstance(error, DownloadError):
        usual = (
            errors.IgnoreRequest if isinstance(error, HostGivenUp) else errors.DownloadFailedError
        )
        return _ERROR_OF_CODE.get(error.code, usual)(str(error))
    return errors.IgnoreRequest(str(error)) if isinstance(error, IgnoreRequest) else error


@lru_cache(maxsize=256)
def _proxy_url(proxy: str) -> str:
    """As Scrapy reads it. libcurl refuses "//host:port", and its usual port is 1080."""
    with suppress(ValueError):  # libcurl then fails the page, with the reason
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy.lstrip('/')}")
        if parts.scheme == "http" and parts.port is None:
            parts = parts._replace(netloc=f"{parts.netloc.rstrip(':')}:80")
        return parts.geturl()
    return proxy


def _as_crawlds(error: Exception) -> Exception:
    if isinstance(error, errors.IgnoreRequest):
        return IgnoreRequest(str(error) or "ignored by a middleware")
    return error


def _checked(answer: object, hook: str) -> Answer:
    if not isinstance(answer, Answer):
        raise CrawldError(
            f"{hook} of a downloader middleware returned {type(answer).__name__}, "
            "not a Request or a Response"
        )
    return answer


def _key(envelope: Request) -> tuple[str, Any]:
    return envelope.fingerprint, (envelope.meta.get("scrapy_token"), envelope.meta.get("scrapy"))
