"""The status page's listening port. Nothing else of the page is imported until it has one."""

from __future__ import annotations

import ipaddress
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from twisted.internet.error import CannotListenError

from crawld.exceptions import CrawldError
from crawld.util.user_code import settle

if TYPE_CHECKING:
    from crawld.config.settings import Web
    from crawld.daemon.web.monitor import Monitor
    from crawld.daemon.web.site import Site

log = logging.getLogger("crawld.web")


class WebServer:
    """Opens, moves and closes the port, as the settings change."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._port: Any = None
        self._site: Site | None = None
        self._bound_for: tuple[str, int] | None = None

    @property
    def url(self) -> str | None:
        if self._port is None:
            return None
        bound = self._port.getHost()
        host = f"[{bound.host}]" if ":" in bound.host else bound.host
        return f"http://{host}:{bound.port}/"

    @asynccontextmanager
    async def moving_to(self, settings: Web) -> AsyncIterator[None]:
        """Listens as the settings say. If it cannot, or the block raises, it goes on as it was."""
        wanted = None if settings.port is None else (settings.host, settings.port)
        if wanted == self._bound_for:
            yield
            return
        old = self._port and self._port.getHost()
        try:
            await self._stop_listening()  # first, since the new address may overlap the old
            if wanted:
                self._listen(*wanted)
            yield
        except Exception:
            await self._stop_listening()
            previous, self._bound_for = self._bound_for, None
            if old:
                self._listen(old.host, old.port)
                self._bound_for = previous
            raise
        self._bound_for = wanted
        if wanted:
            self._announce()
        else:
            await self.close()

    async def close(self) -> None:
        await self._stop_listening()
        site, self._site, self._bound_for = self._site, None, None
        if site is not None:
            await site.close()

    def _listen(self, host: str, port: int) -> None:
        from crawld.daemon.web.site import Site

        self._site = self._site or Site(self._monitor)
        try:
            self._port = self._monitor.context.reactor.listenTCP(
                port, self._site.factory, interface=host
            )
        except (CannotListenError, TypeError) as error:  # the latter for a name that is no name
            cause = getattr(error, "socketError", error)
            raise CrawldError(
                f"the status page cannot listen on {host}:{port}: "
                f"{getattr(cause, 'strerror', cause)}; set [web] host and port in crawld.toml"
            ) from None
        self._site.is_public = not ipaddress.ip_address(self._port.getHost().host).is_loopback

    def _announce(self) -> None:
        log.info("status page at %s", self.url)
        if self._site and self._site.is_public:
            log.warning(
                "the status page is open beyond this machine: HTTP is not encrypted, "
                "and its password is the console's, with which anyone can run any code"
            )

    async def _stop_listening(self) -> None:
        port, self._port = self._port, None
        if port is not None:
            await settle(port.stopListening())
