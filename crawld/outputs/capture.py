"""The middleware that keeps each exchange, as it crossed the network, for the WARC outputs."""

import re
import uuid
from base64 import b64encode
from collections.abc import Awaitable, Iterator
from typing import Any, Self

import orjson

from crawld.download.decoding import decode_body
from crawld.download.response_builder import is_document
from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, IgnoreRequest, NotConfigured
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.masking import MASK
from crawld.util.clock import iso_time, wall_time

SPOOL = "warc.spool"
VERSION = 1

# Any other request header may be a credential.
_HARMLESS = re.compile(rb"Accept(-\w+)?|User-Agent|Referer|If-[\w-]+|Range")
_PRIVATE = re.compile(rb"cookie|token|session|authoriz|authentication-info|api-?key", re.I)
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
# A key that a site puts in its links is none of the job's secrets, and never names a page.
_KEY_IN_LINK = re.compile(r"([?&](?:password|client_secret|access_token|api_?key)=)[^&#\s*]+", re.I)
_LIFTED = "archive_documents_only"
_CONDITIONS = (b"If-None-Match", b"If-Modified-Since")
_SHELF = "warc"  # fingerprint -> the id and time of the record that a 304 would refer to


class Capture:
    """Appends each exchange to the run's spool, without the job's secrets."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._secrets = crawler.settings.secrets
        headers = crawler.settings.http.headers
        referenced = (name for name, value in headers.items() if isinstance(value.shown, dict))
        self._secret_headers = {name.encode().title() for name in referenced}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not any(output.format == "warc" for output in crawler.settings.outputs):
            raise NotConfigured
        return cls(crawler)

    def process_request(self, request: Request) -> Awaitable[None] | None:
        # An archive wants images and PDFs too, so they are turned away only once they are kept.
        if request.meta.pop("documents_only", False):
            request.meta[_LIFTED] = True
        if any(name in request.attempt.headers for name in _CONDITIONS):
            return self._ask_for_body_if_missing(request)
        return None

    async def _ask_for_body_if_missing(self, request: Request) -> None:
        """A 304 is of no use to an archive that lacks the page."""
        if not await self._crawler.shelf(_SHELF).get(request.fingerprint):
            for name in _CONDITIONS:
                request.attempt.headers.pop(name)

    async def process_response(self, request: Request, response: Response) -> Response:
        if response.protocol and not request.meta.get("logging_in"):
            await self._keep(request, response)
        content_type = response.headers.get(b"Content-Type", b"")
        has_content = response.status < 300 and response.status != 204 and request.method != "HEAD"
        if request.meta.get(_LIFTED) and has_content and not is_document(content_type):
            raise IgnoreRequest(f"not a document: {response.headers.text('Content-Type')}")
        return response

    async def _keep(self, request: Request, response: Response) -> None:
        shelf, exchange = self._crawler.shelf(_SHELF), self._exchange(request, response)
        if response.status == 304:
            exchange["refers_to"] = await shelf.get(request.fingerprint)
        elif response.status == 200 and any(map(response.headers.get, ("ETag", "Last-Modified"))):
            shelf.put(request.fingerprint, [exchange["id"], exchange["time"]])
        line = orjson.dumps(exchange, option=orjson.OPT_APPEND_NEWLINE)
        self._crawler.internals.append(SPOOL, line, with_page=True)

    def _exchange(self, request: Request, response: Response) -> dict[str, Any]:
        if self._secrets:
            response = self._without_secrets(response)
        return {
            "version": VERSION,
            "_kind": request.kind or getattr(request.callback, "__name__", None),
            "id": str(uuid.uuid4()),
            "time": iso_time(wall_time(self._crawler.reactor)),
            "url": self._masked(request.url.partition("#")[0]),
            "method": request.method,
            "sent": list(self._sent(request)),
            "address": None if request.attempt.proxy else response.ip_address,
            "protocol": response.protocol,
            "status": response.status,
            "received": [
                self._pair(name, value)
                for name, values in response.headers.items()
                if not _PRIVATE.search(name)
                for value in values
            ],
            "body": b64encode(response.body).decode(),
        }

    def _without_secrets(self, response: Response) -> Response:
        """Pages repeat a key in their links. Only such a page is changed, and it says so."""
        coding = b",".join(response.headers.getlist(b"Content-Encoding"))
        limit = response.meta.get("download_maxsize") or self._crawler.settings.http.max_size
        try:
            body = decode_body(response.body, coding, limit)
        except DownloadError:
            body = response.body
        if (masked := self._secrets.mask_page(body, response.url)) == body:
            return response
        headers = response.headers.copy()
        headers.pop(b"Content-Encoding")
        headers.update({b"Content-Length": len(masked), b"X-Crawld-Masked": b"secrets"})
        return response.replace(headers=headers, body=masked)

    def _sent(self, request: Request) -> Iterator[tuple[str, str]]:
        headers = dict(request.attempt.headers.items()) | dict(request.headers.items())
        for name, values in headers.items():
            if _HARMLESS.fullmatch(name) and name not in self._secret_headers:
                yield from (self._pair(name, value) for value in values)

    def _pair(self, name: bytes, value: bytes) -> tuple[str, str]:
        """Latin-1 carries any bytes through JSON unchanged."""
        text = re.sub("[\r\n\0]", " ", value.decode("latin-1"))
        return name.decode("latin-1"), self._masked(text)

    def _masked(self, text: str) -> str:
        text = _USERINFO.sub("", text)
        if self._secrets:
            text = self._secrets.mask_scraped(text, text)
        return _KEY_IN_LINK.sub(lambda found: found[1] + MASK, text)
