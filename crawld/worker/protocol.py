"""What a supervisor and its workers say to each other. It is all plain data, and is pickled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from crawld.config import Job
from crawld.engine.crash_marker import Crash
from crawld.exceptions import ConfigError, CrawldError, JobLocked, StoreUnavailable
from crawld.problems import Problem
from crawld.store.records import Beginning, Run

# A fork server that is started after an upgrade may run other code than its supervisor.
VERSION = f"1 {version('crawld')}"

# The errors that a supervisor tells apart. A user's subclass of one must not be unpickled there.
_ERRORS = (ConfigError, JobLocked, StoreUnavailable, CrawldError)


class Descriptors(NamedTuple):
    """What a worker is given when it is forked."""

    channel: int  # commands and their answers
    hosts: int  # to the host broker
    stderr: int
    crash_record: int  # the page in hand, and after that room for a stack


@dataclass(frozen=True, slots=True)
class Assignment:
    """What a worker is to do. It is the first message that it gets."""

    task: Literal["run", "check", "build", "deliver"]
    job: Job
    directory: Path
    node: Any = None  # a `fleet.node.NodeIdentity`, if the job is a fleet's
    beginning: Beginning = "usual"
    paused_for: str | None = None
    crashes: Sequence[Crash] = ()
    last_run: int = 0


class Limiter(NamedTuple):
    """The one thing that keeps a job from going faster. docs/monitoring.md lists the codes."""

    code: str
    name: str | None  # of the host, the other job or the plug-in
    message: str  # reads on from "limited by"


class Speed(NamedTuple):
    """How a run has lately been going. None stands for what is not known."""

    pages_per_minute: float | None = None
    latency: float | None = None  # seconds
    seconds_left: int | None = None
    limiter: Limiter | None = None


@dataclass(frozen=True, slots=True)
class RunStatus:
    """An open run at one moment."""

    stats: dict[str, Any]
    is_crawling: bool = False  # its spider and pipelines have been opened
    queued: int = 0
    trouble: str | None = None  # why it cannot be written
    slowed_by: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)  # those that are behind, and why
    is_endless: bool = False
    rests_for: float = 0  # seconds for which every host that it has work for is resting
    speed: Speed = field(default_factory=Speed)


class RunListener(Protocol):
    """Is told what becomes of a run. Its last call is `run_closed` or `run_broke`."""

    def run_opened(self, run: Run) -> None: ...

    def run_paused(self, reason: str | None) -> None:
        """The run's own code has paused it, or with None has let it go on."""

    def run_closed(self, run: Run) -> None: ...

    def run_broke(self, error: CrawldError) -> None: ...


class ConsoleSession(Protocol):
    """Someone at the console, as the run that executes their Python sees them."""

    number: int

    def write(self, text: str) -> None: ...

    def verbs(self) -> dict[str, Callable[..., Any]]:
        """`jobs`, `pause` and the rest."""

    def daemon(self) -> object: ...


def pack_error(error: CrawldError) -> tuple[int, str]:
    return next(n for n, kind in enumerate(_ERRORS) if isinstance(error, kind)), str(error)


def unpack_error(packed: tuple[int, str]) -> CrawldError:
    return _ERRORS[packed[0]](packed[1])
