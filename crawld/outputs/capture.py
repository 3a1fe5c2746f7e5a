"""The middleware that keeps each exchange, as it crossed the network, for the WARC outputs."""

from __future__ import annotations

import re
import uuid
from base64 import b64encode
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import orjson

from crawld.clock import iso_time, wall_time
from crawld.config.secret import mask_text
from crawld.download.reception import is_document
from crawld.exceptions import IgnoreRequest, NotConfigured
from crawld.request import Request
from crawld.response import Response

if TYPE_CHECKING:
    from crawld.crawler import Crawler

SPOOL = "warc.spool"
VERSION = 1

# Any other request header may be a credential.
_HARMLESS = re.compile(rb"Accept(-\w+)?|User-Agent|Referer|If-[\w-]+|Range")
_PRIVATE = re.compile(rb"cookie|token|session|authoriz|authentication-info|api-?key", re.I)
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
_LIFTED = "archive_documents_only"


class Capture:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        headers = crawler.settings.http.headers
        referenced = (name for name, value in headers.items() if isinstance(value.shown, dict))
        self._secret_headers = {name.encode().title() for name in referenced}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not any(output.format == "warc" for output in crawler.settings.outputs):
            raise NotConfigured
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        # An archive wants images and PDFs too, so they are turned away only once they are kept.
        if request.meta.pop("documents_only", False):
            request.meta[_LIFTED] = True

    def process_response(self, request: Request, response: Response) -> Response:
        if response.protocol and not request.meta.get("logging_in"):
            self._crawler.engine.append(SPOOL, self._line(request, response), with_page=True)
        content_type = response.headers.get(b"Content-Type", b"")
        has_content = response.status < 300 and response.status != 204 and request.method != "HEAD"
        if request.meta.get(_LIFTED) and has_content and not is_document(content_type):
            raise IgnoreRequest(f"not a document: {response.headers.text('Content-Type')}")
        return response

    def _line(self, request: Request, response: Response) -> bytes:
        exchange = {
            "version": VERSION,
            "_kind": request.kind or getattr(request.callback, "__name__", None),
            "id": uuid.uuid4(),
            "time": iso_time(wall_time(self._crawler.reactor)),
            "url": _without_secrets(request.url.partition("#")[0]),
            "method": request.method,
            "sent": list(self._sent(request)),
            "address": None if request.attempt.proxy else response.ip_address,
            "protocol": response.protocol,
            "status": response.status,
            "received": [
                _pair(name, value)
                for name, values in response.headers.items()
                if not _PRIVATE.search(name)
                for value in values
            ],
            "body": b64encode(response.body).decode(),
        }
        return orjson.dumps(exchange, option=orjson.OPT_APPEND_NEWLINE)

    def _sent(self, request: Request) -> Iterator[tuple[str, str]]:
        headers = dict(request.attempt.headers.items()) | dict(request.headers.items())
        for name, values in headers.items():
            if _HARMLESS.fullmatch(name) and name not in self._secret_headers:
                yield from (_pair(name, value) for value in values)


def _pair(name: bytes, value: bytes) -> tuple[str, str]:
    """Latin-1 carries any bytes through JSON unchanged."""
    text = re.sub("[\r\n\0]", " ", value.decode("latin-1"))
    return name.decode("latin-1"), _without_secrets(text)


def _without_secrets(text: str) -> str:
    return mask_text(_USERINFO.sub("", text))
