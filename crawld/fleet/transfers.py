"""Transfers that start only on a host which this node has leased."""

from math import inf

from crawld.engine.fetch import Transfers
from crawld.exceptions import Postpone
from crawld.fleet.context import FleetContext
from crawld.hosts.state import Host
from crawld.http.request import Request
from crawld.http.response import Response

# How long a page keeps its share of the concurrency while it waits for a lease.
LEASE_WAIT_SECONDS = 2.0


class FleetTransfers(Transfers):
    _context: FleetContext

    async def _transfer(self, request: Request, host: Host, *, promised: bool) -> Response:
        node = self._context.node
        if not node.holds(host):
            may_start = False
            try:
                may_start = await self._wait_for_lease(host, promised=promised)
            finally:
                if promised and not may_start:
                    host.forgo(self._now)
            if not may_start:
                raise Postpone
        with node.using(host):
            return await super()._transfer(request, host, promised=promised)

    async def _wait_for_lease(self, host: Host, *, promised: bool) -> bool:
        """Whether the transfer may start at once."""
        node = self._context.node

        def settled() -> bool:
            node.ask_for(host.name)
            # A promise would keep the host from local jobs, which go on without the database.
            return node.holds(host) or (promised and (self._held or not node.is_current))

        await node.changes.until(settled, self._reactor, LEASE_WAIT_SECONDS if promised else inf)
        return node.holds(host) and not self._held and not host.wait_to_start(self._now)
