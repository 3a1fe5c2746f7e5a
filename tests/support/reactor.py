"""Running a coroutine on a real reactor, a new one each time."""

from twisted.internet.defer import Deferred
from twisted.internet.pollreactor import PollReactor
from twisted.python.failure import Failure


def react(main, timeout=60):
    """The result of `await main(reactor)`."""
    reactor = PollReactor()
    results = []

    def begin():
        running = Deferred.fromCoroutine(main(reactor)).addTimeout(timeout, reactor)
        running.addBoth(results.append).addBoth(lambda _: reactor.stop())

    reactor.callWhenRunning(begin)
    reactor.run(installSignalHandlers=False)
    waker, reactor.waker = reactor.waker, None  # a worker may yet want to wake it
    waker.connectionLost(None)
    if isinstance(results[0], Failure):
        results[0].raiseException()
    return results[0]
