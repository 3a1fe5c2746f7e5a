"""A page's atomic fact, as it is gathered."""

from dataclasses import dataclass, field
from typing import Any

from crawld.http.request import Request
from crawld.http.response import Response
from crawld.stats import Ledger
from crawld.store.records import Candidate, Item, Queued, Result


@dataclass(slots=True, eq=False)
class PageTransaction:
    """That a page is done, its new requests and its items. With no row, it comes from no page."""

    row: Queued | None = None
    result: Result | None = None
    response: Response | None = None
    offers: list[tuple[Request, Candidate]] = field(default_factory=list)
    items: list[tuple[Any, Item]] = field(default_factory=list)  # for item_scraped; for the store
    lines: list[tuple[str, bytes]] = field(default_factory=list)  # file name, line
    ledger: Ledger = field(default_factory=dict)
    flaw: str | None = None
    size: int = 0  # bytes, roughly
    scraping: bool = False  # the spider may have begun to change its state
    keeps_links: bool = False  # every link is wanted, not only the new ones
    acts_aside: bool = False  # a callback has used the engine, which its links would not replay
    abandoned: bool = False
    label: bytes = b""  # what names its page in a CrashMarker
