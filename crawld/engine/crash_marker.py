"""Leaves word of the page whose code is running, so that a crash can be put down to it."""

import mmap
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from crawld.engine.coordinator import Coordinator
from crawld.exceptions import StoreUnavailable

# Crashes inside one page's code, in one run, after which it is set aside.
MAX_CRASHES = 3
SHARED_BYTES = 4096
_PAGES_REMEMBERED = 100
_VERSION = b"1 "
_FINGERPRINT_LENGTH = 40


@dataclass(frozen=True, slots=True)
class Crash:
    """A death of the process that had a run open."""

    cause: str  # as in "its process ..."; empty if no supervisor saw it happen
    fingerprint: str = ""  # of the page that may be to blame
    url: str = ""
    stack: str = ""
    count: int = 1  # of the crashes on that page so far; a hang counts as MAX_CRASHES
    number: int = 1  # which of the run's crashes it is

    def __str__(self) -> str:
        return f"its process {self.cause}" + (f" on {self.url}" if self.url else "")


class CrashMarker(Protocol):
    """Where a run writes the name of the page in hand."""

    def open(self, job_directory: Path) -> Sequence[Crash]:
        """The crashes since the run was last open, the latest last. It may block."""

    def mark(self, label: bytes) -> None:
        """Takes what `label_of` gave for a page, or nothing between pages."""

    def close(self) -> None: ...


def label_of(fingerprint: str, url: str) -> bytes:
    return f"{fingerprint}{url[:1000]}\n".encode(errors="replace")


class FileMarker:
    """For a run with no supervisor: a file that exists while the run is open.

    Found at the start, it shows a crash. Only then is each page's name written to it, since that
    costs a tenth of the speed.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._descriptor: int | None = None

    def open(self, job_directory: Path) -> Sequence[Crash]:
        path = job_directory / ".page"
        try:
            if path.exists():
                self._descriptor = os.open(path, os.O_RDWR)
            else:
                path.touch()
        except OSError as error:
            raise StoreUnavailable(f"cannot write {error.filename}: {error.strerror}") from error
        self._path = path
        if self._descriptor is None:
            return []
        content = os.pread(self._descriptor, len(_VERSION) + _FINGERPRINT_LENGTH, 0)
        self.mark(b"")
        fingerprint = content[len(_VERSION) :].decode("latin-1").strip()
        return [Crash("", fingerprint)] if fingerprint and content.startswith(_VERSION) else []

    def mark(self, label: bytes) -> None:
        if self._descriptor is not None:
            fingerprint = label[:_FINGERPRINT_LENGTH].ljust(_FINGERPRINT_LENGTH)
            # Never synced: it has to outlive the process, not the machine.
            with suppress(OSError):
                os.pwrite(self._descriptor, _VERSION + fingerprint, 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        if self._path:
            with suppress(OSError):
                self._path.unlink()


class SharedMarker:
    """For a worker: memory that its supervisor reads with `read_shared` once it has died."""

    def __init__(self, descriptor: int, crashes: Sequence[Crash]) -> None:
        self._memory = mmap.mmap(descriptor, SHARED_BYTES)
        self._crashes = crashes

    def open(self, job_directory: Path) -> Sequence[Crash]:
        return self._crashes

    def mark(self, label: bytes) -> None:
        self._memory[: len(label) or 1] = label or b"\n"

    def close(self) -> None:
        self.mark(b"")


def read_shared(descriptor: int) -> tuple[str, str]:
    """The fingerprint and URL of the page in hand; both empty if there was none."""
    label = os.pread(descriptor, SHARED_BYTES, 0).partition(b"\n")[0].strip(b"\0")
    text = label.decode(errors="replace")
    return text[:_FINGERPRINT_LENGTH], text[_FINGERPRINT_LENGTH:]


class CrashedPages:
    """Knows the pages whose code was running when this run's earlier processes died."""

    def __init__(self, marker: CrashMarker) -> None:
        self._marker = marker
        self._suspect = ""  # the fingerprint of the page in hand at the last crash
        self.set_aside: dict[str, str] = {}  # by fingerprint: how the page has killed the process

    async def open(self, coordinator: Coordinator, job_directory: Path) -> None:
        """Adds the crashes since the run was last open to its notes."""
        crashes = await coordinator.call(self._marker.open, job_directory)
        notes = coordinator.run.notes
        counts, causes = notes.setdefault("crashes", {}), notes.setdefault("crash_causes", {})
        for crash in crashes:
            self._suspect = page = crash.fingerprint
            if crash.cause:
                notes["crashed"] = [crash.number, str(crash)]
            if page:
                # A supervisor keeps the count itself, and tells each worker of the same crashes.
                before = counts.pop(page, 0)
                counts[page] = max(before, crash.count) if crash.cause else before + 1
                if crash.cause and counts[page] >= MAX_CRASHES:
                    cause = f"its process {crash.cause} while handling it\n{crash.stack}"
                    causes[page] = cause.strip()
        for page in list(counts)[:-_PAGES_REMEMBERED]:
            del counts[page]
            causes.pop(page, None)
        for page, count in counts.items():
            if count >= MAX_CRASHES:
                cause = causes.get(page, f"the process died {count} times while handling it")
                self.set_aside[page] = f"set aside: {cause}"

    def take_suspect(self, fingerprint: str) -> bool:
        """Whether this page was in hand at the last crash. It says so only once."""
        if fingerprint != self._suspect:
            return False
        self._suspect = ""
        return True

    def close(self) -> None:
        self._marker.close()
