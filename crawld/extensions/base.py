"""What the built-in extensions have in common."""

from typing import Any, Self

from crawld import signals
from crawld.engine.component import Crawler


class Extension:
    """The base of the built-in extensions. A method named after a signal handles it."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.stats = crawler.stats

    @classmethod
    def from_crawler(cls, crawler: Crawler, **options: Any) -> Self:
        extension = cls(crawler, **options)
        for name in signals.NAMES:
            if handler := getattr(extension, name, None):
                crawler.signals.connect(handler, name)
        return extension
