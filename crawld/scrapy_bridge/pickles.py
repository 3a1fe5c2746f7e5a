"""Pickles what a project leaves in requests, attributes and items, as text that JSON can hold.

A pickle is only ever read from the job's own state.
"""

import base64
import io
import pickle
import zlib
from types import MethodType
from typing import Any

import cloudpickle
from lxml import etree
from parsel import Selector, SelectorList
from scrapy import Request
from scrapy.http import Response

from crawld.exceptions import CrawldError, describe
from crawld.masking import SEALED, Secrets
from crawld.scrapy_bridge.project import Project
from crawld.util.user_code import USER_ERRORS

# The first character of the text: the version of this format, and whether it is compressed.
_PLAIN, _COMPRESSED = "1", "z"
_WORTH_COMPRESSING = 16 * 1024
_PROTOCOL = 5


class Unpicklable(CrawldError):
    """A value cannot be stored, or what was stored no longer loads."""


class Pickles:
    """The spider, the crawler and the components are stored by name, and never copied."""

    def __init__(self, project: Project, secrets: Secrets) -> None:
        crawler = project.crawler
        self._secrets = secrets
        self._shared: dict[str, object] = {"spider": project.spider, "crawler": crawler}
        for name in ("settings", "signals", "stats", "engine", "request_fingerprinter"):
            self._shared[name] = getattr(crawler, name)
        self._names: dict[int, str] = {}
        middlewares = [*project.downloader_middlewares, *project.spider_middlewares]
        self.share([*crawler.extensions.middlewares, *middlewares])

    def share(self, components: list[Any]) -> None:
        for one in components:
            self._shared[f"{type(one).__module__}.{type(one).__qualname__}"] = one
        self._names = {id(one): name for name, one in self._shared.items()}

    def is_shared(self, value: object) -> bool:
        return id(value) in self._names

    def dump(self, value: object) -> bytes:
        file = io.BytesIO()
        try:
            _Pickler(file, self._names).dump(value)
        except USER_ERRORS as error:
            raise Unpicklable(describe(error)) from None
        return file.getvalue()

    def as_text(self, pickled: bytes) -> str:
        """A job with secrets keeps it legible, so that they can be found and taken out."""
        if len(pickled) < _WORTH_COMPRESSING or self._secrets:
            return _PLAIN + pickled.decode("latin-1")
        return _COMPRESSED + base64.b64encode(zlib.compress(pickled, 1)).decode()

    def load(self, text: str) -> Any:
        try:
            if text[0] == _PLAIN:
                pickled = text[1:].encode("latin-1")
            elif text[0] == _COMPRESSED:
                pickled = zlib.decompress(base64.b64decode(text[1:]))
            else:
                raise CrawldError("a newer crawld has stored it")
            return _Unpickler(io.BytesIO(pickled), self._shared).load()
        except USER_ERRORS as error:
            raise Unpicklable(describe(error)) from None

    def seal(self, texts: Any) -> dict[str, Any]:
        """For pickles outside the queue, which seals its own: takes the job's secrets out."""
        record = {"url": "", "meta": texts}
        return self._secrets.seal(record) if self._secrets else record

    def unseal(self, record: dict[str, Any]) -> Any:
        return (self._secrets.unseal(dict(record)) if SEALED in record else record)["meta"]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Adds what cloudpickle cannot store, or would store in a form that an upgrade breaks."""

    def __init__(self, file: io.BytesIO, names: dict[int, str]) -> None:
        super().__init__(file, _PROTOCOL)
        self._names = names

    def reducer_override(self, value: Any) -> Any:
        if name := self._names.get(id(value)):
            return shared, (name,)
        if isinstance(value, MethodType) and id(value.__self__) in self._names:
            if name := method_name(value):
                return getattr, (value.__self__, name)
        elif isinstance(value, Request):
            return request, (type(value), _arguments(value), _added_by_subclass(value))
        elif isinstance(value, Response):
            given = {name: getattr(value, name) for name in value.attributes}
            return response, (type(value), given | {"certificate": None})
        elif isinstance(value, SelectorList):
            return type(value), (list(value),)
        elif isinstance(value, Selector):
            return selector, _document_and_place(value)
        elif isinstance(value, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO):
            raise TypeError("it holds an open file")
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    """Finds the objects that were stored by name."""

    def __init__(self, file: io.BytesIO, by_name: dict[str, object]) -> None:
        super().__init__(file)
        self._by_name = by_name

    def find_class(self, module: str, name: str) -> Any:
        if name == "shared" and module == __name__:
            return self._by_name.__getitem__
        return super().find_class(module, name)


def method_name(method: MethodType) -> str | None:
    """A private method, or one that a decorator has wrapped, is kept under another name."""
    owner = method.__self__
    if getattr(owner, name := getattr(method, "__name__", ""), None) == method:
        return name
    members = (pair for cls in type(owner).__mro__ for pair in vars(cls).items())
    found = (name for name, member in members if member is method.__func__)
    return next((name for name in found if getattr(owner, name) == method), None)


def _arguments(value: Request) -> dict[str, Any]:
    arguments = {name: given for name in Request.attributes if (given := getattr(value, name))}
    if "headers" in arguments:
        arguments["headers"] = dict(value.headers)
    return arguments


def _state(value: object) -> dict[str, Any]:
    state: Any = object.__getstate__(value)
    return (state[0] or {}) | state[1] if isinstance(state, tuple) else state or {}


_OF_EVERY_REQUEST = frozenset(_state(Request("data:,")))


def _added_by_subclass(value: Request) -> dict[str, Any]:
    if type(value) is Request and not hasattr(value, "__dict__"):
        return {}
    return {name: one for name, one in _state(value).items() if name not in _OF_EVERY_REQUEST}


def _document_and_place(value: Selector) -> tuple[Any, ...]:
    """The whole document, since an XPath may lead anywhere in it."""
    root, about = value.root, (type(value), value.type, value.namespaces)
    if not etree.iselement(root):
        return *about, str(root) if isinstance(root, str) else root, None
    steps = []
    while (parent := root.getparent()) is not None:
        steps.append((parent.index(root), str(root.tag)))
        root = parent
    method = "html" if value.type == "html" else "xml"
    return *about, etree.tostring(root, method=method, encoding="unicode"), steps[::-1]


# Stored pickles name the functions below, so they keep their names and this module.


def shared(name: str) -> object:
    raise NotImplementedError("_Unpickler answers in its place")


def request(cls: type[Request], arguments: dict[str, Any], added: dict[str, Any]) -> Request:
    # A subclass's __init__ has had its effect already, and may take other arguments.
    made = cls.__new__(cls)
    for name, value in added.items():
        setattr(made, name, value)
    Request.__init__(made, **arguments)
    return made


def response(cls: type[Response], arguments: dict[str, Any]) -> Response:
    return cls(**arguments)


def selector(
    cls: type[Selector],
    kind: str,
    namespaces: dict[str, str],
    document: Any,
    steps: list[tuple[int, str]] | None,
) -> Selector:
    root = document
    if steps is not None:
        root = Selector(text=document, type=kind).root
        for index, tag in steps:
            root = root[index]
            if str(root.tag) != tag and not tag.startswith("<"):  # a comment's tag is a function
                raise CrawldError("a selector's page does not parse as it did before")
    return cls(root=root, type=kind, namespaces=namespaces)
