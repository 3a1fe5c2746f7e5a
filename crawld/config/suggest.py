"""What a mistyped name may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message: the nearest known name, or else all of them."""
    names = list(known)
    if nearest := get_close_matches(str(name).lower()[:100], names, n=1):
        return f"; did you mean {nearest[0]!r}?"
    return f"; choose from {', '.join(names)}" if names else ""
