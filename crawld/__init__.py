"""A crawler daemon that can be left unattended."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawld import signals
    from crawld.embed.crawl import Crawl, Result
    from crawld.embed.daemon import Daemon
    from crawld.embed.script import run
    from crawld.exceptions import (
        CloseSpider,
        CrawldError,
        DontCloseSpider,
        DownloadError,
        DropItem,
        HttpError,
        IgnoreRequest,
        NotConfigured,
    )
    from crawld.http.form import FormRequest
    from crawld.http.request import Request
    from crawld.http.response import Response
    from crawld.selector import Selector
    from crawld.spider.base import PageKind, Spider

__all__ = [
    "CloseSpider",
    "Crawl",
    "CrawldError",
    "Daemon",
    "DontCloseSpider",
    "DownloadError",
    "DropItem",
    "FormRequest",
    "HttpError",
    "IgnoreRequest",
    "NotConfigured",
    "PageKind",
    "Request",
    "Response",
    "Result",
    "Selector",
    "Spider",
    "run",
    "signals",
]

_MODULE_OF = {
    "Crawl": "embed.crawl",
    "Daemon": "embed.daemon",
    "FormRequest": "http.form",
    "PageKind": "spider.base",
    "Request": "http.request",
    "Response": "http.response",
    "Result": "embed.crawl",
    "Selector": "selector",
    "Spider": "spider.base",
    "run": "embed.script",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `crawld status` does not pay for parsers and Twisted.
    if name == "signals":
        return import_module("crawld.signals")
    if name in __all__:
        return getattr(import_module(f"crawld.{_MODULE_OF.get(name, 'exceptions')}"), name)
    raise AttributeError(f"module 'crawld' has no attribute {name!r}")
