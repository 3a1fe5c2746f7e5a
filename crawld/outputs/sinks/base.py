"""What every kind of output offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from crawld.config import Job
from crawld.config.outputs import Output
from crawld.exceptions import CrawldError, describe
from crawld.outputs import destinations
from crawld.outputs.cursor import Batch
from crawld.outputs.receipts import Receipt
from crawld.outputs.runs import RunState
from crawld.store import layout
from crawld.store.backup import locks
from crawld.store.records import ADDED_FIELDS
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread

Item: TypeAlias = dict[str, Any]
# Stores the batch and its position in the cursor, so that they survive a crash. It blocks.
Checkpoint: TypeAlias = Callable[[], None]

# Fields that would be columns beyond the limit go together, as JSON, in one column.
MAX_COLUMNS = 1000
OVERFLOW = "_extra"


class OutputError(CrawldError):
    """An output cannot take items now. `wait` is how long it has asked to be left alone."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Busy(OutputError):
    """Another delivery, or a backup, is using the output. That passes, so it is not reported."""


def explain(error: Exception) -> str:
    if isinstance(error, FileExistsError):  # from making the directories above it
        return f"{error.filename} is in the way: it is not a directory"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot write {error.filename or 'it'}: {error.strerror}"
    return describe(error)


class Sink:
    """A destination. It calls `checkpoint` before a batch has any effect, and may get one twice."""

    source = layout.ITEMS  # the file of each run that it is fed from
    batch_bytes = 2**20
    closing_seconds = 60.0  # how long a run that is ending waits for one batch to arrive
    wants_history = True  # as a new output, it begins with the oldest run and not the latest

    def __init__(self, output: Output, job: Job, job_directory: Path, reactor: Reactor) -> None:
        self.output = output
        self.job = job
        self.job_directory = job_directory
        self.reactor = reactor
        self.warnings: list[str] = []  # for the job's log

    def path(self, run: int, started: float) -> Path:
        return destinations.location(self.output, self.job, self.job_directory, (run, started))

    @cached_property
    def key_fields(self) -> dict[str, Sequence[str]]:
        """The fields that identify an item, by its kind."""
        job = self.job
        kinds = getattr(job.load(job.spider), "page_kinds", {}) if job.spider else job.pages
        kinds = kinds if isinstance(kinds, Mapping) else {}
        return {name: kind.key for name, kind in kinds.items()}

    def usual_fields(self) -> list[str]:
        """The fields that the job file leads one to expect, in their order in an item."""
        job = self.job
        kinds = [kind for kind in job.pages if kind in (self.output.kinds or job.pages)]
        declared = [name for kind in kinds for name in job.pages[kind].item_fields]
        has = {"_change": job.emit == "changes", "_previous": job.keeps_previous}
        return [*declared, *(name for name in ADDED_FIELDS if has.get(name, True))]

    def fields_of(self, items: list[Item]) -> list[str]:
        """All that these items have, and the usual ones; crawld's own come last."""
        found = dict.fromkeys(name for item in items for name in item)
        names = found | dict.fromkeys(self.usual_fields())
        return sorted(names, key=lambda name: name in ADDED_FIELDS)

    async def send(self, batch: Batch, checkpoint: Checkpoint, thread: BlockingThread) -> None:
        await thread.call(self._write_file if self.output.path else self.write, batch, checkpoint)

    def _write_file(self, batch: Batch, checkpoint: Checkpoint) -> None:
        with locks.unless_backing_up(self.job_directory / layout.CURSORS) as is_free:
            if not is_free:
                raise Busy("a backup is copying it")
            self.write(batch, checkpoint)

    def write(self, batch: Batch, checkpoint: Checkpoint) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        """Breaks off what is on its way, if that can be done."""


class ReceiptSink(Sink):
    """A destination that records the last batch that it has had, with that batch's `position`.

    It raises Busy for a batch whose `follows` names any other.
    """

    def receipt(self, cursor_name: str, last: str | None) -> Receipt | None:
        """`last` is the key of the last batch that the cursor knows to have arrived. It blocks."""
        raise NotImplementedError


class RunItems(NamedTuple):
    """What an output gets of one run."""

    run: RunState
    lines: Iterator[bytes]  # many whole lines at a time
    file: Path | None  # one that holds just these lines, if there is one


class RunSink(Sink):
    """A destination that takes a run in one piece once it has ended, and may get one twice."""

    wants_whole_run = False  # if a run gives more items after all, it gets the earlier ones again

    def write_run(self, items: RunItems) -> None:
        raise NotImplementedError
