"""WARC 1.1 files, made from what `Capture` has spooled."""

import io
import uuid
from base64 import b64decode
from collections.abc import Iterator
from http.client import responses
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from crawld.outputs import capture
from crawld.outputs.cursor import Batch
from crawld.outputs.sinks.base import OutputError
from crawld.outputs.sinks.files import FileSink, OpenFile
from crawld.util.clock import iso_time, wall_time

_NOT_MODIFIED = "http://netpreserve.org/warc/1.1/revisit/server-not-modified"


class _Head(StatusAndHeaders):  # type: ignore[misc]
    """Headers byte for byte: warcio's own would percent-encode those that are not ASCII."""

    def compute_headers_buffer(self, header_filter: object = None) -> None:
        lines = [self.statusline, *(f"{name}: {value}" for name, value in self.headers), "", ""]
        self.headers_buff = "\r\n".join(lines).encode("latin-1")


class Warc(FileSink):
    """A request record and a response record for each exchange."""

    source = capture.SPOOL
    batch_bytes = 4 * 2**20

    @property
    def _compressed(self) -> bool:
        return str(self.output.path).lower().endswith(".gz")

    def prepare(self, file: OpenFile, batch: Batch) -> None:
        if not file.size:
            file.rewrite([self._introduction()])
        elif not file.read(0, 5).startswith(b"\x1f\x8b" if self._compressed else b"WARC/"):
            raise OutputError(f"{file.path} is not a WARC file; move it away")

    def _introduction(self) -> bytes:
        buffer = io.BytesIO()
        writer = WARCWriter(buffer, gzip=self._compressed, warc_version="1.1")
        about = {
            "software": f"crawld/{version('crawld')}",
            "format": "WARC File Format 1.1",
            "isPartOf": self.job.name,
            "robots": "obey" if self.job.http.robots else "ignore",
        }
        record = writer.create_warcinfo_record(None, about)
        record.rec_headers.replace_header("WARC-Date", iso_time(wall_time(self.reactor)))
        writer.write_record(record)
        return buffer.getvalue()

    def render(self, batch: Batch, before: bytes) -> bytes:
        buffer = io.BytesIO()
        writer = WARCWriter(buffer, gzip=self._compressed, warc_version="1.1")
        for exchange in batch.items:
            if exchange["version"] > capture.VERSION:
                raise OutputError(
                    f"{capture.SPOOL} was written by a newer crawld: upgrade this one"
                )
            for record in _records(writer, exchange):
                writer.write_record(record)
        return buffer.getvalue()


def _records(writer: Any, exchange: dict[str, Any]) -> Iterator[Any]:
    url, status, protocol = exchange["url"], exchange["status"], exchange["protocol"].upper()
    response_id = uuid.UUID(exchange["id"])
    about = {"WARC-Record-ID": f"<{response_id.urn}>", "WARC-Date": exchange["time"]}
    if exchange["address"]:
        about["WARC-IP-Address"] = exchange["address"]
    if not protocol.startswith("HTTP/1"):  # readers know only HTTP/1's way of writing a message
        about["WARC-Protocol"], protocol = f"h{protocol[5]}", "HTTP/1.1"
    # The body is no longer in chunks, and a reader that was told so would look for them.
    received = [
        (f"X-Crawld-{name}" if name == "Transfer-Encoding" else name, value)
        for name, value in exchange["received"]
    ]
    body = b64decode(exchange["body"])
    revisit = _revisit_headers(url, *exchange["refers_to"]) if exchange.get("refers_to") else {}
    yield writer.create_warc_record(
        url,
        "revisit" if revisit else "response",
        io.BytesIO(body),
        len(body),
        warc_headers_dict=about | revisit,
        http_headers=_Head(f"{protocol} {status} {responses.get(status, 'Unknown')}", received),
    )
    parts = urlsplit(url)
    target = url.removeprefix(f"{parts.scheme}://{parts.netloc}")
    sent = [("Host", parts.netloc), *exchange["sent"]]
    about["WARC-Record-ID"] = f"<{uuid.uuid5(response_id, 'request').urn}>"
    about["WARC-Concurrent-To"] = f"<{response_id.urn}>"
    yield writer.create_warc_record(
        url,
        "request",
        warc_headers_dict=about,
        http_headers=_Head(f"{exchange['method']} {target} {protocol}", sent),
    )


def _revisit_headers(url: str, original_id: str, original_time: str) -> dict[str, str]:
    return {
        "WARC-Profile": _NOT_MODIFIED,
        "WARC-Refers-To": f"<{uuid.UUID(original_id).urn}>",
        "WARC-Refers-To-Target-URI": url,
        "WARC-Refers-To-Date": original_time,
    }
