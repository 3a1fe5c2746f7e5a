"""The tables: one schema for the fleet, and one for each job. Both are made on first use."""

import hashlib
import re

from crawld.exceptions import StoreError, StoreUnavailable
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.connection import Connection
from crawld.fleet.postgres.migration import upgrade_job
from crawld.store.pages import UNSETTLED

VERSION = 2

# Keys of advisory locks: "crawld" in ASCII, and a number.
_CREATION_LOCK = 0x637261776C6401
LEASE_LOCK = 0x637261776C6402

# Times are seconds since 1970 by the database's clock, the only one that all nodes can see.
NOW = "date_part('epoch', clock_timestamp())"

# Attendance is rewritten every second for each job and node, so it must not wait for the disk.
_FLEET = f"""
CREATE TABLE crawld.format (version integer NOT NULL);
INSERT INTO crawld.format VALUES ({VERSION});

CREATE TABLE crawld.nodes (id text PRIMARY KEY, name text NOT NULL, expires float8 NOT NULL);
CREATE TABLE crawld.members (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    node text NOT NULL REFERENCES crawld.nodes ON DELETE CASCADE,
    job text NOT NULL,
    run integer NOT NULL,
    commits bigint NOT NULL DEFAULT 0,
    drained boolean NOT NULL DEFAULT false
);

CREATE TABLE crawld.leases (
    host text PRIMARY KEY, node text, last_start float8 NOT NULL, opens float8 NOT NULL,
    delay float8 NOT NULL, per_host bigint NOT NULL
);
CREATE INDEX ON crawld.leases (node, opens);
CREATE TABLE crawld.waiters (
    host text,
    node text REFERENCES crawld.nodes ON DELETE CASCADE,
    position bigint GENERATED ALWAYS AS IDENTITY,
    delay float8 NOT NULL,
    per_host bigint NOT NULL,
    PRIMARY KEY (host, node)
);

CREATE UNLOGGED TABLE crawld.attendance (
    job text, name text, definition text NOT NULL, state text NOT NULL, expires float8 NOT NULL,
    revision bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (job, name)
)
"""

# A `stamp` is the number of the job's commit that last changed a row, so that each node can ask
# for what is new to it.
_JOB = """
CREATE TABLE head (stamp bigint NOT NULL);
INSERT INTO head VALUES (0);
CREATE TABLE orders (record text NOT NULL);
INSERT INTO orders VALUES ('{}');
CREATE TABLE runs (
    number integer PRIMARY KEY, record text NOT NULL, closing text, size bigint NOT NULL DEFAULT 0
);
CREATE TABLE lines (run integer, start bigint, content text NOT NULL, PRIMARY KEY (run, start));

CREATE TABLE queue (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    stamp bigint NOT NULL,
    due float8 NOT NULL,
    priority integer NOT NULL,
    host text COLLATE "C" NOT NULL,
    fingerprint text COLLATE "C" NOT NULL,
    request text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX ON queue (host, priority DESC, id) WHERE due = 0;
CREATE INDEX ON queue (due) WHERE due > 0;
CREATE TABLE hosts (
    name text COLLATE "C" PRIMARY KEY,
    position bigint GENERATED ALWAYS AS IDENTITY,
    member bigint NOT NULL DEFAULT 0,
    stamp bigint NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX ON hosts (member, position);
CREATE TABLE rests (name text COLLATE "C" PRIMARY KEY, until float8 NOT NULL);

CREATE TABLE pages (
    fingerprint text COLLATE "C" PRIMARY KEY,
    url text NOT NULL DEFAULT '',
    kind text NOT NULL DEFAULT '',
    seen boolean NOT NULL,
    outcome text NOT NULL,
    reached integer NOT NULL DEFAULT 0,
    taken integer NOT NULL DEFAULT 0,
    fetched float8 NOT NULL,
    fields_hash text,
    leads boolean,
    status integer,
    attempts integer NOT NULL DEFAULT 0,
    cause text,
    referrer text,
    request text,
    validators text,
    items integer NOT NULL DEFAULT 0,
    filled text,
    target text COLLATE "C",
    is_hop boolean NOT NULL DEFAULT false,
    recheck boolean NOT NULL DEFAULT false,
    tries integer NOT NULL DEFAULT 0,
    since integer NOT NULL DEFAULT 0,
    carried bigint,
    gave integer NOT NULL DEFAULT 0,
    had integer NOT NULL DEFAULT 0,
    digest text,
    believed text,
    body bigint,
    place bigint,
    off_route boolean NOT NULL DEFAULT false
);
CREATE TABLE links (fingerprint text COLLATE "C" PRIMARY KEY, requests text NOT NULL);

CREATE TABLE items (
    identity text COLLATE "C" PRIMARY KEY,
    digest text NOT NULL,
    run integer NOT NULL,
    line text NOT NULL
);
CREATE TABLE sightings (
    page text COLLATE "C", item text COLLATE "C", movable boolean NOT NULL,
    present boolean NOT NULL, lost integer NOT NULL DEFAULT 0, PRIMARY KEY (page, item)
);
CREATE INDEX ON sightings (item);

CREATE TABLE shelves (
    digest text COLLATE "C" PRIMARY KEY, name text NOT NULL, value text, stamp bigint NOT NULL
);
CREATE INDEX ON shelves (stamp);
CREATE TABLE cursors (name text PRIMARY KEY, node text, content bytea)
"""
# Those that format 2 added.
NEWER_TABLES = f"""
CREATE INDEX pages_unsettled ON pages (fingerprint) WHERE {UNSETTLED};
CREATE TABLE latest (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    place bigint,
    run integer NOT NULL,
    lines text NOT NULL
);
CREATE INDEX ON latest (place) WHERE place IS NOT NULL;
CREATE INDEX ON latest USING hash (name) WHERE place IS NULL;
CREATE TABLE held (
    name text COLLATE "C" PRIMARY KEY,
    is_item boolean NOT NULL DEFAULT false,
    reading text,
    runs integer NOT NULL DEFAULT 0,
    last_run integer NOT NULL DEFAULT 0,
    began float8 NOT NULL DEFAULT 0,
    free boolean NOT NULL DEFAULT false
)
"""


