"""What every kind of output offers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from crawld.config import Job
from crawld.config.results import Output
from crawld.exceptions import CrawldError
from crawld.outputs import destinations
from crawld.outputs.cursor import Batch
from crawld.store import layout
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread

Item: TypeAlias = dict[str, Any]
# Makes the batch, with its position, survive a crash. It blocks.
Checkpoint: TypeAlias = Callable[[], None]

OWN_FIELDS = ("_url", "_kind", "_job", "_run", "_fetched", "_change")
# Fields that would be columns beyond the limit go together, as JSON, in one column.
MAX_COLUMNS = 1000
OVERFLOW = "_extra"


class OutputError(CrawldError):
    """An output cannot take a batch now. `wait` is how long it has asked to be left alone."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Sink:
    """A destination. It calls `checkpoint` before a batch has any effect, and may get one twice."""

    source = layout.ITEMS  # the file of each run that it is fed from
    batch_bytes = 2**20
    closing_seconds = 60.0  # how long a run that is ending waits for one batch to arrive

    def __init__(self, output: Output, job: Job, job_directory: Path, reactor: Reactor) -> None:
        self.output = output
        self.job = job
        self.job_directory = job_directory
        self.reactor = reactor

    def path(self, run: int) -> Path:
        return destinations.location(self.output, self.job, self.job_directory, run)

    def usual_fields(self) -> list[str]:
        """The fields that the job file leads one to expect, in their order in an item."""
        kinds = [kind for kind in self.job.pages if kind in (self.output.kinds or self.job.pages)]
        declared = [name for kind in kinds for name in self.job.pages[kind].item_fields]
        return [*declared, *(OWN_FIELDS if self.job.emit == "changes" else OWN_FIELDS[:-1])]

    def fields_of(self, items: list[Item]) -> list[str]:
        """All that these items have, and the usual ones; crawld's own come last."""
        found = dict.fromkeys(name for item in items for name in item)
        names = found | dict.fromkeys(self.usual_fields())
        return sorted(names, key=lambda name: name in OWN_FIELDS)

    async def send(self, batch: Batch, checkpoint: Checkpoint, thread: BlockingThread) -> None:
        await thread.call(self.write, batch, checkpoint)

    def write(self, batch: Batch, checkpoint: Checkpoint) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        """Breaks off what is on its way, if that can be done."""
