"""A quick look through HTML for the few tags that decide whether it needs a tree.

It does not know comments or scripts, so it may report a tag that is only quoted in one. That costs
time and no more. It never overlooks a real tag.
"""

import re
from typing import NamedTuple

# A larger page goes straight to the parser. On some broken pages, the time of a scan grows with
# the square of the size.
MAX_SIZE = 256 * 1024

# Attributes in their usual forms, for which the end of the tag is beyond doubt. None may hold a
# "<", so that a broken tag cannot make the search quadratic.
ATTRIBUTES = r"""(?:
    [\t\n\f\r ]++ [^\s"'<>=/]++ (?: = (?: "[^"<]*+" | '[^'<]*+' | [^\s"'<>]++ ) )?+
)*+ [\t\n\f\r ]*+"""
_SHAPE = "circle|clipPath|defs|ellipse|g|line|path|polygon|polyline|rect|symbol|use"
ICON = rf"""{ATTRIBUTES} >
    (?: [^<]++ | </?(?:{_SHAPE}) {ATTRIBUTES} /?> | <title>[^<]*+</title> )*+ </svg>"""
RAW_TEXT = "iframe|noembed|noframes|plaintext|script|style|textarea|title|xmp"
# After "<!--" in a script, frostwork may take another "</script>" for its end than a browser does.
_WITHOUT_COMMENT = r"(?: [^<]++ | <(?!!--|/?script) )*+ </script>"
_NOTABLE = re.compile(
    # The first two letters of the names below, which reject most tags quickly.
    rf"""<(?=[fimnpstxFIMNPSTX][acefilmortvACEFILMORTV])(?i:
        meta ({ATTRIBUTES}) /?>
      | ( meta | frameset | math | template | svg (?!{ICON})
        | (?:{RAW_TEXT}) (?!{ATTRIBUTES} (?<!/)>)
        | script (?!{_WITHOUT_COMMENT})
        ) [\s/>]
    )""".encode(),
    re.VERBOSE,
)


class Survey(NamedTuple):
    """What a page has been found to hold. The defaults stand for one that was not looked at."""

    # The attributes of all <meta> tags, in lower case. None if only a parser can tell.
    meta_words: str | None = None
    # Whether it is free of all that makes a streaming scan see other tags than a browser does:
    # templates, framesets, MathML, SVG beyond icons, <script/> and its like, and NUL bytes.
    is_plain: bool = False


def survey(utf8: bytes) -> Survey:
    words, is_plain, are_words_known = [], b"\0" not in utf8, True
    for attributes, unusual in _NOTABLE.findall(utf8):
        if unusual:
            is_plain = False
            are_words_known &= unusual.lower() != b"meta"
        else:
            words.append(attributes)
    text = b" ".join(words).decode(errors="replace").lower()
    # A character reference may stand for a letter.
    return Survey(text if are_words_known and "&#" not in text else None, is_plain)
