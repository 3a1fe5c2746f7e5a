"""One console session's Python, in whichever process it runs."""

import builtins
import gc
import pprint
import pydoc
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from crawld.exceptions import CrawldError

PARTS = ("engine", "spider", "stats", "settings", "extensions")
_TRACKED = {"Crawler", "Spider", "Request", "Response"}


class Text(str):
    """A result that the prompt shows as it reads, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class Missing:
    """Stands where `engine` or `daemon` would be, to say why it is not."""

    def __init__(self, why: str) -> None:
        self._why = why

    def __repr__(self) -> str:
        return self._why

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else CrawldError(self._why)


class Help:
    """`help`. The built-in one would start a pager on the daemon's terminal."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __call__(self, *subject: Any) -> Text:
        return Text(pydoc.plain(pydoc.render_doc(*subject)) if subject else self._text)


class Repl:
    """Its names are built-ins to the session, so the session's own variables are never replaced."""

    def __init__(self, write: Callable[[str], object]) -> None:
        # Not at the top: importing the manhole installs the default reactor.
        from crawld.worker.interpreter import Interpreter

        self._builtins: dict[str, Any] = {}
        namespace = {"__builtins__": self._builtins, "__name__": "__console__"}
        self._interpreter = Interpreter(write, namespace)

    async def enter(self, line: str, names: dict[str, Any]) -> bool:
        """Runs a line and waits for its results. True if the statement needs more lines."""
        self._builtins.clear()
        self._builtins.update(vars(builtins) | {"p": pprint.pprint, "prefs": prefs} | names)
        return await self._interpreter.enter(line)

    def reset(self) -> None:
        self._interpreter.resetBuffer()  # type: ignore[no-untyped-call]


def run_names(crawler: Any) -> dict[str, Any]:
    parts = {part: getattr(crawler, part) for part in PARTS}
    return {"crawler": crawler, **parts, "spider": crawler.spider._own}


def prefs() -> Text:
    """How many crawlers, spiders, requests and responses this process has in memory."""
    live = Counter(map(type, gc.get_objects()))
    counts = {
        kind.__name__: count
        for kind, count in live.items()
        if not _TRACKED.isdisjoint(base.__name__ for base in kind.__mro__)
    }
    return outline({"Live references": counts})


def outline(facts: dict[str, Any]) -> Text:
    return Text("\n".join(_outline(facts, "")))


def _outline(facts: dict[str, Any], indent: str) -> list[str]:
    width = max(map(len, facts), default=0)
    lines = []
    for key, value in facts.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}", *_outline(value, indent + "  ")]
        else:
            lines.append(f"{indent}{key:{width}}  {value}")
    return lines
