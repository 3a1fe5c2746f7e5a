"""Values that components keep with a job, such as cookies."""

from collections.abc import Callable
from typing import Any

import orjson
from cachetools import LRUCache

from crawld.engine.context import Context

CACHED_VALUES = 4096


class Shelf:
    """A table of JSON values. A `put` is stored no later than the page that made it."""

    def __init__(self, name: str, context: Context, changed: Callable[[], None]) -> None:
        self._name = name
        self._context = context
        self._changed = changed
        self._cache: LRUCache[str, tuple[Any]] = LRUCache(CACHED_VALUES)
        self._unsaved: dict[str, str | None] = {}
        self._saving: dict[str, str | None] = {}

    async def get(self, key: str) -> Any:
        key = self._masked(key)
        if cached := self._cache.get(key):
            return cached[0]
        stored = None
        if key not in self._unsaved and key not in self._saving:
            store = self._context.store
            stored = await self._context.thread.call(store.shelf_value, self._name, key)
            if cached := self._cache.get(key):  # put, or fetched by another, in the meantime
                return cached[0]
        text = self._unsaved.get(key, self._saving.get(key, stored))
        value = None if text is None else orjson.loads(text)
        self._cache[key] = (value,)
        return value

    def put(self, key: str, value: Any) -> None:
        """None removes the key."""
        key = self._masked(key)
        self._unsaved[key] = None if value is None else orjson.dumps(value).decode()
        self._cache[key] = (value,)
        self._changed()

    def _masked(self, key: str) -> str:
        """A key that is a URL may hold one of the job's secrets."""
        if "?" in key and (secrets := self._context.job.secrets):
            key = secrets.mask_data(key)
        return key

    def expire(self, key: str) -> None:
        """Another node has changed the stored value."""
        self._cache.pop(key, None)
        self._saving.pop(key, None)

    def cut(self) -> dict[tuple[str, str], str | None]:
        """The changes for the commit that is now beginning; the one before it has ended."""
        self._saving, self._unsaved = self._unsaved, {}
        return {(self._name, key): text for key, text in self._saving.items()}
