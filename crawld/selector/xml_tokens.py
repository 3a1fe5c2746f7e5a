"""Reads XML as sites really send it, and gives tags that pair up.

libxml2 can recover too, but after its first error it drops every "&amp;", lets a stray end tag
close the whole feed, and says nothing when the input breaks off.
"""

import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from crawld.http.sniffing import FEED_ROOTS, HTML_TAGS
from crawld.selector.document import DocumentError
from crawld.selector.entities import unescape

MAX_DEPTH = 256
MAX_TEXT = 10_000_000
MAX_FAULTS = 100_000  # each takes time to mend
_PAST_LIMITS = f"the XML is nested more than {MAX_DEPTH} deep, or has a text over 10 MB"

# What it is; the name of the tag, or the text; and the attributes of a start tag.
Token: TypeAlias = tuple[Literal["start", "end", "text"], str, dict[str, str]]

VOID_TAGS = frozenset(
    "area base br col embed hr img input link meta param source track wbr".split()  # noqa: SIM905
)

_NAME = rb"[A-Za-z_\x80-\xff][\w.:\x80-\xff-]*+"
_TOKEN = re.compile(
    rb"""
      (?P<text>[^<]+)
    | </(?P<end>%b)\s*>
    | <(?P<start>%b)(?P<attributes>\s(?>(?:[^<>=]+|=\s*(?:"[^"]*"|'[^']*')(?=[\s/>])|=)*)|/?)>
    | <!\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)
    | <!--.*?(?:-->|\Z)
    | <\?[^<>]*>
    | <!(?i:doctype)[^<>\[]*+(?:\[.*?(?:\]\s*>|\Z)|>)
    | (?P<less><)
    """
    % (_NAME, _NAME),
    re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s="'/]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
_NONE: dict[str, str] = {}


def tokens(utf8: bytes) -> Iterator[Token]:
    """The root element, and any others of its name after it, as when files have been joined.

    Raises DocumentError at a limit, or after the last token if the root is never closed.
    """
    root = None
    faults = 0
    path: list[str] = []
    void: dict[str, bool] = {}
    for found in _TOKEN.finditer(utf8, _after_warnings(utf8)):
        kind = found.lastgroup
        if faults > MAX_FAULTS:
            raise DocumentError(f"the XML has more than {MAX_FAULTS:,} stray tags")
        if kind == "attributes":
            name, written = found["start"].decode(errors="replace"), found["attributes"]
            if not path and name != (root := root or name):
                faults += 1
                continue
            if len(path) == MAX_DEPTH:
                raise DocumentError(_PAST_LIMITS)
            yield "start", name, _attributes(written) if len(written) > 1 else _NONE
            if name not in void and name.lower() in VOID_TAGS:
                # Unescaped HTML has <br>, but <link> is an ordinary element of a feed.
                void[name] = b"</%b>" % found["start"] not in utf8
            if written.endswith(b"/") or (path and void.get(name)):
                yield "end", name, _NONE
            else:
                path.append(name)
        elif kind == "end":
            name = found["end"].decode(errors="replace")
            closed = _closes(name, path)
            faults += not closed
            for _ in range(closed):
                yield "end", path.pop(), _NONE
        elif kind and path:
            faults += kind == "less"
            if found.end() - found.start() > MAX_TEXT:
                raise DocumentError(_PAST_LIMITS)
            text = found[kind].decode(errors="replace")
            yield "text", text if kind == "cdata" else unescape(text), _NONE
    if path:
        raise DocumentError(f"the XML breaks off before the end of <{path[0]}>")


def _after_warnings(utf8: bytes) -> int:
    """Where the XML starts. PHP puts its warnings, in HTML, before whatever it sends."""
    for found in _TOKEN.finditer(utf8, 0, 16 * 1024):
        name = (found["start"] or b"").decode(errors="replace")
        if found[0].startswith(b"<?xml ") or name in FEED_ROOTS:
            return found.start()
        if name == "html" or (name and name not in HTML_TAGS):
            # Without a declaration, only PHP's own markup is known to be no part of the XML.
            return found.start() if utf8.lstrip().startswith(b"<br />") else 0
    return 0


def _closes(name: str, path: list[str]) -> int:
    """How many open elements an end tag closes: none, if it is a stray."""
    if path and path[-1].lower() == name.lower():
        return 1
    return path[::-1].index(name) + 1 if name in path else 0


def _attributes(written: bytes) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for name, *values in _ATTRIBUTE.findall(written.removesuffix(b"/").decode(errors="replace")):
        attributes.setdefault(name, unescape("".join(values)))
    return attributes
