"""XPath 1.0 on lxml, with Scrapy's additions: has-class(), and the re: and set: functions."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from lxml import etree

_NAMESPACES = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}
_LITERAL = re.compile(r""""[^"]*"|'[^']*'""")
_CALL = re.compile(r"(?<![\w:.-])([a-zA-Z][\w-]*)\s*\(")
_PREFIX = re.compile(r"([^\W\d][\w.-]*):(?!:)")
_CALLABLE = frozenset(
    """and boolean ceiling comment concat contains count div false floor has-class id lang last
    local-name mod name namespace-uri node normalize-space not number or position
    processing-instruction round starts-with string string-length substring substring-after
    substring-before sum text translate true""".split()  # noqa: SIM905
)


def _has_class(context: Any, *names: str) -> bool:
    return set(names) <= set(context.context_node.get("class", "").split())


@lru_cache(maxsize=1024)
def _compile(query: str, namespaces: tuple[tuple[str, str], ...]) -> Any:
    functions: Any = {(None, "has-class"): _has_class}
    known = _NAMESPACES | dict(namespaces)
    return etree.XPath(query, namespaces=known, extensions=functions, smart_strings=False)


def evaluate(
    element: Any,
    query: str,
    namespaces: Mapping[str, str] | None = None,
    variables: Mapping[str, Any] | None = None,
) -> list[Any]:
    try:
        result = _compile(query, tuple((namespaces or {}).items()))(element, **variables or {})
    except (etree.XPathError, re.error) as error:
        raise ValueError(f"{query!r} is not an XPath expression: {str(error).lower()}") from None
    return result if isinstance(result, list) else [result]


def prefixes(query: str) -> set[str]:
    """The namespace prefixes that a document must supply."""
    return set(_PREFIX.findall(_LITERAL.sub("", query))) - {"xml", *_NAMESPACES}


def check(query: str) -> None:
    # libxml2 misses an unknown function until an element reaches it, in the middle of a crawl.
    for name in _CALL.findall(_LITERAL.sub("", query)):
        if name not in _CALLABLE:
            raise ValueError(f"{query!r} calls {name}(), which XPath 1.0 does not have")
    evaluate(etree.Element("html"), query, dict.fromkeys(prefixes(query), "urn:unknown"))
