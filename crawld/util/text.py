"""Text for a terminal. What comes from a site must not be able to send it control codes."""

import re

# Besides C0: DEL and C1, line separators, the marks that reorder text, and lone surrogates.
_BEYOND_C0 = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_IN_TEXT = re.compile(f"[\x00-\x1f{_BEYOND_C0}]")
_IN_JSON = re.compile(f"[{_BEYOND_C0}]")  # JSON has escaped C0 already, except between values


def printable(text: str, *, keep: str = "") -> str:
    """Control characters are written as Python would, such as \\x1b, except those in `keep`."""
    return _IN_TEXT.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def printable_json(data: bytes) -> bytes:
    """The same values, with JSON's own escapes for control characters."""
    if data.isascii() and b"\x7f" not in data:
        return data
    text = _IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode(errors="replace"))
    return text.encode()


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def columns_of(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    from wcwidth import width  # slow to import, and `crawld status` should start at once

    return width(text)
