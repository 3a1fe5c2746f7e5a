"""Signals, under Scrapy's names. The comment beside each lists its arguments."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

from twisted.internet.defer import Deferred, DeferredList

from crawld.util.user_code import accepted_names, is_built_in, is_pending, is_survivable, settle

engine_started = "engine_started"
engine_stopped = "engine_stopped"
engine_paused = "engine_paused"  # reason
engine_resumed = "engine_resumed"
spider_opened = "spider_opened"  # spider
spider_idle = "spider_idle"  # spider
spider_closed = "spider_closed"  # spider, reason
spider_error = "spider_error"  # failure, response, spider
request_scheduled = "request_scheduled"  # request, spider
request_dropped = "request_dropped"  # request, spider
request_reached_downloader = "request_reached_downloader"  # request, spider
request_left_downloader = "request_left_downloader"  # request, spider
request_failed = "request_failed"  # request, failure, spider
response_received = "response_received"  # response, request, spider
item_scraped = "item_scraped"  # item, response, spider
item_dropped = "item_dropped"  # item, response, exception, spider
item_error = "item_error"  # item, response, failure, spider
page_finished = "page_finished"  # request, response (or None); before its commit
run_ending = "run_ending"  # reason; the last moment for `engine.fail`
control_action = "control_action"  # action, source, details
memusage_warning_reached = "memusage_warning_reached"  # usage, level
update_telnet_vars = "update_telnet_vars"  # telnet_vars

NAMES = tuple(name for name, value in list(globals().items()) if value == name)

Handler = Callable[..., Any]

_awaited_by: ContextVar[SignalManager | None] = ContextVar("awaited_by", default=None)


class SignalManager:
    """Calls handlers with the arguments that they accept, and contains what they raise.

    `wrap` gives the function that is called in a handler's place.
    """

    def __init__(
        self,
        log: logging.Logger,
        sender: object = None,
        wrap: Callable[[Handler], Handler] = lambda handler: handler,
    ) -> None:
        self._log = log
        self._sender = sender
        self._wrap = wrap
        self._handlers: dict[Hashable, dict[Handler, tuple[Handler, frozenset[str] | None]]] = {}
        self._unfinished: set[Deferred[Any]] = set()

    def connect(self, receiver: Handler, signal: Hashable) -> None:
        # Replaced, not changed: a handler may connect another while its signal is being sent.
        known = self._handlers.get(signal, {})
        self._handlers[signal] = {
            **known,
            receiver: (self._wrap(receiver), accepted_names(receiver)),
        }

    def disconnect(self, receiver: Handler, signal: Hashable) -> None:
        known = self._handlers.pop(signal, {})
        if others := {handler: entry for handler, entry in known.items() if handler != receiver}:
            self._handlers[signal] = others

    def has_handlers(self, signal: Hashable) -> bool:
        return signal in self._handlers

    def has_foreign_handlers(self, signal: Hashable) -> bool:
        """Whether any is not crawld's own."""
        return not all(map(is_built_in, self._handlers.get(signal, ())))

    def send(self, signal: Hashable, **arguments: Any) -> None:
        """Calls each handler. An asynchronous one goes on in the background."""
        if signal not in self._handlers:
            return
        arguments["signal"], arguments["sender"] = signal, self._sender
        for handler, names in self._handlers[signal].values():
            try:
                result = self._call(handler, names, arguments)
            except BaseException as error:
                self._report(error, handler, signal)
                continue
            if result is not None and is_pending(result):
                running = Deferred.fromCoroutine(self._finish(result, handler, signal))
                self._unfinished.add(running)
                running.addBoth(lambda _, done: self._unfinished.discard(done), running)

    async def send_and_wait(
        self, signal: Hashable, expected: tuple[type[Exception], ...] = (), **arguments: Any
    ) -> list[Exception]:
        """Awaits each handler in turn, and returns the `expected` exceptions that they raised."""
        raised = []
        arguments["signal"], arguments["sender"] = signal, self._sender
        for handler, names in self._handlers.get(signal, {}).values():
            outer = _awaited_by.get()
            _awaited_by.set(self)
            try:
                await settle(self._call(handler, names, arguments))
            except expected as objection:
                raised.append(objection)
            except BaseException as error:
                self._report(error, handler, signal)
            _awaited_by.set(outer)
        return raised

    @property
    def awaits_caller(self) -> bool:
        """Whether the code that asks is a handler for which `send_and_wait` is waiting."""
        return _awaited_by.get() is self

    @property
    def backlog(self) -> int:
        """How many asynchronous handlers are still at work."""
        return len(self._unfinished)

    async def drain(self, reactor: Any, timeout: float) -> None:
        """Waits for the asynchronous handlers, and cancels those that take too long."""
        await DeferredList([one.addTimeout(timeout, reactor) for one in list(self._unfinished)])

    @staticmethod
    def _call(handler: Handler, names: frozenset[str] | None, arguments: dict[str, Any]) -> Any:
        if names is None:
            return handler(**arguments)
        if not names:
            return handler()
        accepted = {}
        for name in names:  # a comprehension would cost a call, several times a page
            if name in arguments:
                accepted[name] = arguments[name]
        return handler(**accepted)

    async def _finish(self, result: Any, handler: Handler, signal: Hashable) -> None:
        try:
            await result
        except BaseException as error:
            self._report(error, handler, signal)

    def _report(self, error: BaseException, handler: Handler, signal: Hashable) -> None:
        if not is_survivable(error):
            raise error
        name = getattr(handler, "__qualname__", handler)
        self._log.exception("%s raised while handling %s", name, signal)
