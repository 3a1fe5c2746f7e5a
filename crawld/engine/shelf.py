"""Values that are kept with a job: those of components, such as cookies, and `spider.state`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import orjson
from cachetools import LRUCache

from crawld.engine.context import BaseCrawler
from crawld.engine.coordinator import Coordinator
from crawld.engine.packing import ONLY_JSON
from crawld.engine.transaction import PageTransaction
from crawld.exceptions import CrawldError
from crawld.masking import Secrets
from crawld.util.waiting import Condition

CACHED_VALUES = 4096
MAX_STATE_BYTES = 16 * 2**20
# A commit waits this long for callbacks in progress, rather than store half of their changes.
MAX_WAIT_SECONDS = 30.0
_STATE_KEY = ("spider", "state")

# JSON by shelf and key. None removes the key.
Changes: TypeAlias = dict[tuple[str, str], str | None]


class Shelf:
    """A table of JSON values. A `put` is stored no later than the page that made it."""

    def __init__(
        self, name: str, coordinator: Coordinator, secrets: Secrets, changed: Callable[[], None]
    ) -> None:
        self._name = name
        self._coordinator = coordinator
        self._secrets = secrets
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
            store = self._coordinator.store
            stored = await self._coordinator.call(store.shelf_value, self._name, key)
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

    def expire(self, key: str) -> None:
        """Forgets a value that another node has changed in the store."""
        self._cache.pop(key, None)
        self._saving.pop(key, None)

    def take_changes(self) -> Changes:
        """For the commit that is now beginning; the one before it has ended."""
        self._saving, self._unsaved = self._unsaved, {}
        return {(self._name, key): text for key, text in self._saving.items()}

    def _masked(self, key: str) -> str:
        """A key that is a URL may hold one of the job's secrets."""
        if "?" in key and self._secrets:
            key = self._secrets.mask_data(key)
        return key


class SpiderState:
    """Stores `spider.state` so that it shows the committed pages, and no page in flight."""

    def __init__(self, crawler: BaseCrawler, coordinator: Coordinator) -> None:
        self._crawler = crawler
        self._coordinator = coordinator
        self._saved = "{}"
        self._changes = Condition()
        self._holds_callbacks = False

    async def load(self) -> None:
        coordinator, run = self._coordinator, self._crawler.run
        stored = await coordinator.call(coordinator.store.shelf_value, *_STATE_KEY)
        self._saved = stored or "{}"
        if run.fresh and not run.stats:
            stored = None
        self._crawler.spider._load_stored_state(orjson.loads(stored or "{}"))

    async def before_callback(self, page: PageTransaction) -> None:
        while self._holds_callbacks:
            await self._changes.wait()
        page.has_called_spider = True

    def page_ended(self) -> None:
        if self._holds_callbacks:
            self._changes.notify()

    async def wait_for_callbacks(self, in_flight: set[PageTransaction]) -> None:
        """If the state has changed, waits for the callbacks in progress, and lets no other start
        until `take_changes`."""

        def none_in_progress() -> bool:
            return not any(page.has_called_spider for page in in_flight)

        if none_in_progress() or self._dump() == self._saved:
            return
        self._holds_callbacks = True
        await self._changes.until(none_in_progress, self._crawler.reactor, MAX_WAIT_SECONDS)

    def take_changes(self) -> Changes:
        if self._holds_callbacks:
            self._holds_callbacks = False
            self._crawler.reactor.callLater(0, self._changes.notify)
        state = self._dump()
        if state == self._saved:
            return {}
        self._saved = state
        return {_STATE_KEY: state}

    def _dump(self) -> str:
        if self._coordinator.refuses_spider_state:
            return self._saved
        try:
            state = orjson.dumps(self._crawler.spider._state_to_store(), option=ONLY_JSON)
        except TypeError as error:
            raise CrawldError(f"spider.state may hold only JSON values ({error})") from None
        if len(state) > MAX_STATE_BYTES:
            raise CrawldError(f"spider.state has outgrown its limit of {MAX_STATE_BYTES:,} bytes")
        return state.decode()
