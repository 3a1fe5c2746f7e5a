"""The tables of state.db, and how it is opened and spoken to."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from crawld.exceptions import StoreError, StoreUnavailable
from crawld.store.pages import UNSETTLED

VERSION = 2
OLDEST = (3, 33)  # of SQLite: for UPDATE FROM, and the name sqlite_schema

# Those that format 2 added.
NEWER_TABLES = f"""
CREATE INDEX pages_unsettled ON pages (fingerprint) WHERE {UNSETTLED};
CREATE TABLE latest (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    place INTEGER,
    run INTEGER NOT NULL,
    lines TEXT NOT NULL
);
CREATE INDEX latest_by_place ON latest (place) WHERE place IS NOT NULL;
CREATE INDEX latest_by_name ON latest (name) WHERE place IS NULL;
CREATE TABLE held (
    name TEXT PRIMARY KEY,
    is_item INTEGER NOT NULL DEFAULT false,
    reading TEXT,
    runs INTEGER NOT NULL DEFAULT 0,
    last_run INTEGER NOT NULL DEFAULT 0,
    began REAL NOT NULL DEFAULT 0,
    free INTEGER NOT NULL DEFAULT false
);
"""
_TABLES = """
CREATE TABLE run (latest TEXT NOT NULL);

CREATE TABLE queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    host TEXT NOT NULL,
    priority INTEGER NOT NULL,
    due REAL NOT NULL,
    fingerprint TEXT NOT NULL,
    request TEXT NOT NULL
);
CREATE INDEX queue_ready ON queue (host, priority DESC, id) WHERE due = 0;
CREATE INDEX queue_waiting ON queue (due) WHERE due > 0;
CREATE TABLE hosts (name TEXT NOT NULL UNIQUE, rest_until REAL NOT NULL DEFAULT 0);

CREATE TABLE pages (
    fingerprint TEXT NOT NULL UNIQUE,
    url TEXT NOT NULL DEFAULT '',
    kind TEXT NOT NULL DEFAULT '',
    seen INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    reached INTEGER NOT NULL DEFAULT 0,
    taken INTEGER NOT NULL DEFAULT 0,
    fetched REAL NOT NULL,
    fields_hash TEXT,
    leads INTEGER,
    status INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    cause TEXT,
    referrer TEXT,
    request TEXT,
    validators TEXT,
    items INTEGER NOT NULL DEFAULT 0,
    filled TEXT,
    target TEXT,
    is_hop INTEGER NOT NULL DEFAULT false,
    recheck INTEGER NOT NULL DEFAULT false,
    tries INTEGER NOT NULL DEFAULT 0,
    since INTEGER NOT NULL DEFAULT 0,
    carried INTEGER,
    gave INTEGER NOT NULL DEFAULT 0,
    had INTEGER NOT NULL DEFAULT 0,
    digest TEXT,
    believed TEXT,
    body INTEGER,
    place INTEGER,
    off_route INTEGER NOT NULL DEFAULT false
);
CREATE TABLE links (fingerprint TEXT PRIMARY KEY, requests TEXT NOT NULL);

CREATE TABLE items (
    identity TEXT PRIMARY KEY, digest TEXT NOT NULL, run INTEGER NOT NULL, line TEXT NOT NULL
);
CREATE TABLE sightings (
    page TEXT, item TEXT, movable INTEGER NOT NULL, present INTEGER NOT NULL,
    lost INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (page, item)
) WITHOUT ROWID;
CREATE INDEX sightings_of_item ON sightings (item);

CREATE TABLE shelves (shelf TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (shelf, key));

