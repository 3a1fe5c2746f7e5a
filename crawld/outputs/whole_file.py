"""Replaces a file with a stream of items, in one step."""

import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import cast

import orjson

from crawld.config import Job
from crawld.config.outputs import Output
from crawld.config.paths import absolute
from crawld.exceptions import ConfigError
from crawld.outputs.cursor import Batch
from crawld.outputs.destinations import format_of, is_gzip_name
from crawld.outputs.sinks.base import OutputError, Sink, explain
from crawld.outputs.sinks.compressed import compress
from crawld.outputs.sinks.files import FileSink, OpenFile
from crawld.outputs.sinks.formats import make_sink
from crawld.outputs.sinks.sqlite import SqliteTable
from crawld.store.layout import make_directory, sync_directory
from crawld.util.clock import Reactor


def write_items(path: str | Path, lines: Iterable[bytes], job: Job) -> int:
    """Makes these items all that the file holds, and returns their number. It blocks.

    Each member of `lines` is one or more whole lines of JSON. The file's name gives the format,
    and `job` the columns that no item has. In a SQLite file, only the job's own rows are replaced.
    Raises OutputError if the file cannot be written; after any exception it is as it was.
    """
    if (format := format_of(path)) == "warc":
        raise ConfigError(f"{path}: a WARC file holds pages, not items")
    output = Output(format="csv" if format == "xlsx" else format)
    target = Path(os.path.realpath(absolute(path)))
    if target.exists() and not target.is_file():
        raise OutputError(f"{path} is not a regular file")
    batches = _Batches(lines)
    no_reactor = cast(Reactor, None)  # only webhooks and WARC files use one
    try:
        make_directory(target.parent)
        if output.format == "sqlite":
            SqliteTable(output, job, target.parent, no_reactor).replace_rows(target, batches)
        else:
            sink = cast(FileSink, make_sink(output, job, target.parent, no_reactor))
            with _replacing(target) as draft:
                if format == "xlsx":
                    _write_workbook(draft, sink, batches)
                else:
                    _write_file(draft, sink, batches, compressed=is_gzip_name(path))
    except FileExistsError as error:
        raise OutputError(explain(error)) from None
    except (OSError, sqlite3.Error) as error:
        raise OutputError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
    return batches.count


class _Batches:
    """The items of a stream in batches. There is at least one, so that no items make a file too."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = chunks
        self.count = 0

    def __iter__(self) -> Iterator[Batch]:
        batch, is_first = bytearray(), True
        for chunk in self._chunks:
            for line in filter(_is_item, chunk.splitlines()):
                if len(batch) >= Sink.batch_bytes:
                    yield Batch("", "", 0, bytes(batch), replaces=is_first)
                    batch, is_first = bytearray(), False
                batch += line + b"\n"
                self.count += 1
        yield Batch("", "", 0, bytes(batch), replaces=is_first)


def _is_item(line: bytes) -> bool:
    """The user may have edited the file that the lines come from."""
    try:
        return isinstance(orjson.loads(line), dict)
    except ValueError:
        return False


def _write_file(draft: OpenFile, sink: FileSink, batches: _Batches, *, compressed: bool) -> None:
    for batch in batches:
        sink.write_to(draft, batch, lambda: None)
    if compressed:
        draft.rewrite(compress(draft.pieces()))


def _write_workbook(draft: OpenFile, sink: Sink, batches: _Batches) -> None:
    from crawld.outputs.workbook import write_workbook

    write_workbook(draft.path, batches, sink.usual_fields())
    draft.sync()


@contextmanager
def _replacing(target: Path) -> Iterator[OpenFile]:
    """A draft that takes the target's place, unless there is an exception."""
    # The name is always the same, so that the next try reuses a draft that a kill left behind.
    name = f".crawld-{zlib.crc32(os.fsencode(target.name)):08x}.new"
    with closing(OpenFile(target.with_name(name))) as draft:
        try:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft.path)
            yield draft
            draft.path.replace(target)
        except BaseException:
            draft.path.unlink(missing_ok=True)
            raise
    sync_directory(target.parent)
