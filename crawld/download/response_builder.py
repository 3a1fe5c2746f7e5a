"""A response as it arrives, line by line and chunk by chunk."""

import re
from functools import lru_cache

from crawld.download.errors import (
    MAX_HEADER_SIZE,
    body_too_large,
    headers_too_large,
    no_status_line,
)
from crawld.download.spool import FILE_TARGET, PIECE, Spool, Spooler
from crawld.exceptions import IgnoreRequest
from crawld.http.headers import Headers
from crawld.http.request import Request

_DOCUMENT = re.compile(
    rb"text/|application/([\w.-]+\+|x-)?(json|ndjson|xml|xhtml|javascript)\b|(?![\w-]+/)", re.I
)
_STATUS_LINE = re.compile(rb"\s*(HTTP/[\d.]+)\s+(\d{3})", re.I)
_NO_HEADERS = Headers()
_REDIRECTS = frozenset({301, 302, 303, 307, 308})


@lru_cache(maxsize=16)
def _protocol_and_status(line: bytes) -> tuple[str, int]:
    if not (match := _STATUS_LINE.match(line)):
        raise no_status_line()
    return match[1].decode(), int(match[2])


@lru_cache(maxsize=16)
def is_document(content_type: bytes) -> bool:
    """Text, XML, JSON or JavaScript. A body of no stated type may be any of them."""
    return _DOCUMENT.match(content_type) is not None


class ResponseBuilder:
    """Collects a response. Its methods end a transfer by raising DownloadError or IgnoreRequest."""

    __slots__ = (
        "_max_size",
        "_next_spill",
        "_request",
        "_size",
        "_spare",
        "_spooler",
        "chunks",
        "has_headers",
        "headers",
        "lines",
        "protocol",
        "room",
        "spool",
        "status",
    )

    def __init__(self, request: Request, max_size: int, spooler: Spooler | None = None) -> None:
        """Without a `spooler`, the whole body stays in memory."""
        self._request = request
        self._max_size = max_size
        self._spooler = spooler
        self._size = self.status = 0
        self._next_spill = PIECE
        # `room` + `_spare` is how many more header bytes are allowed. For speed, Transfer appends
        # to `lines` itself while there is `room`; when `room` is 0, it must call `add_line`.
        self.room, self._spare = 0, MAX_HEADER_SIZE
        self.protocol = ""
        self.lines: list[bytes] = []
        self.headers = _NO_HEADERS
        self.has_headers = False
        self.chunks: list[bytes] = []  # those that have not gone to the spool
        self.spool: Spool | None = None

    @property
    def needs_body(self) -> bool:
        """False if the headers say all that is wanted, so that a broken body does no harm."""
        if self.status >= 400:
            return not self._request.meta.get("ignore_error_body")
        return not (self.status in _REDIRECTS and "Location" in self.headers)

    @property
    def ends_by_closing(self) -> bool:
        framed = "Content-Length" in self.headers or "Transfer-Encoding" in self.headers
        return self.protocol.startswith("HTTP/1") and not framed

    def add_line(self, line: bytes) -> None:
        self.room, self._spare = 0, self._spare + self.room - len(line)
        if self._spare < 0:
            raise headers_too_large()
        if self.has_headers:
            return  # a trailer
        if not self.status:
            self.protocol, self.status = _protocol_and_status(line)
            self.room, self._spare = self._spare, 0
        elif b":" in line:
            self.lines.append(line)
        elif self.status < 200:  # the end of an interim reply, such as 103 Early Hints
            self.status, self.lines = 0, []
        elif line.isspace():
            self.headers, self.has_headers = Headers.from_lines(self.lines), True
            self._judge_headers()

    def add_chunk(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > self._max_size:
            raise body_too_large(self._max_size)
        self.chunks.append(chunk)
        if self._size > self._next_spill:
            self.spill()

    def spill(self) -> None:
        """Moves the chunks so far to the spool."""
        if self._spooler:
            self.spool = self.spool or Spool(self._spooler)
            self.spool.append(b"".join(self.chunks))
            self.chunks, self._next_spill = [], self._size + PIECE

    def _judge_headers(self) -> None:
        if self._request.method == "HEAD" or self.status in (204, 304):
            return
        wants_document = self.status < 300 and self._request.meta.get("documents_only")
        if wants_document and not is_document(self.headers.get(b"Content-Type", b"")):
            raise IgnoreRequest(f"not a document: {self.headers.text('Content-Type')}")
        length = self.headers.get(b"Content-Length", b"")
        if length.isdigit() and float(length) > self._max_size:
            raise body_too_large(self._max_size)
        if FILE_TARGET in self._request.meta and "Content-Encoding" in self.headers:
            self._next_spill = 0  # however small it is now, it may be huge once decoded
