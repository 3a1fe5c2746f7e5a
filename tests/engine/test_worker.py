"""The thread for blocking calls."""

import asyncio
import threading
from types import SimpleNamespace

from crawld.util.threads import BlockingThread


def test_it_finishes_its_calls_and_ends_quietly_when_the_loop_has_been_closed(monkeypatch):
    loop, raised, calls = asyncio.new_event_loop(), [], []
    loop.close()
    monkeypatch.setattr(threading, "excepthook", raised.append)
    worker = BlockingThread(SimpleNamespace(callFromThread=loop.call_soon_threadsafe), "orphan")
    (thread,) = (one for one in threading.enumerate() if one.name == "orphan")
    worker.call(calls.append, "commit")
    worker.call(int, "not a number")
    worker.call(calls.append, "close")
    worker.stop()
    thread.join(30)
    assert (calls, raised, thread.is_alive()) == (["commit", "close"], [], False)
