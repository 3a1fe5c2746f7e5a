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
_MAYBE_LAZY = "src|lazy|original|^data-(?:url|img|image)$|^(?:zoom)?file$"
_DUMMY = (
    r"(?i)^\s*(?:#?\s*$|data:|about:|javascript:)|(?:^|/)(?:blank|spacer|pixel|transparent|gr[ae]y"
    r"|none|1x1|loading|lazy(?:load)?|placeholder)\.(?:gif|png|svg|jpe?g|webp)(?:\?|$)"
)
_NOWHERE = r"(?i)\s*(?:#?\s*$|javascript:)"
_LOOKS_LIKE_URL = r"(?i)^(?!\s*(?:data:|[{\[]))(?:.*/|.*\.\w{3,4}(?:\?|\s*$))"
_REFRESH = r"""(?i)\s*[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))"""
# A URL may hold commas, but does not end with one.
_CANDIDATE = r"(?a)([^\s,]\S*?)(?:,+(?:\s|$)|(?:\s|$)([^,]*))"
_SIZE = r"\s*(\d*\.?\d+)[wx]"
# What these name is no target of the element around them: an icon, a style sheet, a script.
_AUXILIARY = ("use", "script", "base", "track")
_INNER = "[href], a, img, image, source, object, [src], [data-src], [data-original]"


def url_of(document: Document, node: Match) -> str | None:
    """Its own, or else that of the first link or image inside it. It may be relative."""
    attributes = document.attributes(node)
    if (href := attributes.get("href")) is not None:
        return href
    if (own := _own(document.tag(node), attributes)) is not None:
        return own
    ranked = (_ranked(document, inner) for inner in document.css(node, _INNER))
    best = min(filter(None, ranked), key=lambda found: found[0], default=None)
    return best[1] if best else None


def in_srcset(srcset: str) -> list[str]:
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
    if not re.search(_DUMMY, src := attributes.get("src", "")):
        yield src
    for name in sorted(name for name in attributes if name.endswith("srcset")):
        yield from (url for url in in_srcset(attributes[name]) if not re.search(_DUMMY, url))
    others = [name for name in attributes if re.search(_MAYBE_LAZY, name)]
    yield from _urls_in(attributes, [n for n in others if n != "src" and "srcset" not in n])


def _urls_in(attributes: Attributes, names: Iterable[str]) -> Iterator[str]:
    """Such an attribute may also be a mere switch, as in data-lazy="true"."""
    values = (attributes.get(name, "") for name in names)
    return (value for value in values if re.match(_LOOKS_LIKE_URL, value))


def _ranked(document: Document, node: Match) -> tuple[int, str] | None:
    """Links come before images, and either kind's dummies come after its real ones."""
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
