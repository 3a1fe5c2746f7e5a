"""Undoing Content-Encoding, within a size limit."""

import zlib
from collections.abc import Callable

import brotli

from crawld.download.errors import body_too_large
from crawld.exceptions import DownloadError

MAX_CODINGS = 4

_GZIP_MAGIC = b"\x1f\x8b"
_STEP = 64 * 1024


def decode_body(body: bytes, content_encoding: bytes, max_size: int) -> bytes:
    """The body without its codings. A word that names no coding, such as "UTF-8", is skipped."""
    words = [word.strip() for word in content_encoding.lower().split(b",")]
    codings = [word for word in words if word in _DECODERS]
    if len(codings) > MAX_CODINGS:
        raise DownloadError(f"the body has more than {MAX_CODINGS} codings", "decoding")
    for coding in reversed(codings):
        if not body:
            break
        try:
            body = _DECODERS[coding](body, max_size)
        except EOFError:
            message = f"the {coding.decode()} body was cut short"
            raise DownloadError(message, "cut_short", retryable=True) from None
        except (zlib.error, brotli.error) as error:
            message = f"the body is not valid {coding.decode()} ({error})"
            raise DownloadError(message, "decoding", retryable=True) from None
    return body


def _inflate(body: bytes, max_size: int, window_bits: int) -> bytes:
    """Joins gzip members, and ignores other bytes after the end, as browsers do."""
    output = bytearray()
    stream = zlib.decompressobj(window_bits)
    position = 0
    # Feed it in small steps, because at the end of each gzip member zlib copies the unused input.
    while data := body[position : position + _STEP]:
        output += stream.decompress(data, max_size + 1 - len(output))
        if len(output) > max_size:
            raise body_too_large(max_size)
        position += len(data) - len(stream.unused_data)
        if stream.eof:
            if not body.startswith(_GZIP_MAGIC, position):
                return bytes(output)
            stream = zlib.decompressobj(window_bits)
    raise EOFError


def _gzip(body: bytes, max_size: int) -> bytes:
    return _inflate(body, max_size, zlib.MAX_WBITS | 16)


def _deflate(body: bytes, max_size: int) -> bytes:
    """Servers send it both with zlib's wrapper and without."""
    try:
        return _inflate(body, max_size, zlib.MAX_WBITS)
    except zlib.error:
        return _inflate(body, max_size, -zlib.MAX_WBITS)


def _brotli(body: bytes, max_size: int) -> bytes:
    stream = brotli.Decompressor()
    output: bytes = stream.process(body, output_buffer_limit=max_size + 1)
    if len(output) > max_size:
        raise body_too_large(max_size)
    if not stream.is_finished():
        raise EOFError
    return output


def _zstd(body: bytes, max_size: int) -> bytes:
    message = "the body is coded with zstd, which cannot be read; take it out of Accept-Encoding"
    raise DownloadError(message, "decoding")


_DECODERS: dict[bytes, Callable[[bytes, int], bytes]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}
