"""Keeps `spider.state` in step with the pages that are committed."""

import orjson

from crawld.engine.context import Context
from crawld.engine.transaction import PageTransaction
from crawld.exceptions import CrawldError
from crawld.util.waiting import Condition

MAX_STATE_BYTES = 16 * 2**20
# A commit waits this long for callbacks in progress, rather than store half of their changes.
MAX_WAIT_SECONDS = 30.0
_KEY = ("spider", "state")


class StateKeeper:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._saved = "{}"
        self._changes = Condition()
        self._closed = False

    async def load(self) -> None:
        context = self._context
        stored = await context.thread.call(context.store.shelf_value, *_KEY)
        self._saved = stored or "{}"
        if context.run.fresh and not context.run.stats:
            stored = None
        context.spider._load_stored_state(orjson.loads(stored or "{}"))

    async def enter(self, fact: PageTransaction) -> None:
        """Before a page's callback."""
        while self._closed:
            await self._changes.wait()
        fact.scraping = True

    def left(self) -> None:
        """After a page's fact has been submitted or abandoned."""
        if self._closed:
            self._changes.notify()

    async def wait_until_whole(self, in_flight: set[PageTransaction]) -> None:
        """Returns at a moment when the state shows no page that is still in flight."""

        def whole() -> bool:
            return not any(fact.scraping for fact in in_flight)

        if whole() or self._dump() == self._saved:
            return
        self._closed = True
        await self._changes.until(whole, self._context.reactor, MAX_WAIT_SECONDS)

    def cut(self) -> dict[tuple[str, str], str | None]:
        if self._closed:
            self._closed = False
            self._context.reactor.callLater(0, self._changes.notify)
        state = self._dump()
        if state == self._saved:
            return {}
        self._saved = state
        return {_KEY: state}

    def _dump(self) -> str:
        strict = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS
        try:
            state = orjson.dumps(self._context.spider._state_to_store(), option=strict)
        except TypeError as error:
            raise CrawldError(f"spider.state may hold only JSON values ({error})") from None
        if len(state) > MAX_STATE_BYTES:
            raise CrawldError(f"spider.state has outgrown its limit of {MAX_STATE_BYTES:,} bytes")
        return state.decode()
