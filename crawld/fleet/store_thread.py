"""The store's thread, for a store that may be away for a while."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from twisted.internet.defer import Deferred

from crawld.exceptions import StoreUnavailable
from crawld.fleet.sharing import LeaseLost
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread

Result = TypeVar("Result")

RETRY_SECONDS = 0.5


class RetryingStoreThread(BlockingThread):
    """Between `be_patient` and `give_up`, a call is made again until the database answers."""

    def __init__(self, reactor: Reactor, name: str) -> None:
        super().__init__(reactor, name)
        self.trouble: str | None = None
        self._patient = False
        self._giving_up = threading.Event()
        self._failure: StoreUnavailable | None = None

    def be_patient(self) -> None:
        self._patient = True

    def give_up(self) -> None:
        self._giving_up.set()

    def call(self, function: Callable[..., Result], *args: Any) -> Deferred[Result]:
        return super().call(self._persist, function, args)

    def call_once(self, function: Callable[[], Result]) -> Deferred[Result]:
        return super().call(function)

    def _persist(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        # No call follows one that has failed: a page that failed with it must not be committed.
        while self._failure is None:
            last_try = not self._patient or self._giving_up.is_set()
            try:
                result = function(*args)
            except StoreUnavailable as error:
                self.trouble = str(error)
                if last_try or isinstance(error, LeaseLost):
                    self._failure = error
                else:
                    self._giving_up.wait(RETRY_SECONDS)
            else:
                self.trouble = None
                return result
        raise self._failure
