"""Scrapy's requests.seen: lines of hex up to 2.18; from 2.19, each with its length before it."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from crawld.exceptions import ConfigError

_LENGTH = (20).to_bytes(2, "big")
_RECORD_BYTES = 22
_FINGERPRINT = re.compile("[0-9a-f]{40}")
_TORN = re.compile("[0-9a-f]{1,39}")
_LONGEST_LINE = 200


class ScrapySeen:
    """The fingerprints of a file in either format. Reading a bad one raises ConfigError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_torn = False  # it ends in part of a fingerprint, as when Scrapy was killed

    def __iter__(self) -> Iterator[str]:
        try:
            with self._path.open("rb") as file:
                yield from self._binary(file) if file.peek(1)[:1] == b"\0" else self._text(file)
        except OSError as error:
            raise ConfigError(f"{self._path} cannot be read: {error.strerror}") from None

    def _binary(self, file: io.BufferedReader) -> Iterator[str]:
        for number, record in enumerate(iter(lambda: file.read(_RECORD_BYTES), b""), 1):
            if not _LENGTH.startswith(record[:2]):
                raise ConfigError(
                    f"{self._path}, fingerprint {number}: its length is given as "
                    f"{int.from_bytes(record[:2], 'big')} bytes, not 20. Only the fingerprints "
                    "of Scrapy's default fingerprinter can be imported"
                )
            if len(record) < _RECORD_BYTES:
                self.is_torn = True
            else:
                yield record[2:].hex()

    def _text(self, file: io.BufferedReader) -> Iterator[str]:
        with io.TextIOWrapper(file, "utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(iter(lambda: lines.readline(_LONGEST_LINE), ""), 1):
                text = line.strip().lower()
                if _FINGERPRINT.fullmatch(text):
                    yield text
                elif number > 1 and _TORN.fullmatch(line):
                    self.is_torn = True
                elif text:
                    hint = "; save the file as UTF-8" if "\0" in text else ""
                    raise ConfigError(
                        f"{self._path}, line {number}: {line.strip()[:50]!r} is not a fingerprint "
                        f"of 40 hex digits{hint}"
                    )
