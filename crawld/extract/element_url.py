"""The URL that an element stands for: where it leads, or what it shows."""

import re
from collections.abc import Iterable, Iterator, Mapping

from crawld.selector import Document, Match

Attributes = Mapping[str, str]

_LINKS = ("href", "xlink:href", "{http://www.w3.org/1999/xlink}href")
_MEDIA = ("img", "source", "iframe", "video", "audio", "embed", "amp-img")
# A script moves these into `src` when the image scrolls into view, whatever `src` holds before.
_LAZY = ("data-src", "data-original", "data-lazy-src", "data-actualsrc", "data-lazy", "data-echo")
# These are less sure to be the image, so they only stand in for a missing or dummy `src`.
_MAYBE_LAZY = "(?:(?<=.)(?<!error-)src|lazy(?:-?load|-img)?|original|^data-(?:url|img|image)|file)$"
_DUMMY = (
    r"(?i)^\s*+(?:#?\s*+$|data:|about:|javascript:)|(?:^|/)(?:blank|spacer|pixel|transparent|gr[ae]y"
    r"|none|1x1|loading|lazy(?:load)?|placeholder)\.(?:gif|png|svg|jpe?g|webp)(?:\?|$)"
)
_NOWHERE = r"(?i)\s*+(?:#?\s*+$|javascript:)"
_LOOKS_LIKE_URL = r"(?i)^(?!\s*(?:data:|[{\[]))(?:.*/|.*\.\w{3,4}(?:\?|\s*$))"
_REFRESH = r"""(?i)\s*+[\d.]++\s*+[;,]?+\s*+(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.+))"""
# A URL may hold commas, but does not end with one.
_CANDIDATE = r"(?a)([^\s,](?:,*+[^\s,])*+)([^,]*)"
_IS_SRCSET = r"\s[\d.]+[wx]\s*(?:,|$)|,\s"
_SIZE = r"\s*+(\d++(?:\.\d++)?|\.\d++)[wx]"
# Skipped when looking inside an element: these name icons, style sheets and scripts.
_AUXILIARY = ("use", "script", "base", "track")
_INNER = "[href], a, img, image, source, object, [src], [data-src], [data-original]"


def url_of(document: Document, node: Match) -> str | None:
    """Its own, or else that of the first link or image inside it. It may be relative."""
    if (own := _own(document.tag(node), document.attributes(node))) is not None:
        return own
    firsts: dict[int, str] = {}
    for inner in document.css(node, _INNER):
        if found := _ranked(document, inner):
            firsts.setdefault(*found)
            if 0 in firsts:
                break
    return firsts[min(firsts)] if firsts else None


def spread_srcsets(matches: Iterable[Match]) -> Iterator[Match]:
    """Replaces each `srcset` by its URLs. The query may have asked for a plain `src` as well."""
    for match in matches:
        is_srcset = isinstance(match, str) and re.search(_IS_SRCSET, match)
        yield from _in_srcset(match) if is_srcset else [match]


def _in_srcset(srcset: str) -> list[str]:
    """The URLs of a `srcset`, from the largest image to the smallest."""

    def size(candidate: tuple[str, str]) -> float:
        return float(found[1]) if (found := re.match(_SIZE, candidate[1])) else 1

    return [url for url, _ in sorted(re.findall(_CANDIDATE, srcset), key=size, reverse=True)]


def _own(tag: str, attributes: Attributes) -> str | None:
    for name in _LINKS:
        if name in attributes:
            return attributes[name]
    if tag in _MEDIA and (shown := next(_sources(attributes), None)):
        return shown
    if tag == "meta" and attributes.get("http-equiv", "").lower() == "refresh":
        found = re.match(_REFRESH, attributes.get("content", ""))
        return found[found.lastindex or 0] if found else ""
    names = ("data",) if tag == "object" else ("src", "url", "content")
    return next((attributes[name] for name in names if name in attributes), None)


def _sources(attributes: Attributes) -> Iterator[str]:
    """What an image or a frame shows once the page's scripts have run, likeliest first."""
    yield from _urls_in(attributes, _LAZY)
    for name in ("data-srcset", "data-lazy-srcset", "src", "srcset"):
        value = attributes.get(name, "")
        urls = [value] if name == "src" else _in_srcset(value)
        yield from (url for url in urls if not re.search(_DUMMY, url))
    yield from _urls_in(attributes, [name for name in attributes if re.search(_MAYBE_LAZY, name)])


def _urls_in(attributes: Attributes, names: Iterable[str]) -> Iterator[str]:
    """Such an attribute may also be a mere switch, as in data-lazy="true"."""
    values = (attributes.get(name, "") for name in names)
    return (value for value in values if re.match(_LOOKS_LIKE_URL, value))


def _ranked(document: Document, node: Match) -> tuple[int, str] | None:
    """Links rank above images, and real URLs above placeholders."""
    tag, attributes = document.tag(node), document.attributes(node)
    if tag in _AUXILIARY or attributes.get("rel") in ("stylesheet", "preload"):
        return None
    if (url := _own(tag, attributes)) is None:  # it may have a background that is loaded late
        return next(((3, url) for url in _urls_in(attributes, _LAZY)), None)
    if tag == "a" or ("href" in attributes and tag != "image"):
        return (1 if re.match(_NOWHERE, url) else 0), url
    if re.search(_DUMMY, url):
        return 4, url
    # The <source>s of a <picture> are alternatives to its <img>, for some screens only.
    return (3 if tag == "source" and "src" not in attributes else 2), url
