"""Holds the state directory, and starts again when it, or a part of it, is deleted."""

import os
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakKeyDictionary

from crawld.daemon import lock, signals
from crawld.daemon.client import SOCKET_NAME
from crawld.daemon.context import Context, log
from crawld.daemon.control import ControlSocket
from crawld.daemon.job import ManagedJob
from crawld.daemon.jobs import JobRegistry
from crawld.exceptions import CrawldError
from crawld.store import layout


class StateWatch:
    """Looks at the directory, the control socket, and each job's database."""

    def __init__(self, context: Context, registry: JobRegistry, control: ControlSocket) -> None:
        self._context = context
        self._registry = registry
        self._control = control
        self._socket = context.state_dir / SOCKET_NAME
        self._claim = ExitStack()
        self._own: dict[Path, os.stat_result] = {}  # the directory and the socket
        # The file of each job that is known to have been there.
        self._witnesses: WeakKeyDictionary[ManagedJob, str] = WeakKeyDictionary()
        self._loss: str | None = None  # from when it is noticed until it is mended
        context.signals.connect(self._note_run, signals.run_opened)

    def claim(self) -> None:
        """It blocks. Raises CrawldError if the directory cannot be had."""
        self.release()
        directory = self._context.state_dir
        self._own[directory] = self._claim.enter_context(lock.claim(directory))

    def release(self) -> None:
        self._claim.close()

    def listen(self) -> None:
        self._control.listen()
        self._own[self._socket] = self._socket.stat()

    async def stop_listening(self) -> None:
        status = self._own.get(self._socket)
        is_ours = status is not None and lock.is_in_place(self._socket, status)
        await self._control.stop_listening(is_ours=is_ours)

    async def loss(self) -> str | None:
        """What is missing at this moment, in words that name no path."""
        if self._loss or any(await self._look()):
            return "the state directory, or a part of it, was deleted; starting again"
        return None

    async def mend(self) -> bool:
        """Whether it had to. Raises CrawldError if the daemon cannot go on."""
        paths, jobs = await self._look()
        if not (paths or jobs):
            self._loss = None
            return False
        if self._loss is None:
            # It is mended at the next look, by when `rm -r` will have finished.
            self._loss = _describe(paths, jobs)
            log.error("%s; starting again", self._loss)
            return False
        try:
            await self._start_again(paths, jobs)
        except OSError as error:
            raise CrawldError(f"{error.filename}: {error.strerror}") from None
        # Said again, as crawld.log may have gone with the rest.
        log.error("%s; the daemon has started again", _describe(paths, jobs))
        self._loss = None
        return bool(paths)

    async def _start_again(self, paths: list[Path], jobs: list[ManagedJob]) -> None:
        context = self._context
        if context.state_dir in paths:
            jobs = self._registry.listed()
        await self._registry.drop(jobs, _describe(paths, jobs))
        if paths and context.serving:
            await self.stop_listening()
            if context.state_dir in paths:
                await context.reader.call(self.claim)
            await context.reader.call(lock.write_pid, context.state_dir)
            self.listen()
        for job in jobs:
            if context.serving:
                await self._registry.start_again(job)

    async def _look(self) -> tuple[list[Path], list[ManagedJob]]:
        """The daemon's own files that are gone, and the jobs whose state is."""
        jobs = self._registry.listed()
        for job in jobs:
            if job.run and job not in self._witnesses:
                self._note_run(job)
        # A job that has not run yet has only its directory, which may not have been made.
        files = [self._witnesses.get(job) or str(job.directory) for job in jobs]
        paths, present = await self._context.reader.call(_look, dict(self._own), files)
        lost = []
        for job, file, is_there in zip(jobs, files, present, strict=True):
            if is_there:
                self._witnesses.setdefault(job, file)
            elif self._witnesses.get(job) == file:
                lost.append(job)
        return paths, lost

    def _note_run(self, job: ManagedJob) -> None:
        if job.storage.address is None:  # a fleet's database is elsewhere
            self._witnesses[job] = f"{job.directory}/{layout.DATABASE}"


def _look(own: dict[Path, os.stat_result], files: list[str]) -> tuple[list[Path], list[bool]]:
    gone = [path for path, status in own.items() if not lock.is_in_place(path, status)]
    return gone, list(map(_may_be_there, files))


def _may_be_there(file: str) -> bool:
    try:
        os.stat(file)  # noqa: PTH116 (this is done for each job, every second)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def _describe(paths: list[Path], jobs: list[ManagedJob]) -> str:
    if len(paths) > 1:
        return f"{paths[0]} was deleted or replaced"
    lost = [*map(str, paths), *(f"the state of {job.name} in {job.directory}" for job in jobs[:5])]
    return f"{' and '.join(lost)} {'were' if len(lost) > 1 else 'was'} deleted"
