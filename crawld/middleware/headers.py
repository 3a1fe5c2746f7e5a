"""The headers that every request gets, and the decoding of responses."""

from functools import lru_cache

from crawld.config.secret import Secret, is_harmless_header
from crawld.download.decoding import decode_body
from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, NotConfigured
from crawld.http.headers import Headers
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.urls import origin_of
from crawld.middleware.base import Middleware
from crawld.middleware.redirect import is_redirect
from crawld.spider.base import is_handled

ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
PROXY_HEADER = "Proxy-Authorization"

MAX_REFERER_LENGTH = 4096


def is_credential(name: str, value: Secret) -> bool:
    return isinstance(value.shown, dict) or not is_harmless_header(name)


class DefaultHeaders(Middleware):
    """Adds the headers that any host may see."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        http = crawler.settings.http
        headers = Headers({"User-Agent": http.user_agent, "Accept": ACCEPT})
        for name, value in http.headers.items():
            # Proxy-Authorization is safe for any host: the downloader sends it only to a proxy.
            if name.title() == PROXY_HEADER or not is_credential(name, value):
                headers[name] = value.reveal()
        self._headers = headers

    def process_request(self, request: Request) -> None:
        request.attempt.headers.update(self._headers)


def referer_for(page: str, target: str) -> str | None:
    origin = origin_of(page)
    if not origin or (page.startswith("https:") and not target.startswith("https:")):
        return None
    if origin != origin_of(target) or len(page) > MAX_REFERER_LENGTH:
        return f"{origin}/"
    path = page.partition("://")[2].partition("/")[2]
    return f"{origin}/{path.partition('#')[0]}"


@lru_cache(maxsize=64)  # the links of one page are mostly fetched together
def _referer_header(page: str, target_origin: str) -> bytes:
    return (referer_for(page, target_origin) or "").encode()


class Referer(Middleware):
    """Sets Referer by the default policy of browsers: strict-origin-when-cross-origin."""

    def process_request(self, request: Request) -> None:
        page = request.meta.get("referrer")
        if page and (referer := _referer_header(page, origin_of(request.url))):
            request.attempt.headers.setdefault(b"Referer", referer)


class Decompression(Middleware):
    """Asks for compressed bodies, and decodes them within `max_size`."""

    def process_request(self, request: Request) -> None:
        request.attempt.headers.setdefault(b"Accept-Encoding", b"gzip, deflate, br")

    def process_response(self, request: Request, response: Response) -> Response:
        codings = response.headers.getlist(b"Content-Encoding")
        if not codings or not response.body:
            return response
        limit = request.meta.get("download_maxsize") or self.crawler.settings.http.max_size
        try:
            body = decode_body(response.body, b",".join(codings), limit)
        except DownloadError:
            # Nothing reads the body of a redirect or an unhandled error, so report its status.
            is_error = response.status >= 400 and not is_handled(response, self.crawler.spider)
            if not (is_error or is_redirect(response)):
                raise
            body = b""
        self.crawler.stats.inc_value("httpcompression/response_count")
        self.crawler.stats.inc_value("httpcompression/response_bytes", len(body))
        headers = response.headers.copy()
        del headers[b"Content-Encoding"]
        return response.replace(body=body, headers=headers)


class Encoding(Middleware):
    """Reads every page in the encoding that the job names, whatever the page declares."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if crawler.settings.http.encoding is None:
            raise NotConfigured

    def process_response(self, request: Request, response: Response) -> Response:
        return response.replace(encoding=self.crawler.settings.http.encoding)
