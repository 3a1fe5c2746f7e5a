"""The base class of spiders."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, Self, cast

from crawld.http.request import Request, Revisit

if TYPE_CHECKING:
    from crawld.config import Job
    from crawld.http.response import Response


@dataclass(frozen=True, slots=True)
class PageKind:
    """What the engine must know about a kind of page, to decide whether to fetch one again."""

    revisit: Revisit | None = None  # None: the job's
    leads: bool | None = None  # whether it follows links; None: as the page did last time
    has_items: bool = True
    fields_hash: str = ""  # a page read under another hash is not done
    follow_hash: str = ""  # links stored under another hash cannot stand in for the page
    key: tuple[str, ...] = ()  # the fields that identify an item across runs; none: its URL
    # Fields whose changes do not count, each as the path of keys that leads to it.
    uncompared: tuple[tuple[str, ...], ...] = ()
    # The arguments that its items depend on, each with its value for a request that brings none.
    arguments: tuple[tuple[str, Any], ...] = ()

    def compared(self, item: dict[str, Any]) -> Any:
        """What is left of an item to tell whether it has changed."""
        return reduce(_without, self.uncompared, item)


def _without(value: Any, path: tuple[str, ...]) -> Any:
    if isinstance(value, list):
        return [_without(member, path) for member in value]
    if not isinstance(value, dict) or path[0] not in value:
        return value
    others = {name: member for name, member in value.items() if name != path[0]}
    return others | {path[0]: _without(value[path[0]], path[1:])} if path[1:] else others


@dataclass(frozen=True, slots=True)
class PageError:
    """Yielded by a callback to list its page as failed, while its other output still counts."""

    cause: str


class Spider:
    """Gives the first requests of a crawl, and turns responses into items and more requests."""

    name: str = ""
    start_urls: Sequence[str] = ()
    allowed_domains: Sequence[str] = ()
    handle_httpstatus_list: Sequence[int] = ()

    # By `Request.kind`. If there are any, a queued request of another kind has failed.
    page_kinds: Mapping[str, PageKind] = {}

    crawler: Any  # an `engine.component.Crawler`, whose engine imports this module
    state: dict[str, Any]  # JSON; stored with each commit

    def __init__(self, name: str | None = None, **attributes: Any) -> None:
        self.name = name or self.name
        vars(self).update(attributes)

    @classmethod
    def from_crawler(cls, crawler: Any, *args: Any, **kwargs: Any) -> Self:
        # Before __init__, which may then use them and need not call super.
        spider = cls.__new__(cls)
        spider.crawler, spider.state = crawler, {}
        if arguments := getattr(crawler, "arguments", None):
            vars(spider).update(arguments)
            taken = inspect.signature(cls.__init__).parameters
            takes_all = any(one.kind == one.VAR_KEYWORD for one in taken.values())
            kwargs = {k: v for k, v in arguments.items() if takes_all or k in taken} | kwargs
        cls.__init__(spider, *args, **kwargs)
        return spider

    @property
    def settings(self) -> Job:
        job: Job = self.crawler.settings
        return job

    @property
    def logger(self) -> logging.Logger:
        log = self.crawler.log if hasattr(self, "crawler") else logging.getLogger("crawld.job")
        return cast(logging.Logger, log)

    def log(self, message: object, level: int = logging.DEBUG) -> None:
        self.logger.log(level, message)

    def start_requests(self) -> Iterable[Any]:
        return (Request(url) for url in self.start_urls)

    def parse(self, response: Response, **cb_kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no parse method")

    @property
    def _own(self) -> object:
        """The spider that the user wrote, which for a Scrapy project is another object."""
        return self

    def _state_to_store(self) -> dict[str, Any]:
        """Asked for at each commit."""
        return self.state

    def _load_stored_state(self, stored: dict[str, Any]) -> None:
        # Stored values win over those that __init__ gave as defaults.
        self.state.update(stored)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


def is_handled(response: Response, spider: Spider) -> bool:
    """Whether the spider or the request has asked for responses with this status."""
    meta = response.meta
    if meta.get("handle_httpstatus_all"):
        return True
    if "handle_httpstatus_list" in meta:
        return response.status in meta["handle_httpstatus_list"]
    handles_all = getattr(spider, "handle_httpstatus_all", False)
    return handles_all or response.status in spider.handle_httpstatus_list
