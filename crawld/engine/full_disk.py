"""Holds the crawl while a downloaded body does not fit on the disk."""

import errno
from collections.abc import Awaitable, Callable
from typing import TypeVar

from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import RETRY_SECONDS
from crawld.util.clock import sleep

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)

Answer = TypeVar("Answer")


class FullDisk:
    """While `trouble` is set, no page starts."""

    def __init__(self, crawler: BaseCrawler) -> None:
        self._crawler = crawler
        self._waiting = 0
        self.trouble: str | None = None

    async def retry(self, write: Callable[[], Awaitable[Answer]]) -> Answer:
        """Calls it until there is room. If the run is stopped first, the page stays queued."""
        crawler, is_waiting = self._crawler, False
        try:
            while True:
                try:
                    return await write()
                except OSError as error:
                    if error.errno not in NO_ROOM:
                        raise
                    trouble = f"cannot write a download in {crawler.directory}: {error.strerror}"
                if not self._waiting:
                    crawler.log.error("%s; holding the crawl until that is mended", trouble)
                self._waiting += not is_waiting
                self.trouble, is_waiting = trouble, True
                await sleep(crawler.reactor, RETRY_SECONDS)
        finally:
            self._waiting -= is_waiting
            if not self._waiting:
                self.trouble = None
