"""One blocking call, for programs that have no event loop."""

import signal
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from twisted.internet.defer import Deferred
from twisted.internet.pollreactor import PollReactor
from twisted.python.failure import Failure

from crawld.embed.crawl import Crawl, JobLike, Result
from crawld.embed.loops import drop_waker
from crawld.signals import Handler
from crawld.util.clock import Reactor, make_steady


class _OwnReactor(PollReactor):
    """A reactor for one call. Twisted's global one runs only once, and may be the host's."""

    _registerAsIOThread = False


def run(
    job: JobLike,
    *,
    name: str | None = None,
    config: str | Path | None = None,
    state: str | Path | None = None,
    fresh: bool = False,
    handlers: Mapping[Hashable, Handler] | None = None,
) -> Result:
    """Crawls until the run closes. It may be called again, and from any thread."""
    reactor = make_steady(_OwnReactor())  # type: ignore[no-untyped-call]
    try:
        crawl = Crawl(job, name=name, config=config, state=state, fresh=fresh, reactor=reactor)
        for signal_name, handler in (handlers or {}).items():
            crawl.connect(handler, signal_name)
        with _interrupt_deferred(lambda: reactor.callFromThread(crawl.stopService)):
            return _drive(reactor, crawl)
    finally:
        drop_waker(reactor)


def _drive(reactor: Reactor, crawl: Crawl) -> Result:
    async def wait() -> Result:
        return await crawl

    outcomes: list[Result | Failure] = []

    def begin() -> None:
        Deferred.fromCoroutine(wait()).addBoth(outcomes.append).addBoth(lambda _: reactor.stop())

    reactor.callWhenRunning(begin)
    reactor.run(installSignalHandlers=False)
    if isinstance(outcomes[0], Failure):
        outcomes[0].raiseException()
    return outcomes[0]


@contextmanager
def _interrupt_deferred(stop: Callable[[], object]) -> Iterator[None]:
    """Ctrl-C stops the crawl first, and raises after: a reactor would swallow the exception."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not usual or threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupts: list[object] = []
    signal.signal(signal.SIGINT, lambda *_: interrupts.append(stop()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupts:
        raise KeyboardInterrupt
