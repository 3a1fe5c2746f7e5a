"""Finds the pattern of the URLs that keep a run from ending, as a regex that `block` takes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import urlsplit

_SEGMENTS = 3  # enough to tell a calendar from a shop, and few enough for paths that grow


def growing_pattern(urls: Iterable[str]) -> str | None:
    """A regex for the largest group of URLs with the same first segment and query parameter."""
    groups: dict[tuple[str, str], list[list[str]]] = defaultdict(list)
    for url in urls:
        parts = urlsplit(url)
        segments = [_general(segment) for segment in parts.path.split("/")[1:]]
        groups[segments[0] if segments else "", parts.query.partition("=")[0]].append(segments)
    if not groups:
        return None
    (_, parameter), paths = max(groups.items(), key=lambda group: len(group[1]))
    shared = [set(column) for column in zip(*paths, strict=False)]
    common = [names.pop() if len(names) == 1 else "[^/?]*" for names in shared]
    pattern = "://[^/]+/" + "/".join(common[:_SEGMENTS])
    return pattern + (rf"[^?]*\?{re.escape(parameter)}=" if parameter else "")


def _general(segment: str) -> str:
    """A segment as a regex in which numbers may differ. Percent-escapes are not numbers."""
    pieces = re.findall(r"%[0-9A-Fa-f]{2}|\d+|.", segment)
    return "".join(r"\d+" if piece.isdigit() else re.escape(piece) for piece in pieces)
