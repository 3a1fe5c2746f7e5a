"""Measures the memory that a parsed document takes, and refuses one that would take too much.

A body's length does not say. A tree is 3 to 80 times its markup, and in HTML there is no bound at
all: the standard has each unclosed <font> or <b> opened again in every later paragraph, so 3,000
of them make four million elements.
"""

import ctypes
import threading
from contextvars import ContextVar
from time import perf_counter
from typing import Any, Protocol

from selectolax import lexbor
from selectolax.lexbor import LexborHTMLParser

from crawld.selector.document import DocumentError

MB = 2**20
# The most that one tree may take. A job whose `max_size` is raised gets this many times that.
TREE_LIMIT = 320 * MB
TREE_LIMIT_PER_BYTE = 10

# No sound page comes near this. It refuses a small page sooner than the limit would.
_HTML_ALLOWANCE, _HTML_ALLOWANCE_PER_BYTE = 64 * MB, 100
# Tags times bytes. Below this a page cannot pass 200 MB, and measuring it would slow it by a fifth.
_TOO_SMALL_TO_MEASURE = 5_000_000
# The parser cannot fill more than a few megabytes in this time.
_QUICK_SECONDS = 0.003
_SHORT = 64 * 1024
_LONG_URL = 500
_EMPTY_TREE = MB  # what lexbor sets aside for any document, and mostly never touches


class TooLarge(DocumentError):
    """A document that may be sound, but would take too much memory."""


class Account(Protocol):
    """Who pays for the trees that are being built: in a crawl, the page whose code is running."""

    tree_limit: int

    def add_tree(self, size: int) -> None: ...


account: ContextVar[Account | None] = ContextVar("account", default=None)


def parse_html(html: bytes, **options: Any) -> tuple[LexborHTMLParser, int]:
    """The tree and its size, which is 0 if it is negligible. Raises TooLarge."""
    if len(html) < _SHORT and len(html) * html.count(b"<") < _TOO_SMALL_TO_MEASURE:
        began = perf_counter()
        tree = LexborHTMLParser(html, **options)
        if perf_counter() - began < _QUICK_SECONDS:
            return tree, 0
        del tree
    allowance = _HTML_ALLOWANCE + _HTML_ALLOWANCE_PER_BYTE * len(html)
    tree, size = _allocator.parse(html, min(allowance, limit := _limit()), options)
    if size > min(allowance, limit):
        del tree  # the error's traceback would keep it
    if size > allowance and allowance < limit:
        raise TooLarge(
            f"the page's {len(html):,} bytes make a tree of more than {allowance // MB:,} MB, as "
            "when thousands of tags such as <font> or <b> are never closed"
        )
    charge(size, "page")
    return tree, size


def charge_for_xml(xml: bytes) -> None:
    """Call it before parsing. Raises TooLarge."""
    if len(xml) > _SHORT:
        # An element has two tags, unless it is empty. Any tag may be followed by a text node.
        tags = xml.count(b"<")
        nodes = 2 * tags - xml.count(b"</") - xml.count(b"><") + 2 * xml.count(b'="')
        charge(140 * (nodes + 2 * xml.count(b"='")) + len(xml), "XML")


def charge_for_json(text: str) -> None:
    """Call it before parsing. Raises TooLarge."""
    if len(text) > _SHORT:
        containers, members = text.count("{") + text.count("["), text.count(",")
        charge(130 * containers + 70 * members + 2 * len(text), "JSON")


def charge_for_links(base_url: str, body: bytes) -> None:
    """Each relative link, however short, repeats the base. Raises TooLarge."""
    if len(base_url) > _LONG_URL:
        charge(2 * len(base_url) * body.count(b"="), "page's links")


class TextCounter:
    """Counts the text that is taken from one document.

    An element's text includes that of all within it. So a query that matches 3,000 nested
    elements gives the page's text 3,000 times.
    """

    __slots__ = ("_charged", "_uncharged")

    def __init__(self) -> None:
        self._charged = self._uncharged = 0

    def count(self, text: str) -> str:
        """Raises TooLarge."""
        self._uncharged += 2 * len(text)
        if self._uncharged > MB:
            charge(self._uncharged, "text of the selected elements", beside=self._charged)
            self._charged, self._uncharged = self._charged + self._uncharged, 0
        return text


def charge(size: int, what: str, *, beside: int = 0) -> None:
    """Accounts for a tree, or raises DocumentError. `beside` has been charged before."""
    if size + beside > (limit := _limit()):
        raise TooLarge(
            f"too large to read: the {what} would take more than {limit // MB:,} MB of memory; "
            f"raise [http] max_size to allow {TREE_LIMIT_PER_BYTE} times that setting"
        )
    if payer := account.get():
        payer.add_tree(size)


def _limit() -> int:
    return payer.tree_limit if (payer := account.get()) else TREE_LIMIT


class _CountingAllocator:
    """Stands in for lexbor's `malloc` during one parse, and cuts the parse short at a limit.

    lexbor takes its memory in blocks of some 32 kB, so few calls come here. They end up in the
    allocator that selectolax gives it, so a tree is freed as any other is.

    Failing an allocation would be the obvious way to stop, but lexbor crashes if that happens in
    a <template>. So it parses a private copy of the page, which is blanked out at the limit.
    """

    def __init__(self) -> None:
        signature, python = (ctypes.c_void_p, ctypes.c_size_t), ctypes.pythonapi
        self._malloc = ctypes.PYFUNCTYPE(*signature)(("PyMem_RawMalloc", python))
        self._counting = ctypes.CFUNCTYPE(*signature)(self._allocate)
        self._others = (python.PyMem_RawRealloc, python.PyMem_RawCalloc, python.PyMem_RawFree)
        self._install = ctypes.PyDLL(lexbor.__file__).lexbor_memory_setup
        self._lock = threading.Lock()
        self._thread = self._room = 0
        self._source = b""

    def parse(
        self, html: bytes, limit: int, options: dict[str, Any]
    ) -> tuple[LexborHTMLParser, int]:
        """The tree and its size. If that is past the limit, the tree is not whole."""
        with self._lock:
            self._source = bytes(memoryview(html))
            self._thread, self._room = threading.get_ident(), limit + _EMPTY_TREE - len(html)
            self._install(self._counting, *self._others)
            try:
                return LexborHTMLParser(self._source, **options), max(limit - self._room, 0)
            finally:
                self._install(self._malloc, *self._others)
                self._source = b""

    def _allocate(self, size: int) -> int | None:
        if threading.get_ident() == self._thread:
            self._room -= size
            if self._room < 0 and self._source:
                ctypes.memset(ctypes.c_char_p(self._source), ord(" "), len(self._source))
                self._source = b""
        address: int | None = self._malloc(size)
        return address


_allocator = _CountingAllocator()
