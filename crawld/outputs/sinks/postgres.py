"""A table in a PostgreSQL database of the user's."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import orjson
import psycopg

from crawld.config import database_url
from crawld.config.pages import FieldRule
from crawld.outputs.cursor import Batch
from crawld.outputs.receipts import Receipt
from crawld.outputs.sinks.base import Busy, Checkpoint, OutputError, ReceiptSink
from crawld.outputs.sinks.postgres_table import Table
from crawld.outputs.sinks.tables import KEY, TableSink

_NUL = re.compile(rb"(\\\\)|\\u0000")
_LONGEST_KEY = 1000  # bytes; an index takes no entry of more than about 2,700
_SETTINGS = """
    SET LOCAL synchronous_commit = on;
    SET LOCAL lock_timeout = '5s';
    SET LOCAL idle_in_transaction_session_timeout = '60s'
"""


class PostgresTable(TableSink, ReceiptSink):
    """Each batch has its own connection, so a restart of the server leaves nothing to mend."""

    closing_seconds = 30.0

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._misfits: set[str] = set()  # the fields that have been warned of

    def receipt(self, cursor_name: str, last: str | None) -> Receipt | None:
        with self._transaction() as table:
            receipt = table.receipt(self.job.name, cursor_name, self.output.kinds, last)
            if last and not (receipt or self.upserts) and table.has_unrecorded(self.job.name):
                raise OutputError(
                    f"{self.output.table} has rows of this job, but _crawld_batches does not say "
                    "which: restore that table too, or delete the rows to have them sent again"
                )
            return receipt

    def write(self, batch: Batch, checkpoint: Checkpoint) -> None:
        checkpoint()
        job, kinds = self.job.name, self.output.kinds
        with self._transaction() as table:
            if table.has_batch(batch.key):
                return
            receipt = table.receipt(job, batch.output, kinds)
            if batch.position and batch.follows != (receipt and receipt.key):
                raise Busy("its table is not as the last batch left it")
            table.note_batch(job, kinds, batch)
            self._store(table, _without_nul(batch.content))

    @contextmanager
    def _transaction(self) -> Iterator[Table]:
        assert self.output.url is not None
        parts = database_url.parts_of(self.output.url.reveal())
        options: dict[str, Any] = database_url.CONNECTION_DEFAULTS | parts
        options |= {"client_encoding": "UTF8", "fallback_application_name": "crawld"}
        try:
            # A raw cursor gives no meaning to a % in a column's name.
            db = psycopg.connect(
                prepare_threshold=None, cursor_factory=psycopg.RawCursor, **options
            )
            with closing(db):
                db.execute(_SETTINGS)
                zone = self.job.timezone or "UTC"
                db.execute("SELECT set_config('timezone', $1, true)", [zone])
                yield Table(db, self.output.table)
                db.commit()
        except psycopg.Error as error:
            cause = self.job.secrets.mask_message(database_url.cause_of(error))
            server = database_url.server_of(parts)
            raise OutputError(f"cannot write to PostgreSQL at {server}: {cause[:500]}") from None

    def _store(self, table: Table, content: bytes) -> None:
        items = [orjson.loads(line) for line in content.splitlines()]
        fields = self.fields_of(items)
        items, keys, gone = self.sort_out(items)
        values = {field: [item.get(field) for item in items] for field in fields}
        table.prepare(values, self._declared_types(), keyed=self.upserts)
        rows, misfits = table.rows_of(items, values)
        if self.upserts:
            for row, key in zip(rows, keys, strict=True):
                row[KEY] = _short(key)
            table.delete(self.job.name, [_short(key) for key in gone])
        table.insert(rows, upsert=self.upserts)
        for field in misfits.keys() - self._misfits:
            self._misfits.add(field)
            self.warnings.append(
                f"The field {field!r} has values that its {misfits[field]} column in "
                f"{self.output.table} cannot hold; they are in the column _extra"
            )

    def _declared_types(self) -> dict[str, str]:
        """The `type` of each field that gives a single value of it, on every kind of page."""
        types: dict[str, set[str | None]] = {}
        for kind, page in self.job.pages.items():
            if kind in (self.output.kinds or self.job.pages):
                for name, field in page.item_fields.items():
                    types.setdefault(name, set()).update(map(_type_of, field.alternatives))
        return {name: one for name, (one, *others) in types.items() if one and not others}


def _type_of(rule: FieldRule) -> str | None:
    while rule.then and not (rule.many or rule.each):
        rule = rule.then
    is_changed = rule.many or rule.each or rule.fields or rule.expr or rule.join is not None
    return None if is_changed else rule.type


def _without_nul(content: bytes) -> bytes:
    """PostgreSQL's text cannot hold NUL, so that becomes U+FFFD."""
    if rb"\u0000" not in content:
        return content
    return _NUL.sub(lambda found: found[1] or rb"\ufffd", content)


def _short(key: str) -> str:
    """A key that is too long for an index is replaced by its beginning and its hash."""
    if len(raw := key.encode()) <= _LONGEST_KEY:
        return key
    return f"{key[:200]}…{hashlib.sha256(raw).hexdigest()}"
