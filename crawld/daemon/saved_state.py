"""What the daemon remembers of a job between starts, and the file that a local job has it in."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from twisted.internet.defer import DeferredLock

from crawld.config import Job
from crawld.daemon.context import Context
from crawld.daemon.job_states import Event, State
from crawld.exceptions import StoreError
from crawld.hosts.broker import OuterLeases
from crawld.store.interface import Maintenance
from crawld.store.layout import make_directory, replace_file
from crawld.store.records import Run
from crawld.store.sqlite.maintenance import maintenance_of
from crawld.store.sqlite.schema import explained
from crawld.store.sqlite.store import last_run
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread
from crawld.worker.protocol import Assignment

Answer = TypeVar("Answer")

FILE_NAME = "daemon.json"
VERSION = 2


@dataclass(slots=True)
class SavedJobState:
    """A job's pause or stop, the runs that it owes, and its place in its schedule."""

    held: State | None = None
    reason: str = ""
    held_for_memory: bool = False
    # A run is owed until one exists with a higher number, so no crash can lose or double it.
    owed_after: int | None = None
    # The number of the run that `crawld start` was given `-a` or `--fresh` for, and those.
    ordered_run: int = 0
    overrides: dict[str, Any] = field(default_factory=dict)
    fresh: bool = False
    followed: float = 0  # when the last run that `run_after` has acted on began
    crawl_hash: str = ""
    schedule: str = ""
    last_tick: float = 0


class JobStorage(Protocol):
    """Where a job's saved state and runs are: in its directory, or in a fleet's database."""

    address: Any  # of the database; None for a local job
    outer_leases: OuterLeases | None
    unsaved: str | None  # why the saved state cannot be written

    @property
    def is_known(self) -> bool:
        """False until a fleet's database has said how the job stands."""

    async def load(self) -> tuple[SavedJobState, Run | None]:
        """Raises StoreError."""

    async def last_run(self, known: Run | None, ended: Assignment | None = None) -> Run | None:
        """The latest run as it was committed, after the worker of `ended` has broken off."""

    async def save(self, state: SavedJobState) -> None:
        """A failure is left in `unsaved`."""

    def needs_saving(self, state: SavedJobState) -> bool:
        """Whether `save` has something to do, and is not already doing it."""

    def look(self) -> None:
        """Called about once a second, and after the job's file has changed."""

    async def refresh(self) -> None:
        """Before a command, takes in what other daemons have done. Raises StoreError."""

    def defined(self, definition: Job, spider_hash: str) -> None: ...

    def commanded(self, action: Event, reason: str) -> str:
        """Returns the reason to be stored."""

    def share_wake(self, hosts: list[str]) -> None:
        """With the next `save`, has the other daemons end these hosts' rests too."""

    async def use_store(self, work: Callable[[Maintenance], Answer]) -> Answer:
        """For an operator's command, also beside a run. Raises StoreError."""

    def new_node(self) -> Any:
        """For `Assignment.node`."""

    def nodes(self, own_state: str) -> list[dict[str, Any]] | None:
        """The daemons that have the job, for `status`."""


class LocalStorage:
    """See `JobStorage`. Nothing but this daemon changes a local job."""

    address = None
    outer_leases: OuterLeases | None = None
    is_known = True

    def __init__(self, directory: Path, context: Context) -> None:
        self.unsaved: str | None = None
        self._directory = directory
        self._context = context
        self._stored = SavedJobState()
        self._saving = DeferredLock()

    async def load(self) -> tuple[SavedJobState, Run | None]:
        self._stored = await self._context.reader.call(read_saved_state, self._directory)
        return replace(self._stored), await self.last_run(None)

    async def last_run(self, known: Run | None, ended: Assignment | None = None) -> Run | None:
        return await self._context.reader.call(last_run, self._directory)

    async def save(self, state: SavedJobState) -> None:
        async with self._saving:
            while state != self._stored:
                copy = replace(state)
                try:
                    await self._context.writer.call(_write, self._directory, copy)
                except OSError as error:
                    self.unsaved = f"{self._directory}: {error.strerror}"
                    return
                self._stored = copy
            self.unsaved = None

    def needs_saving(self, state: SavedJobState) -> bool:
        return bool(self.unsaved or state != self._stored) and not self._saving.locked

    def look(self) -> None:
        pass

    async def refresh(self) -> None:
        pass

    def defined(self, definition: Job, spider_hash: str) -> None:
        pass

    def commanded(self, action: Event, reason: str) -> str:
        return reason

    def share_wake(self, hosts: list[str]) -> None:
        pass

    async def use_store(self, work: Callable[[Maintenance], Answer]) -> Answer:
        work = explained(self._directory)(work)
        return await on_own_thread(self._context.reactor, maintenance_of(self._directory), work)

    def new_node(self) -> None:
        return None

    def nodes(self, own_state: str) -> None:
        return None


async def on_own_thread(
    reactor: Reactor, store: Maintenance, work: Callable[[Maintenance], Answer]
) -> Answer:
    """So that a long query holds up no other job. The store is closed afterwards."""
    thread = BlockingThread(reactor, "crawld-query")
    answer = thread.call(work, store)
    thread.call(store.close)
    thread.stop()
    return await answer


def read_saved_state(directory: Path) -> SavedJobState:
    path = directory / FILE_NAME
    try:
        values = json.loads(path.read_bytes())
        version = values.pop("version")
        if version > VERSION:
            raise StoreError(f"{path} was written by a newer crawld")
        if version == 1:  # in which only the memory limit's reasons had this word
            values["held_for_memory"] = "memory" in values.get("reason", "")
        return SavedJobState(**values)
    except FileNotFoundError:
        return SavedJobState()
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StoreError(f"{path} is damaged; delete it and reload") from None


def _write(directory: Path, state: SavedJobState) -> None:
    make_directory(directory)
    content = json.dumps({"version": VERSION, **asdict(state)}, indent=2)
    replace_file(directory / FILE_NAME, f"{content}\n".encode())
