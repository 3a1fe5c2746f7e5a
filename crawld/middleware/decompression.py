"""Asks for compressed bodies, and decodes them within `max_size`."""

from crawld.download.decoding import decode_body
from crawld.exceptions import DownloadError
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware
from crawld.middleware.locations import is_redirect
from crawld.spider.base import is_handled


class Decompression(Middleware):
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
            # The status is the news, unless the spider has asked to read such a page.
            is_error = response.status >= 400 and not is_handled(response, self.crawler.spider)
            if not (is_error or is_redirect(response)):
                raise
            body = b""
        self.crawler.stats.inc_value("httpcompression/response_count")
        self.crawler.stats.inc_value("httpcompression/response_bytes", len(body))
        headers = response.headers.copy()
        del headers[b"Content-Encoding"]
        return response.replace(body=body, headers=headers)
