"""Keeps the spider's attributes and the cookie jars with each commit, for a continued run."""

from collections import deque
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from scrapy.downloadermiddlewares.cookies import CookiesMiddleware

from crawld.engine.component import Crawler
from crawld.exceptions import StoreError
from crawld.scrapy_bridge import private
from crawld.scrapy_bridge.hooks import is_stock
from crawld.scrapy_bridge.pickles import Pickles, Unpicklable
from crawld.scrapy_bridge.project import Project
from crawld.util.open_files import File

_FORMAT_KEY, _FORMAT = "scrapy_format", 1
MAX_BYTES = 8 * 2**20  # of all attributes together, as stored
_MAX_PICKLE_BYTES = 32 * 2**20  # of one, before it is compressed
_MAX_START_URLS = 10_000
_COOKIES = "/cookies"
_FROM_THE_CODE = private.DERIVED_ATTRIBUTES | {
    "rules",
    "custom_settings",
    "fingerprinter",
    "logger",
}


class SpiderState:
    """An attribute is kept if it can be pickled. One of a class is kept only once it has changed,
    so that an edit of a constant takes effect."""

    def __init__(
        self, crawler: Crawler, project: Project, pickles: Pickles, *, with_dupefilter: bool
    ) -> None:
        self._crawler = crawler
        self._project = project
        self._pickles = pickles
        spider = project.spider
        classes = [cls for cls in type(spider).__mro__[:-1] if not is_stock(cls)]
        self._owners: dict[str, Any] = {"self": spider} | {cls.__name__: cls for cls in classes}
        if with_dupefilter:
            self._owners["dupefilter"] = project.dupefilter
        middlewares = project.downloader_middlewares
        self._cookies = next(
            (one for one in middlewares if isinstance(one, CookiesMiddleware)), None
        )
        self._stored: dict[str, Any] = {}
        self._is_live = False  # until then, and after the close, what was stored last stands
        self._at_open: dict[str, bytes] = {}
        self._changed: set[str] = set()
        self._last: dict[str, tuple[bytes, str]] = {}  # each attribute's pickle, and its text
        self._unkept: dict[str, tuple[int, str]] = {}  # the id of the value, and the reason
        self._warned: set[str] = set()

    def load(self, stored: dict[str, Any]) -> None:
        """A run that begins a new pass over the site starts from nothing, as Scrapy does."""
        run = self._crawler.run
        version = stored.get(_FORMAT_KEY, 0)  # the job may have had another kind of spider
        if version > _FORMAT:
            raise StoreError("the spider's attributes were stored by a newer crawld")
        if version and run.oldest <= stored["run"] <= run.number:
            self._stored = stored
            self._changed = set(stored["changed"])
        self._at_open = dict(self._pickled())

    @property
    def lacks_attributes(self) -> bool:
        """Whether the last process had any that could not be kept, and that this one lacks."""
        present = {key for key, _ in self._attributes()}
        return not present.issuperset(self._stored.get("unkept", ()))

    def restore(self) -> None:
        if not self._stored:
            return
        is_same_run = self._stored["run"] == self._crawler.run.number
        for key, text in self._pickles.unseal(self._stored["values"]).items():
            if is_same_run or key in self._changed:
                try:
                    self._set(key, self._pickles.load(text))
                except (Unpicklable, AttributeError) as error:
                    self._warn(key, f"no longer loads ({error}), so it starts anew")

    def begin(self) -> None:
        for key, value in self._attributes() if self._stored else ():
            if isinstance(value, File) and "w" in str(getattr(value, "mode", "")):
                self._warn(key, 'is a file that was opened with "w" again, and has lost its lines')
            elif isinstance(value, GeneratorType):
                self._warn(key, "is a generator, which cannot be stored, so it starts anew")
        self._is_live = True

    def end(self) -> None:
        """What closing does to the attributes is no part of the crawl."""
        self.to_store()
        self._is_live = False

    def to_store(self) -> dict[str, Any]:
        if not self._is_live:
            return self._stored
        values: dict[str, str] = {}
        room, arguments = MAX_BYTES, self._project.arguments
        for key, pickled in sorted(self._pickled(), key=lambda pair: len(pair[1])):
            owner, _, name = key.partition(".")
            if pickled != self._at_open.get(key):
                self._changed.add(key)
            if key not in self._changed and (owner != "self" or name in arguments):
                continue
            if key not in self._last or self._last[key][0] != pickled:
                self._last[key] = pickled, self._pickles.as_text(pickled)
            text = self._last[key][1]
            if len(text) <= room and len(pickled) <= _MAX_PICKLE_BYTES:
                values[key], room = text, room - len(text)
            else:
                self._give_up(key)
        self._stored = {
            _FORMAT_KEY: _FORMAT,
            "run": self._crawler.run.number,
            "changed": sorted(self._changed),
            "unkept": sorted(self._unkept),
            "values": self._pickles.seal(values),
        }
        return self._stored

    def _attributes(self) -> Iterator[tuple[str, Any]]:
        for owner_name, owner in self._owners.items():
            is_class = isinstance(owner, type)
            for name, value in list(vars(owner).items()):
                if name in _FROM_THE_CODE or name.startswith(("__", "_abc_")):
                    continue
                if self._pickles.is_shared(value) or (
                    is_class and (callable(value) or hasattr(value, "__get__"))
                ):
                    continue
                if name == "start_urls" and not (
                    isinstance(value, list) and len(value) <= _MAX_START_URLS
                ):
                    continue
                yield f"{owner_name}.{name}", value
        if self._cookies:
            yield (
                _COOKIES,
                {key: cookies for key, jar in self._cookies.jars.items() if (cookies := list(jar))},
            )

    def _pickled(self) -> Iterator[tuple[str, bytes]]:
        for key, value in self._attributes():
            if key in self._unkept and self._unkept[key][0] in (id(value), 0):
                continue
            try:
                yield key, self._pickles.dump(value)
                self._unkept.pop(key, None)
            except Unpicklable as error:
                # A connection or a file is opened again by the next process. Data is not.
                if isinstance(value, list | dict | set | deque) and key in self._last:
                    self._warn(key, f"cannot be stored ({error}), so a restart would lose it")
                self._unkept[key] = id(value), str(error)

    def _give_up(self, key: str) -> None:
        del self._last[key]
        self._unkept[key] = 0, "too large"
        self._warn(key, f"has outgrown {MAX_BYTES:,} bytes, so a restart would lose it")

    def _set(self, key: str, value: Any) -> None:
        if key == _COOKIES:
            for jar, cookies in value.items() if self._cookies else ():
                for cookie in cookies:
                    self._cookies.jars[jar].set_cookie(cookie)  # type: ignore[union-attr]
            return
        owner_name, _, name = key.partition(".")
        if (owner := self._owners.get(owner_name)) is None:
            return
        # In place, since a pipeline or another attribute may refer to the same container.
        current = vars(owner).get(name)
        if type(current) is type(value) and isinstance(current, list | deque | dict | set):
            current.clear()
            current.extend(value) if isinstance(current, list | deque) else current.update(value)
        else:
            setattr(owner, name, value)

    def _warn(self, key: str, what: str) -> None:
        if key not in self._warned:
            self._warned.add(key)
            name = "The cookie jar" if key == _COOKIES else f"The spider's attribute {key}"
            self._crawler.log.warning("%s %s", name, what)
