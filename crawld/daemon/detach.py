"""Going into the background. Nothing here may import a reactor, whose descriptors would be lost."""

import os
import sys

from daemon import DaemonContext


class Launcher:
    """The process that the user started. It waits to be told its exit status."""

    def __init__(self, pipe: int) -> None:
        self._pipe: int | None = pipe

    def finish(self, code: int, message: str) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            with os.fdopen(pipe, "wb", buffering=0) as file:
                file.write(bytes([code]) + message.encode(errors="replace"))


def detach() -> Launcher:
    """Returns in the background process only."""
    reading, writing = os.pipe()
    # DaemonContext makes its own parents exit 0 at once, so the one that waits is forked here.
    if child := os.fork():
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            report = pipe.read() or b"\x01the daemon died while starting; see crawld.log"
        os.waitpid(child, 0)
        print(report[1:].decode(), file=sys.stderr if report[0] else sys.stdout)
        sys.exit(report[0])
    umask = os.umask(0)
    DaemonContext(detach_process=True, umask=umask, files_preserve=[writing], signal_map={}).open()
    return Launcher(writing)
