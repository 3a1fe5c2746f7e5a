"""Learns the keys in a job's start URLs, and gives queued requests theirs back."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import quote

from crawld import signals
from crawld.config.job_secrets import listed_credentials, note_keys
from crawld.http.request import Request
from crawld.masking import MASK, listed, map_text
from crawld.middleware.sources import first_listed, read_listed
from crawld.util.waiting import Once

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

URLS_READ_AHEAD = 1000


class StartKeys:
    """The queue holds references to the keys of a list, which is read again for any not at hand."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._secrets = crawler.settings.secrets
        self._reading = Once()
        self._holds_all = False
        self._of_spider: set[str] = set()
        self._secrets.listed.restore = self._restore
        crawler.signals.connect(self._close, signals.spider_closed)
        if crawler.settings.start_file or crawler.spider.start_urls:
            crawler.signals.connect(self._read_ahead, signals.spider_opened)

    async def _read_ahead(self) -> None:
        urls = await first_listed(self._crawler, URLS_READ_AHEAD)
        self._secrets.set_listed(listed_credentials(urls))
        for url in urls:
            note_keys(self._secrets, url, is_listed=True)
        if isinstance(start_urls := self._crawler.spider.start_urls, list | tuple):
            self._of_spider = {url for url in start_urls if "?" in url}

    def note(self, request: Request) -> None:
        note_keys(self._secrets, request.url, is_listed=request.url in self._of_spider)

    def _close(self) -> None:
        self._secrets.listed.restore = None

    async def _restore(self, request: Request) -> None:
        """A key that the list no longer has is sent masked."""
        keys: dict[str, str | None] = {}
        texts = repr((request.url, request.body, request.meta, request.cb_kwargs))
        for digest, _ in listed.ABSENT.findall(texts):
            keys[digest] = await self._find(digest)
        if not keys:
            return

        def key(found: re.Match[str]) -> str:
            text = keys[found[1]] or MASK
            return quote(text, safe="*") if found[2] else text

        def restored(text: str) -> str:
            return listed.ABSENT.sub(key, text)

        request.url, request._fingerprint = restored(request.url), None
        request.body = restored(request.body.decode("latin-1")).encode("latin-1")
        for values in (request.meta, request.cb_kwargs):
            for name, value in values.items():
                if listed.ABSENT.search(repr(value)):
                    values[name] = map_text(value, restored, keys=False)

    async def _find(self, digest: str) -> str | None:
        held, has_read = self._secrets.listed, False

        async def read() -> None:
            nonlocal has_read
            has_read = True
            await self._read_up_to(digest)

        while (key := held.recall(digest)) is None and not (has_read or self._holds_all):
            await self._reading.do("list", read)
        return key

    async def _read_up_to(self, digest: str) -> None:
        """Reads some way past the key, since the requests behind this one will want those."""
        secrets, read, past = self._secrets, 0, 0
        most = listed.MAX_HELD // 4  # any more would push out the keys of the pages in hand

        def take(url: str) -> bool:
            nonlocal read, past
            note_keys(secrets, url, is_listed=False)
            for key in secrets.listed.keys_in(url):
                read += 1
                past += bool(past or listed.digest_of(key) == digest)
                if past or read < most:
                    secrets.listed.hold(key, url)
            return past < most

        await read_listed(self._crawler, take)
        self._holds_all = read < most
