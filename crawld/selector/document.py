"""What HTML and XML documents have in common."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from crawld.exceptions import CrawldError

# An element of the document's own tree, or what a query made of one: text, a number, a truth.
Match: TypeAlias = Any
PLAIN = (str, float, bool)


class DocumentError(CrawldError, ValueError):
    """A body that cannot be read as what it should be, or that is past a limit."""


class Document(Protocol):
    """A parsed body: its tree, and the queries that can be made of it."""

    type: str
    root: Match

    def css(self, node: Match, query: str) -> list[Match]:
        """What matches in `node` and below it, in document order."""

    def css_first(self, node: Match, query: str) -> Match | None: ...

    def xpath(
        self,
        node: Match,
        query: str,
        namespaces: Mapping[str, str] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> list[Match]: ...

    def text(self, node: Match) -> str:
        """The text that a reader sees."""

    def markup(self, node: Match) -> str: ...

    def tag(self, node: Match) -> str: ...

    def attributes(self, node: Match) -> dict[str, str]: ...

    def parent(self, node: Match) -> Match | None: ...

    def remove_namespaces(self, *, keep_prefixed: bool = False) -> None: ...
