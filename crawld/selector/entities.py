"""Character references, in text that no HTML parser has read: feeds, sitemaps and JSON-LD."""

import html
import re
from html.entities import html5

# Only with its semicolon: HTML's own rules would find a sign in "?a=1&copy=2".
_ONE = r"(?:#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|[A-Za-z][A-Za-z0-9]{1,31});"
# Java and JavaScript programs write an emoji as the two halves that they hold it in.
_PAIR = r"#(?:5[56][0-9]{3}|[xX][dD][89abAB]HH);&#(?:5[67][0-9]{3}|[xX][dD][c-fC-F]HH);"
AFTER_AMPERSAND = f"{_PAIR}|{_ONE}".replace("HH", "[0-9a-fA-F]{2}")

_REFERENCES = re.compile(f"&(?:{AFTER_AMPERSAND})")
_NUMBER = re.compile(r"&#(?:([0-9]+)|[xX]([0-9a-fA-F]+));")


def unescape(text: str) -> str:
    """A name that HTML does not know stays as it is written."""
    return _REFERENCES.sub(lambda found: _text_of(found[0]), text) if "&" in text else text


def _text_of(reference: str) -> str:
    if reference[1] != "#":
        return html5.get(reference[1:], reference)
    numbers = [
        int(ten or sixteen, 10 if ten else 16) for ten, sixteen in _NUMBER.findall(reference)
    ]
    if len(numbers) == 2:
        halves = "".join(map(chr, numbers))
        return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # It reads &#146; as Windows does, and drops control characters, which may have parted words.
    return html.unescape(reference) or " "
