"""What follows when a worker dies: whom to blame, how long to wait, and when to give up."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from crawld.engine.crash_marker import MAX_CRASHES, Crash

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 60.0
# A job has failed once deaths that weigh this much have come with no page committed in between.
MAX_WEIGHT = 12
_CRASHES_KEPT = 50
_FRAMES_KEPT = 12


@dataclass(frozen=True, slots=True)
class Death:
    """The end of a worker that had not closed its run."""

    kind: Literal["hang", "crash", "outside"]  # "outside": the job's code is not to blame
    cause: str  # as in "its process ..."
    fingerprint: str = ""  # of the page in hand
    url: str = ""
    stack: str = ""
    was_crawling: bool = False  # it had got past opening its spider


class CrashHistory:
    """The deaths of one run's workers. There is no I/O here."""

    def __init__(self) -> None:
        self.crashes: list[Crash] = []
        self._by_page: Counter[str] = Counter()
        self._pages = 0
        self._in_a_row = self._weight = 0

    def note_progress(self, pages: int) -> None:
        """Takes the count of pages that the run has committed."""
        if pages > self._pages:
            self._pages = pages
            self.forgive()

    def forgive(self) -> None:
        self._in_a_row = self._weight = 0

    def add(self, death: Death) -> float | None:
        """How long to wait before the run is continued. None if the job has failed."""
        page = "" if death.kind == "outside" else death.fingerprint
        if page:
            self._by_page[page] += MAX_CRASHES if death.kind == "hang" else 1
        number = self.crashes[-1].number + 1 if self.crashes else 1
        crash = Crash(death.cause, page, death.url, death.stack, self._by_page[page], number)
        earlier = [one for one in self.crashes[-_CRASHES_KEPT:] if one.fingerprint != page]
        self.crashes = [*earlier, crash]
        self._by_page = Counter({one.fingerprint: one.count for one in self.crashes})
        self._in_a_row += 1
        self._weight += _weight_of(death)
        if self._weight >= MAX_WEIGHT:
            return None
        return min(FIRST_PAUSE * 2.0 ** min(self._in_a_row - 1, 10), LONGEST_PAUSE)


def _weight_of(death: Death) -> int:
    if death.kind == "outside":
        # A spider that kills itself as it opens looks like a kill from outside.
        return 0 if death.was_crawling else 2
    # A page that is to blame will be set aside, so there is hope in trying again.
    return 1 if death.fingerprint else 4


def stack_in(dump: str) -> str:
    """The frames of one thread in what `faulthandler` wrote, the innermost last."""
    threads = re.split(r"^(?=(?:Current thread|Thread) 0x)", dump, flags=re.MULTILINE)
    # A fatal signal names the thread that caused it. The main thread is otherwise the last.
    is_fatal = "Fatal Python error" in dump
    thread = next((one for one in threads if is_fatal and one.startswith("Current")), threads[-1])
    frames = [line for line in thread.splitlines() if line.startswith("  File ")]
    text = "\n".join(reversed(frames[:_FRAMES_KEPT]))
    # It writes each character that is not ASCII as an escape.
    return re.sub(
        r"\\(x[0-9a-f]{2}|u[0-9a-c][0-9a-f]{3})", lambda found: chr(int(found[1][1:], 16)), text
    )
