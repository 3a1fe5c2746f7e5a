"""`--cache`: keeps responses on disk, and answers the same requests from there."""

import hashlib
import sqlite3
from pathlib import Path
from typing import NamedTuple

import orjson

from crawld import signals
from crawld.engine.component import Crawler
from crawld.exceptions import IgnoreRequest, StoreError
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware
from crawld.store.sqlite.schema import explained

VERSION = 1
FILE_NAME = "responses.db"

# An edit of one of these may well be meant to get another answer from the site.
_SENT_WITH_ALL = ("user_agent", "headers", "cookies", "auth", "params")
_PASSING_TROUBLE = (408, 429)  # and all from 500 up
_NOT_A_DOCUMENT = "not a document"


class Kept(NamedTuple):
    """A response as it came from the network. With no status, its body was not wanted."""

    status: int | None
    headers: bytes
    body: bytes


class Responses:
    """The cache's database. Every call blocks.

    A page may be asked for twice and rightly differ, as before and after a login. So the answers
    to one request are numbered, and each rehearsal gets them in their order.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with explained(path):
            self._db = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)
            if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise StoreError(f"{path} has format {version}; this crawld reads up to {VERSION}")
            self._db.executescript(
                f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS responses (
                    key TEXT, number INTEGER, status INTEGER, headers BLOB, body BLOB,
                    UNIQUE (key, number));
                CREATE TEMP TABLE used (key TEXT PRIMARY KEY, count INTEGER);
                PRAGMA user_version = {VERSION}"""
            )

    def take(self, key: str, *, takes_refusal: bool) -> Kept | None:
        with explained(self._path):
            sql = "SELECT status, headers, body FROM responses WHERE key = ? AND number = ?"
            row = self._db.execute(sql, (key, number := self._used(key))).fetchone()
            if not row or not (row[0] or takes_refusal):
                return None
            self._db.execute("REPLACE INTO used VALUES (?, ?)", (key, number + 1))
            return Kept(*row)

    def keep(self, key: str, kept: Kept) -> None:
        with explained(self._path):
            number = self._used(key)
            self._db.execute("REPLACE INTO responses VALUES (?, ?, ?, ?, ?)", (key, number, *kept))
            self._db.execute("REPLACE INTO used VALUES (?, ?)", (key, number + 1))

    def drop_last(self, key: str) -> None:
        with explained(self._path):
            number = max(self._used(key) - 1, 0)
            self._db.execute("DELETE FROM responses WHERE key = ? AND number = ?", (key, number))
            self._db.execute("REPLACE INTO used VALUES (?, ?)", (key, number))

    def clear(self) -> None:
        with explained(self._path):
            self._db.executescript("DELETE FROM responses; VACUUM")

    def close(self) -> None:
        self._db.close()

    def _used(self, key: str) -> int:
        row = self._db.execute("SELECT count FROM used WHERE key = ?", (key,)).fetchone()
        return row[0] if row else 0


class Cache(Middleware):
    """Stands next to the network, so that cookies, redirects and rendering work as they would.

    A request that it answers never takes its host's turn, and so waits for no delay.
    """

    def __init__(self, crawler: Crawler, responses: Responses) -> None:
        super().__init__(crawler)
        self._responses = responses
        self._thread = crawler._start_thread()
        http = crawler.settings.http.dump()
        self._sent_with_all = [http.get(name) for name in _SENT_WITH_ALL]
        self._answered: set[int] = set()  # the ids of the requests on their way back from here
        crawler.signals.connect(self._forget_ban_page, signals.request_scheduled)
        crawler.signals.connect(self._close, signals.engine_stopped)

    async def process_request(self, request: Request) -> Response | None:
        key, is_choosy = self._key(request), bool(request.meta.get("documents_only"))
        kept = await self._thread.call(lambda: self._responses.take(key, takes_refusal=is_choosy))
        if kept is None:
            return None
        self.crawler.stats.inc_value("cache/hits")
        self._answered.add(id(request))
        if kept.status is None:
            raise IgnoreRequest(kept.body.decode())
        headers = {
            name.encode("latin-1"): [value.encode("latin-1") for value in values]
            for name, values in orjson.loads(kept.headers)
        }
        return Response(request.url, kept.status, headers, kept.body, request)

    async def process_response(self, request: Request, response: Response) -> Response:
        is_trouble = response.status >= 500 or response.status in _PASSING_TROUBLE
        headers = [
            (name.decode("latin-1"), [value.decode("latin-1") for value in values])
            for name, values in response.headers.items()
        ]
        if not is_trouble:
            await self._keep(request, Kept(response.status, orjson.dumps(headers), response.body))
        return response

    async def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, IgnoreRequest) and str(exception).startswith(_NOT_A_DOCUMENT):
            await self._keep(request, Kept(None, b"", str(exception).encode()))

    async def _keep(self, request: Request, kept: Kept) -> None:
        if id(request) in self._answered:
            self._answered.remove(id(request))
        else:
            await self._thread.call(self._responses.keep, self._key(request), kept)
            self.crawler.stats.inc_value("cache/stored")

    def _forget_ban_page(self, request: Request) -> None:
        """A ban page is known only once it has been read, when its request is queued again."""
        if request.meta.get("blocked_times") and not request.meta.get("retry_times"):
            self._thread.call(self._responses.drop_last, self._key(request))

    async def _close(self) -> None:
        await self._thread.call(lambda: None)  # after the writes that nothing waits for
        self._thread.stop()

    def _key(self, request: Request) -> str:
        headers = sorted(request.headers.items())
        sent = repr((request.method, request.url, request.body, headers, self._sent_with_all))
        return hashlib.sha256(sent.encode(errors="replace")).hexdigest()
