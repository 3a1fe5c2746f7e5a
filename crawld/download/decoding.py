"""Undoing Content-Encoding, within a size limit."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import brotli

from crawld.download.errors import body_too_large
from crawld.exceptions import DownloadError

MAX_CODINGS = 4

_GZIP_MAGIC = b"\x1f\x8b"
_BEST_RATIO = 1032  # of deflate
_STEP = 64 * 1024
_MOST_AT_ONCE = 512 * 1024

Pieces = Iterator[bytes]


def decode_body(body: bytes, content_encoding: bytes, max_size: int) -> bytes:
    """The body without its codings. A word that names no coding, such as "UTF-8", is skipped."""
    return b"".join(decoded((body,), content_encoding, max_size))


def decoded(body: Iterable[bytes], content_encoding: bytes, max_size: int) -> Pieces:
    """The same, a piece at a time."""
    words = [word.strip() for word in content_encoding.lower().split(b",")]
    codings = [word for word in words if word in _DECODERS]
    if len(codings) > MAX_CODINGS:
        raise DownloadError(f"the body has more than {MAX_CODINGS} codings", "decoding")
    pieces = iter(body)
    for coding in reversed(codings):
        pieces = _undo(coding, pieces, max_size)
    return pieces


def likely_size(body: bytes) -> int:
    """Once decoded. Only gzip states that, in its last four bytes, and it may not be true."""
    if not body.startswith(_GZIP_MAGIC):
        return len(body)
    return min(max(int.from_bytes(body[-4:], "little"), len(body)), _BEST_RATIO * len(body))


def _undo(coding: bytes, pieces: Pieces, max_size: int) -> Pieces:
    if not (start := _at_least_two(b"", pieces)):
        return
    size = 0
    try:
        for piece in _DECODERS[coding](start, pieces):
            if (size := size + len(piece)) > max_size:
                raise body_too_large(max_size)
            yield piece
    except EOFError:
        message = f"the {coding.decode()} body was cut short"
        raise DownloadError(message, "cut_short", retryable=True) from None
    except (zlib.error, brotli.error) as error:
        message = f"the body is not valid {coding.decode()} ({error})"
        raise DownloadError(message, "decoding", retryable=True) from None


def _at_least_two(start: bytes, rest: Pieces) -> bytes:
    """Enough bytes to tell a format by, unless the body ends first."""
    while len(start) < 2 and (piece := next(rest, None)) is not None:
        start += piece
    return start


def _inflate(start: bytes, rest: Pieces, window_bits: int) -> Pieces:
    """Joins gzip members, and ignores other bytes after the end, as browsers do."""
    # Feed it in small steps, because at the end of each gzip member zlib copies the unused input.
    steps = (
        piece[at : at + _STEP]
        for piece in chain((start,), rest)
        for at in range(0, len(piece), _STEP)
    )
    stream, data = zlib.decompressobj(window_bits), next(steps)
    while True:
        yield (output := stream.decompress(data, _MOST_AT_ONCE))
        if stream.eof:
            if not (data := _at_least_two(stream.unused_data, steps)).startswith(_GZIP_MAGIC):
                return
            stream = zlib.decompressobj(window_bits)
        elif len(output) == _MOST_AT_ONCE:
            data = stream.unconsumed_tail
        elif not (data := next(steps, b"")):
            raise EOFError


def _gzip(start: bytes, rest: Pieces) -> Pieces:
    return _inflate(start, rest, zlib.MAX_WBITS | 16)


def _deflate(start: bytes, rest: Pieces) -> Pieces:
    """Servers send it both with zlib's wrapper (RFC 1950) and without."""
    is_wrapped = start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return _inflate(start, rest, zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS)


def _brotli(start: bytes, rest: Pieces) -> Pieces:
    stream = brotli.Decompressor()
    for data in filter(None, chain((start,), rest)):
        output = stream.process(data, output_buffer_limit=_MOST_AT_ONCE)
        while output:
            yield output
            if stream.is_finished():
                break
            output = stream.process(b"", output_buffer_limit=_MOST_AT_ONCE)
    if not stream.is_finished():
        raise EOFError


def _zstd(start: bytes, rest: Pieces) -> Pieces:
    message = "the body is coded with zstd, which cannot be read; take it out of Accept-Encoding"
    raise DownloadError(message, "decoding")


_DECODERS: dict[bytes, Callable[[bytes, Pieces], Pieces]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}