CREATE TABLE files (path TEXT PRIMARY KEY, size INTEGER NOT NULL, stamp TEXT NOT NULL);
CREATE TABLE tails (id INTEGER PRIMARY KEY, path TEXT NOT NULL, content BLOB NOT NULL);
"""


class Connection(sqlite3.Connection):
    """`Tables` in SQLite. It moves many rows as one JSON value.

    Each step of a statement gives up the interpreter lock, and beside a busy reactor waits
    milliseconds to get it back, so a statement for each row would be a hundred times slower.
    """

    def run(self, sql: str, rows: Sequence[Any], **parameters: Any) -> int:
        """Runs a statement that reads `json_each(:rows)`, and returns how many rows it changed."""
        return self.execute(sql, {"rows": as_json(rows), **parameters}).rowcount if rows else 0

    def insert(
        self, table: str, columns: Sequence[str], rows: Sequence[Any], conflict: str = ""
    ) -> None:
        """Reading JSON costs SQLite more than storing it, so a value in every row goes once.

        1, 1.0 and True count as one value, which a numeric column makes of them anyway.
        """
        shared: list[Any] = []
        varying: list[tuple[Any, ...]] = []
        values = []
        for column in zip(*rows, strict=True):
            if column.count(column[0]) == len(rows):
                values.append(f"json_extract(:shared, '$[{len(shared)}]')")
                shared.append(column[0])
            else:
                values.append(f"json_extract(value, '$[{len(varying)}]')")
                varying.append(column)
        target = f"{table} ({', '.join(columns)})"
        source = f"SELECT {', '.join(values)} FROM json_each(:rows) WHERE true"
        rest = list(zip(*varying, strict=True)) or [()] * len(rows)
        self.run(f"INSERT INTO {target} {source} {conflict}", rest, shared=as_json(shared))

    def upsert(
        self, table: str, columns: Sequence[str], rows: Sequence[Any], keys: int = 1
    ) -> None:
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns[keys:])
        conflict = f"ON CONFLICT ({', '.join(columns[:keys])}) DO UPDATE SET {updates}"
        self.insert(table, columns, rows, conflict)

    def write(self, sql: str, /, **parameters: Any) -> None:
        self.execute(*_with_lists(sql, parameters))

    def stream(self, sql: str, /) -> Iterator[Any]:
        return self.execute(sql)

    def select(self, columns: str, source: str, /, **parameters: Any) -> list[list[Any]]:
        sql = f"SELECT json_group_array(json_array({columns})) FROM {source}"
        rows: list[list[Any]] = orjson.loads(self.value(sql, **parameters))
        return rows

    def value(self, sql: str, /, **parameters: Any) -> Any:
        row = self.execute(*_with_lists(sql, parameters)).fetchone()
        return row and row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self.in_transaction:
                self.execute("ROLLBACK")


def as_json(value: Any) -> str:
    return orjson.dumps(value).decode()


def _with_lists(sql: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    for name, value in parameters.items():
        if isinstance(value, list):
            sql = sql.replace(f"IN :{name}", f"IN (SELECT value FROM json_each(:{name}))")
            parameters[name] = as_json(value)
    return sql, parameters


def connect(path: Path, *, write: bool) -> Connection | None:
    """None if there is nothing to read yet. A newer format is refused before any write."""
    if not write and not path.exists():
        return None
    require_sqlite()
    db = sqlite3.connect(path, isolation_level=None, timeout=10, factory=Connection)
    try:
        version = db.value("PRAGMA user_version")
        if version > VERSION:
            raise StoreError(
                f"{path} has format {version}, and this crawld reads up to {VERSION}: upgrade it"
            )
        if version == 0 and db.value("SELECT count(*) FROM sqlite_schema"):
            raise StoreError(f"{path} is not a crawld database")
        if write:
            _prepare(db, create=version == 0)
        elif version == 0:
            db.close()
            return None
    except BaseException:
        db.close()
        raise
    return db


def _prepare(db: Connection, *, create: bool) -> None:
    if create:
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.executescript("""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA cache_size = -16000;
        PRAGMA wal_autocheckpoint = 8000;
        PRAGMA journal_size_limit = 67108864;
    """)
    if create:
        db.executescript(
            f"BEGIN; {_TABLES} {NEWER_TABLES} PRAGMA user_version = {VERSION}; COMMIT;"
        )
    else:
        # A process that died before its last sync left a commit that can be read, yet would not
        # outlast a power cut. This makes it safe before any of its lines reach a file.
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns what SQLite and the system raise into errors that an operator can act on."""
    try:
        yield
    except OSError as error:
        where = error.filename or path.parent
        raise StoreUnavailable(f"cannot write {where}: {error.strerror}") from error
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise StoreError(
                f"{path} is damaged ({error}). Nothing was deleted: restore it from a backup, "
                "or move it away to start again from requests.seen"
            ) from error
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            raise StoreUnavailable(f"cannot write {path}: {error}") from error
        raise


def require_sqlite() -> None:
    """Refuses an SQLite library that lacks what crawld's SQL uses."""
    if sqlite3.sqlite_version_info < OLDEST:
        found = f"SQLite {sqlite3.sqlite_version}"
    elif not _has_json():
        found = f"SQLite {sqlite3.sqlite_version} without them"
    else:
        return
    raise StoreError(
        f"crawld needs SQLite {OLDEST[0]}.{OLDEST[1]} or later, with its JSON functions, and this "
        f"Python has {found}: upgrade the system's SQLite, or use a Python that brings its own"
    )


@cache
def _has_json() -> bool:
    """Before 3.38 they were an option of the build."""
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT json(1)")
        except sqlite3.OperationalError:
            return False
    return True
