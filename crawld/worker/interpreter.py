"""Twisted's manhole interpreter, made safe for ordinary typing. Importing it installs a reactor."""

import ast
import inspect
import io
import sys
import traceback
from collections.abc import Callable, Coroutine, Generator
from types import CodeType, SimpleNamespace, coroutine
from typing import Any

from twisted.conch.manhole import ManholeInterpreter
from twisted.internet.defer import CancelledError, Deferred

from crawld.exceptions import CrawldError
from crawld.util.user_code import is_pending


class Interpreter(ManholeInterpreter):
    """Twisted's manhole interpreter, with `await` at the prompt and no use of standard input."""

    def __init__(self, write: Callable[[str], object], namespace: dict[str, Any]) -> None:
        handler = SimpleNamespace(addOutput=lambda text, *_: write(text))
        super().__init__(handler, namespace)  # type: ignore[no-untyped-call]
        self._write = write
        self._namespace = namespace
        self._compiled: CodeType | None = None
        self._shown: list[Any] = []
        self.compile.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        # exit() closes standard input, and input() would wait on it with the reactor stopped.
        self.monkeyPatcher.addPatch(sys, "stdin", _NoInput())  # type: ignore[no-untyped-call]

    async def enter(self, line: str) -> bool:
        """Runs a line and waits for its results. True if the statement needs more lines."""
        try:
            if self.push(line.encode()):  # type: ignore[no-untyped-call]
                return True
            code, self._compiled = self._compiled, None
            if code is not None:
                await self._run(code)
        except (SystemExit, CancelledError, GeneratorExit):
            raise
        except CrawldError as error:
            self._write(f"{error}\n")
        except BaseException as error:
            self._write_traceback(error)
        self.resetBuffer()  # type: ignore[no-untyped-call]
        return False

    def runcode(self, code: CodeType) -> None:
        self._compiled = code

    def displayhook(self, obj: object) -> None:
        if is_pending(obj):
            self._shown.append(obj)
        elif obj is not None:
            self._namespace["_"] = obj
            self._write(f"{obj!r}\n")

    async def _run(self, code: CodeType) -> None:
        self._shown.clear()
        with self.monkeyPatcher:
            result = eval(code, self._namespace)
        if code.co_flags & inspect.CO_COROUTINE:
            await self._captured(result)
        while self._shown:
            pending = self._shown.pop(0)
            waiting = _watch(pending) if isinstance(pending, Deferred) else self._captured(pending)
            self.displayhook(await waiting)

    @coroutine
    def _captured(self, running: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Awaits a coroutine. Output is ours while it runs, but not while it waits."""
        step: Callable[[Any], Any] = running.send
        value = None
        while True:
            try:
                with self.monkeyPatcher:
                    awaited = step(value)
            except StopIteration as done:
                return done.value
            try:
                step, value = running.send, (yield awaited)
            except Exception as error:
                step, value = running.throw, error

    def _write_traceback(self, error: BaseException) -> None:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != self.filename:
            frames = frames.tb_next
        self._write("".join(traceback.format_exception(type(error), error, frames)))


class _NoInput(io.StringIO):
    """Stands in for standard input: it is empty, and cannot be closed."""

    def close(self) -> None:
        pass


def _watch(work: Deferred[Any]) -> Deferred[Any]:
    """The result of `work`. Ctrl-C ends the wait, and must not cancel what the daemon is doing."""
    result: Deferred[Any] = Deferred()
    work.addBoth(result.callback)
    return result
