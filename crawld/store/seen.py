"""requests.seen decides what has been seen. This brings the page records into line with it."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from crawld.exceptions import ConfigError, StoreError
from crawld.store.items import RELEASE_PLACES
from crawld.store.journal import Journal
from crawld.store.layout import SEEN
from crawld.store.sqlite.schema import VERSION, Connection

_FINGERPRINT = re.compile("[0-9a-f]{40}")
_TORN = re.compile("[0-9a-f]{1,39}")
_LONGEST_LINE = 200
_LENGTH = (20).to_bytes(2, "big")
_RECORD_BYTES = 22


def as_lines(fingerprints: Iterable[str]) -> bytes:
    return "".join(f"{fingerprint}\n" for fingerprint in fingerprints).encode()


def read_fingerprints(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            text = line.strip().lower()
            if _FINGERPRINT.fullmatch(text):
                yield text
            elif text:
                raise StoreError(
                    f"{path}, line {number}: {text[:50]!r} is not a fingerprint of 40 hex digits. "
                    "For a file that Scrapy wrote, use `crawld import-seen`"
                )


def reconcile(db: Connection, journal: Journal, directory: Path, time: float) -> bool:
    """Takes over an operator's changes to the file. Returns whether anything was forgotten."""
    begins_as_left, untouched = journal.compare(SEEN)
    if untouched:
        return False
    db.execute("CREATE TEMP TABLE listed (fingerprint TEXT PRIMARY KEY) WITHOUT ROWID")
    try:
        with db.transaction():
            if (directory / SEEN).exists():
                rows = zip(read_fingerprints(directory / SEEN))
                db.executemany("INSERT OR IGNORE INTO listed VALUES (?)", rows)
            # Lines added after a crash do not disown the ones that the crash kept from the file.
            unwritten = journal.tail(SEEN).decode().split() if begins_as_left else []
            forgotten = _index(db, unwritten, time)
        unlisted = "SELECT fingerprint FROM pages WHERE seen AND fingerprint NOT IN listed"
        journal.track(SEEN, as_lines(fingerprint for (fingerprint,) in db.execute(unlisted)))
        journal.sync()
    finally:
        db.execute("DROP TABLE listed")
    return forgotten > 0


def _index(db: Connection, unwritten: list[str], time: float) -> int:
    forgotten = db.run(
        """DELETE FROM pages WHERE seen AND outcome != 'queued' AND fingerprint NOT IN listed
           AND fingerprint NOT IN (SELECT value FROM json_each(:rows))""",
        [*unwritten, ""],
    )
    if db.value("PRAGMA user_version") == VERSION:  # an older format is upgraded after this
        db.execute(RELEASE_PLACES)
    db.execute("DELETE FROM links WHERE fingerprint NOT IN (SELECT fingerprint FROM pages)")
    db.execute(
        """INSERT INTO pages (fingerprint, seen, outcome, fetched)
           SELECT fingerprint, true, 'done', ? FROM listed WHERE true
           ON CONFLICT (fingerprint) DO UPDATE SET seen = true WHERE NOT seen""",
        (time,),
    )
    return forgotten


class ScrapySeen:
    """The fingerprints in Scrapy's requests.seen. Reading a bad file raises ConfigError.

    Up to Scrapy 2.18 they are lines of hex; from 2.19 they are bytes, each after its length.
    """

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
