"""Files whose name ends in .gz."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

_GZIP = 16 + zlib.MAX_WBITS


def is_gzip_name(path: str | Path | None) -> bool:
    return str(path).lower().endswith(".gz")


def compress(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """One gzip member."""
    compressor = zlib.compressobj(wbits=_GZIP)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
