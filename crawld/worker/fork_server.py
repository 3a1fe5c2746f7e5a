"""The process that workers are forked from: `python -m crawld.worker.fork_server DESCRIPTOR`.

It has imported crawld, so a worker starts in milliseconds and shares most of its memory. It has
no reactor, thread or lock, which a fork would break. When its socket closes, as it does if the
supervisor dies, it kills every worker and exits.
"""

import ctypes
import gc
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from crawld.config.table import Table
from crawld.util.process import prepare_process
from crawld.worker.protocol import VERSION, Descriptors

# Each worker would otherwise hold a copy of its own.
_PRELOADED = (
    "crawld.selector.headings",
    "crawld.selector.json_query",
    "crawld.worker.main",
    "frostwork.page",
    "twisted.internet.epollreactor",
)
_IGNORED = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_PR_SET_PDEATHSIG = 1
_NICENESS = 5


def serve(supervisor: socket.socket) -> Descriptors | None:
    """Returns in each worker, with its descriptors, and at the end in the server itself."""
    exits, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    workers: set[int] = set()
    server = os.getpid()
    with suppress(ConnectionError):
        _say(supervisor, "ready", VERSION)
        while True:
            readable, _, _ = select.select([supervisor.fileno(), exits], [], [])
            if exits in readable:
                os.read(exits, 4096)
                _reap(supervisor, workers)
            if supervisor.fileno() not in readable:
                continue
            request, descriptors, _, _ = socket.recv_fds(supervisor, 1, len(Descriptors._fields))
            if not request:
                break
            try:
                if not (pid := os.fork()):
                    _become_worker(server, [supervisor.detach(), exits, wake], descriptors)
                    return Descriptors(*descriptors)
            except OSError as error:
                _say(supervisor, "refused", error.strerror)
            else:
                workers.add(pid)
                _say(supervisor, "forked", pid)
            for descriptor in descriptors:
                os.close(descriptor)
    for pid in workers:
        _kill_group(pid)
    return None


def _become_worker(server: int, not_ours: list[int], ours: list[int]) -> None:
    # Its own group lets it be killed with whatever it starts. It stays in the server's session,
    # since Linux may share the CPU by session: all workers then weigh as much as the supervisor.
    os.setpgid(0, 0)
    with suppress(OSError):  # the system unit forbids it
        os.nice(_NICENESS)  # where the CPU is shared by process, this keeps `status` quick
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != server:  # it died before that took effect
        os._exit(1)
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    for descriptor in not_ours:
        os.close(descriptor)
    for descriptor in ours:
        os.set_inheritable(descriptor, False)


def _reap(supervisor: socket.socket, workers: set[int]) -> None:
    while workers and (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        _kill_group(dead.si_pid)  # before it is reaped, while no other process can have its id
        pid, status, usage = os.wait4(dead.si_pid, 0)
        workers.discard(pid)
        seconds = usage.ru_utime + usage.ru_stime
        _say(supervisor, "exited", pid, os.waitstatus_to_exitcode(status), seconds)


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _say(supervisor: socket.socket, *message: object) -> None:
    supervisor.send(json.dumps(message).encode())


def _build_models(base: type[Table]) -> None:
    """pydantic would otherwise build each one in every worker, on its first use."""
    for model in base.__subclasses__():
        model.model_rebuild()
        _build_models(model)


def main() -> None:
    for number in _IGNORED:
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which a job's subprocess inherits
    prepare_process()
    with suppress(OSError):
        Path("/proc/self/comm").write_text("crawld-forks")
    for name in _PRELOADED:
        import_module(name)
    _build_models(Table)
    gc.freeze()  # the collector would write to every object, and so copy its page
    if descriptors := serve(socket.socket(fileno=int(sys.argv[1]))):
        import_module("crawld.worker.main").main(descriptors)
    else:
        os._exit(0)


if __name__ == "__main__":
    main()
