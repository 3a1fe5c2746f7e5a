"""Conditional requests: what is kept of a page, so that a 304 can stand in for it."""

import base64
import hashlib
import zlib

import orjson

from crawld import signals
from crawld.engine.context import BaseCrawler
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.base import PageKind
from crawld.store.records import TRY_COUNTERS

_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
# These differ from one try to the next without changing what the page gives.
_INCIDENTAL = TRY_COUNTERS | {
    "depth",
    "owed",
    "referrer",
    "redirect_urls",
    "redirect_reasons",
    "download_latency",
}


def inputs_hash(request: Request, name: str, kind: PageKind, crawler: BaseCrawler) -> str | None:
    """A hash of all, apart from its body, that shapes a page's output.

    None if a 304 could cost an item that the run should give.
    """
    if kind.has_items and crawler.settings.emit != "changes":
        return None
    if request.method != "GET" or request.meta.get("render"):
        return None
    if request.dont_filter and not request.is_start:
        return None  # it may be one of several readings, and a page keeps the links of only one
    if crawler.signals.has_foreign_handlers(signals.spider_idle):
        return None  # the handler may need what the callbacks would have gathered
    meta = {key: value for key, value in request.meta.items() if key not in _INCIDENTAL}
    pipelines = [pipeline.use for pipeline in crawler.settings.pipelines]
    source = crawler.default_kind.follow_hash
    inputs = (name, kind, source, crawler.settings.emit, pipelines, meta, request.cb_kwargs)
    text = orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(text, digest_size=8).hexdigest()


def make_conditional(request: Request, stored: str | None, inputs_hash: str) -> bool:
    validators = orjson.loads(stored) if stored else {}
    if validators.get("circumstances") != inputs_hash:
        return False
    for name, condition in _CONDITIONS.items():
        if name in validators:
            request.attempt.headers[condition] = validators[name].encode("latin-1")
    return True


def of_response(response: Response, inputs_hash: str) -> str | None:
    headers = response.headers
    found = {name: headers[name].decode("latin-1") for name in _CONDITIONS if headers.get(name)}
    if headers.get("Last-Modified") == headers.get("Date"):
        found.pop("Last-Modified", None)  # it may change again within that second
    if not found or response.status != 200:
        return None
    return orjson.dumps(found | {"circumstances": inputs_hash}).decode()


def join_links(packed_requests: list[str]) -> str:
    return base64.b64encode(zlib.compress("\n".join(packed_requests).encode(), 1)).decode()


def split_links(links: str) -> list[str]:
    text = zlib.decompress(base64.b64decode(links)).decode()
    return text.split("\n") if text else []
