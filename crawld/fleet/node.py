"""A process's membership of a fleet, which lasts for as long as it keeps renewing it."""

import os
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from twisted.internet.defer import Deferred

from crawld.exceptions import StoreError, StoreUnavailable, describe
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.leases import Lessee
from crawld.fleet.sharing import LeaseLost
from crawld.util.clock import Reactor
from crawld.util.threads import BlockingThread
from crawld.util.waiting import Condition

RENEWAL_SECONDS = 0.25
# Of the lease, the share that a node counts on. The rest allows for clocks that drift apart.
TRUSTED = 0.9
# An answer that took longer says little about what the database's clock shows now.
_PROMPT_SECONDS = 0.1


def node_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


@dataclass(frozen=True)
class NodeIdentity:
    """Who a process is in a fleet. The name is its daemon's, and the id is its own."""

    address: Address
    name: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class Node:
    """One run's row in the fleet's table of nodes. Others take over its work if that expires."""

    def __init__(self, reactor: Reactor, identity: NodeIdentity, job: str) -> None:
        self.lessee = Lessee(identity.address, identity.name, identity.id)
        self._reactor = reactor
        self._lease = identity.address.lease
        self._job = job
        self._valid_until = -inf
        self._error: StoreError | None = None
        self._is_leaving = self._has_left = False
        self._changes = Condition()

    async def join(self) -> None:
        """Raises StoreError; otherwise `leave` must follow."""
        Deferred.fromCoroutine(self._serve())
        try:
            await self._changes.until(
                lambda: self._error or self._valid_until > -inf, self._reactor
            )
            if self._error:
                raise self._error
        except BaseException:
            self._begin_leaving()
            raise

    async def leave(self) -> None:
        """Waits a moment for the database to hear of it."""
        self._begin_leaving()
        await self._changes.until(lambda: self._has_left, self._reactor, 1.0)

    @property
    def is_current(self) -> bool:
        """By the steady clock, which has run on if the process was frozen."""
        return bool(self._reactor.seconds() < self._valid_until)

    @property
    def trouble(self) -> str | None:
        if self.is_current:
            return None
        return str(self._error or "the fleet's database has not answered within the lease")

    def _begin_leaving(self) -> None:
        self._is_leaving = True
        self._changes.notify()

    async def _serve(self) -> None:
        thread = BlockingThread(self._reactor, "fleet membership")
        pause = min(RENEWAL_SECONDS, self._lease / 5)
        try:
            while not self._is_leaving:
                await self._renew(thread)
                self._changes.notify()
                await self._changes.until(lambda: self._is_leaving, self._reactor, pause)
            if not self._error:
                with suppress(StoreError):  # then its row expires by itself
                    await thread.call(self.lessee.leave, {})
        finally:
            thread.call(self.lessee.close)
            thread.stop()
            self._has_left, self._valid_until = True, -inf
            self._changes.notify()

    async def _renew(self, thread: BlockingThread) -> None:
        sent = self._reactor.seconds()
        try:
            renewal = await thread.call(self.lessee.renew, [self._job], {}, {})
        except LeaseLost as error:
            self._error, self._is_leaving, self._valid_until = error, True, -inf
        except StoreError as error:
            self._error = error
        except Exception as error:
            self._error = StoreUnavailable(f"the lease was not renewed: {describe(error)}")
        else:
            now = self._reactor.seconds()
            if now - sent < _PROMPT_SECONDS or self._valid_until == -inf:
                self.lessee.skew = renewal.clock - now
            self._error, self._valid_until = None, sent + self._lease * TRUSTED