def schema_of(job: str) -> str:
    """A job's name may be of any length and script; an identifier may not."""
    readable = re.sub("[^a-z0-9]+", "_", job.lower())[:32]
    return f"crawld_{readable}_{hashlib.sha256(job.encode()).hexdigest()[:12]}"


class Database(Connection):
    """A connection on which the fleet's tables exist. With a `job`, its tables need no prefix."""

    def __init__(self, address: Address, job: str | None = None) -> None:
        super().__init__(address)
        self._job = job

    def use(self, job: str) -> None:
        """From now on, tables without a prefix are this job's."""
        if self._job != job and self.is_open:
            _enter(self, job)
        self._job = job

    def _prepare(self) -> None:
        _prepare_fleet(self)
        if self._job is not None:
            _enter(self, self._job)


def _prepare_fleet(db: Connection) -> None:
    """A newer format is refused before any write."""
    if (encoding := db.value("SHOW server_encoding")) != "UTF8":
        raise StoreError(f"the fleet's database has the encoding {encoding}, and needs UTF8")
    _create(db, "crawld", "format", _FLEET)
    if (version := db.value("SELECT max(version) FROM crawld.format")) > VERSION:
        raise StoreError(
            f"the fleet's database has format {version}, and this crawld reads up to {VERSION}: "
            "upgrade it"
        )
    if version < VERSION:
        _upgrade(db)


def _upgrade(db: Connection) -> None:
    """All jobs at once, and only when no daemon that knows just the older format is left."""
    with db.transaction():
        db.later("SET LOCAL idle_in_transaction_session_timeout = 0")
        db.later(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
        if db.value("SELECT max(version) FROM crawld.format") == VERSION:
            return
        alive = f"""SELECT name FROM crawld.nodes WHERE expires > {NOW}
                    UNION SELECT name FROM crawld.attendance WHERE expires > {NOW} ORDER BY 1"""
        if older := [name for (name,) in db.execute(alive)]:
            raise StoreUnavailable(
                "the fleet's database must be upgraded, and an older crawld is still using it: "
                f"stop or upgrade {', '.join(older)}"
            )
        jobs = (
            "SELECT schemaname FROM pg_tables WHERE tablename = 'head' AND schemaname ~ '^crawld_'"
        )
        for (name,) in db.execute(jobs):
            db.later(f"SET LOCAL search_path = {name}")
            for statement in ("DROP INDEX pages_taken_idx", *NEWER_TABLES.split(";")):
                db.later(statement)
            upgrade_job(db)
        db.later(f"UPDATE crawld.format SET version = {VERSION}")


def _enter(db: Connection, job: str) -> None:
    db.later(f"SET search_path = {schema_of(job)}")
    _create(db, schema_of(job), "head", f"{_JOB};{NEWER_TABLES}")


def _create(db: Connection, schema: str, witness: str, tables: str) -> None:
    exists = "SELECT true FROM pg_tables WHERE schemaname = :schema AND tablename = :table"
    if db.value(exists, schema=schema, table=witness):
        return
    with db.transaction():
        db.later(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
        if not db.value(exists, schema=schema, table=witness):
            db.later(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            for statement in tables.split(";"):
                db.later(statement)
