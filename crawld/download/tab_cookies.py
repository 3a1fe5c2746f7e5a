"""Keeps a tab's cookies in step with the job's jar, which alone decides what is sent."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any, TypeAlias

from playwright.async_api import Error as BrowserError

from crawld.http.cookies import Cookie
from crawld.http.urls import host_of

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext

_Key: TypeAlias = tuple[str, str, str]  # name, domain and path, as the browser has them


@dataclass(frozen=True)
class JarAccess:
    """What a tab may do with the job's jar."""

    read: Callable[[str], Awaitable[list[Cookie]]]  # a host's cookies, on all of its paths
    write: Callable[[list[Cookie]], Awaitable[None]]  # what scripts have set or deleted


class TabCookies:
    """Passes on only what has changed on either side, as other tabs share the jar."""

    def __init__(self, context: BrowserContext, jar: JarAccess) -> None:
        self._context = context
        self._jar = jar
        self._in_jar: dict[str, dict[_Key, Cookie]] = {}  # by host, when last read
        self._in_browser: dict[_Key, Cookie] = {}
        self._lock = asyncio.Lock()

    async def to_browser(self, url: str, extra: Iterable[Cookie] = ()) -> None:
        """Gives the browser the jar's cookies for a URL's host, and others that stay out of it."""
        host = host_of(url)
        async with self._lock:
            before = self._in_jar.get(host, {})
            now = self._in_jar[host] = {_key(one): one for one in await self._jar.read(host)}
            changed = {_key(one): one for one in extra}
            for key in before.keys() - now.keys():
                if key in self._in_browser:
                    changed[key] = _expired(before[key])
            for key, cookie in now.items():
                # One that came from the browser does not go back: a script may have a newer value.
                is_echo = cookie._replace(is_pinned=False) == self._in_browser.get(key)
                if cookie != before.get(key) and not is_echo:
                    changed[key] = cookie
            if not changed:
                return
            await add_cookies(self._context, changed.values())
            # Read back, since the browser refuses some cookies and rounds the dates of others.
            held = await self._read_browser()
            for key in changed:
                self._in_browser.pop(key, None)
            self._in_browser |= {key: held[key] for key in changed.keys() & held.keys()}

    async def to_jar(self) -> None:
        async with self._lock:
            before, now = self._in_browser, await self._read_browser()
            self._in_browser = now
            gone = (before[key] for key in before.keys() - now.keys())
            # One whose time ran out was not deleted, and another tab may have renewed it.
            changed = [_expired(one) for one in gone if (one.expires or inf) > time.time()]
            changed += [one for key, one in now.items() if before.get(key) != one]
            if changed:
                await self._jar.write(changed)

    async def _read_browser(self) -> dict[_Key, Cookie]:
        return {_key(one): one for one in map(_from_browser, await self._context.cookies())}


async def add_cookies(context: BrowserContext, cookies: Iterable[Cookie]) -> None:
    given = [_for_browser(cookie) for cookie in cookies]
    try:
        await context.add_cookies(given)
    except BrowserError:  # it is stricter than servers are, and refuses all for the sake of one
        for cookie in given:
            with contextlib.suppress(BrowserError):
                await context.add_cookies([cookie])


def _key(cookie: Cookie) -> _Key:
    return (
        _text(cookie.name),
        cookie.domain if cookie.host_only else f".{cookie.domain}",
        cookie.path,
    )


def _expired(cookie: Cookie) -> Cookie:
    return cookie._replace(expires=1)


def _for_browser(cookie: Cookie) -> Any:
    name, domain, path = _key(cookie)
    return {
        "name": name,
        "value": _text(cookie.value),
        "domain": domain,
        "path": path,
        "expires": cookie.expires or -1,
        "secure": cookie.secure,
        "httpOnly": bool(cookie.http_only),
        **({"sameSite": cookie.same_site} if cookie.same_site else {}),
    }


def _from_browser(cookie: Any) -> Cookie:
    return Cookie(
        cookie["name"].encode(errors="replace").decode("latin-1"),
        cookie["value"].encode(errors="replace").decode("latin-1"),
        cookie["domain"].removeprefix("."),
        cookie["path"],
        expires=None if cookie["expires"] < 0 else cookie["expires"],
        host_only=not cookie["domain"].startswith("."),
        secure=cookie["secure"],
        http_only=cookie["httpOnly"],
        same_site=cookie["sameSite"],
    )


def _text(latin1: str) -> str:
    return latin1.encode("latin-1").decode(errors="replace")
