"""Requests as the JSON that waits in the queue."""

from operator import attrgetter
from typing import Any

import orjson

from crawld.exceptions import CrawldError
from crawld.http.request import Callback, Request
from crawld.masking import SEALED
from crawld.spider.base import Spider

MAX_REQUEST_BYTES = 2**20

# Stored only when they differ from these, as they seldom do.
_DEFAULTS = {
    "method": "GET",
    "cookies": {},
    "encoding": "utf-8",
    "priority": 0,
    "dont_filter": False,
    "cb_kwargs": {},
    "revisit": None,
    "changed_at": None,
    "is_start": False,
}
_USUAL = tuple(_DEFAULTS.values())
_values = attrgetter(*_DEFAULTS)
# Refuses dates and dataclasses, which would otherwise come back silently as text and dicts.
ONLY_JSON = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS


def pack(request: Request, spider: Spider) -> str:
    data: dict[str, Any] = {"url": request.url}
    if request.meta:
        data["meta"] = request.meta
    if request.kind is not None:
        data["kind"] = request.kind
    if (values := _values(request)) != _USUAL:
        for name, value, default in zip(_DEFAULTS, values, _USUAL, strict=True):
            if value != default:
                data[name] = value
    if request.callback:
        data["callback"] = _name_of(request.callback, spider)
    if request.errback:
        data["errback"] = _name_of(request.errback, spider)
    # Latin-1 carries any bytes through JSON unchanged.
    if request.body:
        data["body"] = request.body.decode("latin-1")
    if request.headers:
        data["headers"] = {
            name.decode("latin-1"): [value.decode("latin-1") for value in values]
            for name, values in request.headers.items()
        }
    if secrets := spider.settings.secrets:
        data = secrets.seal(data)
    try:
        packed = orjson.dumps(data, option=ONLY_JSON)
    except TypeError as error:
        raise CrawldError(
            f"{request} cannot be queued: meta and cb_kwargs may hold only JSON values ({error})"
        ) from None
    if len(packed) > MAX_REQUEST_BYTES:
        raise CrawldError(
            f"a request for {request.url[:200]} cannot be queued: it takes {len(packed):,} bytes, "
            f"and the limit is {MAX_REQUEST_BYTES:,}"
        )
    return packed.decode()


def unpack(packed: str, spider: Spider) -> Request:
    """A callback that the spider no longer has stays a name."""
    data = orjson.loads(packed)
    if SEALED in data:
        data = spider.settings.secrets.unseal(data)
    data.pop("host", None)  # format 1 stored it with a request that had failed
    is_start = data.pop("is_start", False)
    for role in ("callback", "errback"):
        if role in data:
            data[role] = getattr(spider, data[role], data[role])
    if "body" in data:
        data["body"] = data["body"].encode("latin-1")
    if "headers" in data:
        data["headers"] = {
            name.encode("latin-1"): [value.encode("latin-1") for value in values]
            for name, values in data["headers"].items()
        }
    request = Request(**data)
    request.is_start = is_start
    return request


def _name_of(callback: Callback, spider: Spider) -> str:
    name = callback if isinstance(callback, str) else getattr(callback, "__name__", "")
    method = getattr(spider, name, None)
    if callable(method) and callback in (name, method):
        return name
    # A private method, or one that a decorator has wrapped, is kept under another name.
    if getattr(callback, "__self__", None) is spider:
        for owner in type(spider).__mro__:
            for name, member in vars(owner).items():
                if callable(member) and getattr(spider, name, None) == callback:
                    return name
    raise CrawldError(
        f"{callback!r} cannot be a callback: requests wait on disk, so it must be a method "
        "of the spider. Pass it other values through cb_kwargs"
    )
