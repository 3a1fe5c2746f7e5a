"""`actions`: scrolls and clicks in a rendered page, for as long as that loads more."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import Error as BrowserError
from playwright.async_api import Page
from playwright.async_api import TimeoutError as BrowserTimeout

from crawld.exceptions import DownloadError

QUIET_SECONDS = 0.5
PATIENT_SECONDS = 2.0  # before it is believed that nothing more comes

_RESTLESS_SECONDS = 10.0  # a page with a clock or a ticker never falls quiet
_TICK = 0.05
_SIZE = "() => [document.querySelectorAll('*').length, document.body?.textContent.length]"
# A list may scroll inside an element. The event is for a page that is shorter than the window.
_SCROLL = """() => {
  for (const element of document.querySelectorAll("*"))
    if (element.scrollHeight > element.clientHeight + 1)
      element.scrollTo({top: element.scrollHeight, behavior: "instant"});
  document.dispatchEvent(new Event("scroll", {bubbles: true}));
}"""


@dataclass(slots=True)
class Traffic:
    """The requests that a page makes. The counts are of the current step of an action."""

    answering: set[asyncio.Task[None]] = field(default_factory=set)
    last_busy: float = field(default_factory=time.monotonic)
    steps: int = 0
    asked: int = 0
    loaded: int = 0  # of data, from the page's own site
    failure: str = ""  # of such a request

    def begin_step(self) -> None:
        self.steps += 1
        self.asked, self.loaded, self.failure = 0, 0, ""


async def perform(action: Mapping[str, Any], page: Page, traffic: Traffic) -> None:
    """A scroll or a click. Raises DownloadError if the site fails to send what it asks for."""
    selector = action.get("click")
    for number in range(action.get("scroll") or action.get("times", 1)):
        traffic.begin_step()
        before = await _size(page)
        if not selector:
            await page.evaluate(_SCROLL)
        elif not await _click(page, selector, is_expected=number > 0):
            return
        has_changed = await _settle(page, traffic, before)
        if traffic.failure and not traffic.loaded:
            # Else the rows that did not load would look as if they were gone.
            raise DownloadError(f"the page could not load more: {traffic.failure}", "render")
        if not has_changed:
            return


async def _click(page: Page, selector: str, *, is_expected: bool) -> bool:
    """False if there is nothing to click. A button may be away for a while after a click."""
    enabled = page.locator(':not(:disabled, [aria-disabled="true"])')
    matches = page.locator("css=" + selector.replace(":contains(", ":has-text("))
    button = matches.and_(enabled).filter(visible=True).first
    if not is_expected and not await button.count():
        return False
    try:
        await button.wait_for(timeout=1000 * PATIENT_SECONDS)
    except BrowserTimeout:
        return False
    try:
        await button.click(timeout=1000, no_wait_after=True)
    except BrowserTimeout:  # something lies over it, such as a cookie notice
        await button.evaluate_all("buttons => buttons[0]?.click()")
    return True


async def _settle(page: Page, traffic: Traffic, before: object) -> bool:
    """Waits for the page to fall quiet, and says whether it has changed."""
    size = before
    began = changed_at = time.monotonic()
    while True:
        await asyncio.sleep(_TICK)
        if traffic.answering:
            continue
        if (latest := await _size(page)) != size:
            size, changed_at = latest, time.monotonic()
        now = time.monotonic()
        wanted = PATIENT_SECONDS if size == before else QUIET_SECONDS
        is_quiet = now - max(changed_at, traffic.last_busy) > wanted
        is_restless = now - began > _RESTLESS_SECONDS and now - traffic.last_busy > 4 * _TICK
        if (is_quiet or (is_restless and size != before)) and not traffic.answering:
            return size != before


async def _size(page: Page) -> object:
    try:
        return await page.evaluate(_SIZE)
    except BrowserError as error:
        if "navigat" in error.message or "context was destroyed" in error.message:
            return None
        raise
