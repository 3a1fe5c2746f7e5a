"""Shows the browser the redirects that the crawler has already followed.

A module's imports and a style sheet's URLs are relative to where it was found, so the browser must
see the hop. Playwright does not route the request that follows one, so that is answered here,
through Chromium's own protocol.
"""

from __future__ import annotations

import contextlib
from base64 import b64encode
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from playwright.async_api import Error as BrowserError

if TYPE_CHECKING:
    from playwright.async_api import CDPSession, Page, Route

_TYPES = ("Script", "Stylesheet", "XHR", "Fetch", "Other")  # a worker's script is "Other"


class TabRedirects:
    """Serves one page, and those of its frames that share its process."""

    def __init__(self, session: CDPSession) -> None:
        self._session = session
        self._replies: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._network_ids: set[str] = set()

    @classmethod
    async def of(cls, page: Page) -> TabRedirects:
        session = await page.context.new_cdp_session(page)
        redirects = cls(session)
        session.on("Fetch.requestPaused", redirects._on_request)
        await session.send("Fetch.enable", {"patterns": [{"resourceType": t} for t in _TYPES]})
        return redirects

    async def fulfil(
        self, route: Route, url: str, status: int, headers: dict[str, str], body: bytes
    ) -> None:
        """Redirects a request to a URL, and has this reply ready there."""
        lines = [
            {"name": name, "value": value}
            for name, values in headers.items()
            for value in values.split("\n")
        ]
        self._replies[url].append(
            {"responseCode": status, "responseHeaders": lines, "body": b64encode(body).decode()}
        )
        await route.fulfill(status=303, headers={"location": url})

    async def _on_request(self, event: dict[str, Any]) -> None:
        request = {"requestId": event["requestId"]}
        replies = self._replies.get(event["request"]["url"])
        # A hop keeps its request's network id. Chromium marks it otherwise only within an origin.
        is_hop = "redirectedRequestId" in event or event.get("networkId") in self._network_ids
        self._network_ids.add(event.get("networkId", ""))
        with contextlib.suppress(BrowserError):  # the page may have gone on, or away
            if replies and is_hop:
                await self._session.send("Fetch.fulfillRequest", request | replies.pop(0))
            else:
                await self._session.send("Fetch.continueRequest", request)
