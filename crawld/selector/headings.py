"""Reads a page's title or first heading from its source, if the markup up to there is ordinary.

The patterns here accept only markup whose tree is beyond doubt. All else is left to the parser.
"""

import re
from html import unescape

from crawld.selector.survey import ATTRIBUTES, ICON, RAW_TEXT
from crawld.selector.text import as_read

_LONGEST = 2000  # bytes of one element

# The parser opens these again inside later elements, if they were left open.
_FORMATTING = "a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u"
_INLINE = f"span|abbr|acronym|cite|kbd|mark|sub|sup|time|var|{_FORMATTING}"
# Attributes, without those that can hide text or set it apart (see `style`).
_UNSTYLED = r"""(?:
    [\t\n\r ]++ (?! hidden | popover | style="[^"<]*?(?i:display|visibility|float|position|&) )
    [a-z-]++ = "[^"<]*+"
)*+ [\t\n\r ]*+"""
_SOURCE_CODE = "|".join(
    rf"<{tag} {ATTRIBUTES} > [^<]*+ (?: <(?![!/]) [^<]*+ )*+ </{tag}>"
    for tag in ("title", "script", "style", "iframe")
)
_TOKEN = rf"""(?:
    </ (?!table>) [a-z][a-z0-9-]*+ >
  | < (?:{_FORMATTING}) {_UNSTYLED} >
  | < (?!(?:{_FORMATTING}|{RAW_TEXT}|svg|table)[\s/>]) [a-z][a-z0-9-]*+ {ATTRIBUTES} /?>
  | [^<]++
  | {_SOURCE_CODE}
  | <svg {ICON}
  | <!-- (?!-?>) (?: [^-]++ | -(?!-) )*+ -->
  | < (?: \? | !(?i:doctype) ) [^>]*+ >
)"""
# Whole tokens, which leave no table open: a heading that is misplaced in a table is moved before
# it, and so could come first though it is written later.
_LEAD_UP = re.compile(
    rf"(?: {_TOKEN} | <table {ATTRIBUTES} > {_TOKEN}*+ </table> )*+".encode(), re.VERBOSE
)
_ELEMENT = re.compile(
    rf"""<title {_UNSTYLED} > ([^<]*+) </title>
    | <h[1-6] {_UNSTYLED} > ((?: [^<]++ | </?(?:{_INLINE}) {_UNSTYLED} > )*+) </h[1-6]>""".encode(),
    re.VERBOSE,
)
_INNER_TAG = re.compile(rf"</?[a-z]+ {_UNSTYLED} >", re.VERBOSE)
_NUMERIC_REFERENCE = re.compile(r"&#\w+")


def first_text(utf8: bytes, start_tag: re.Pattern[bytes]) -> str | None:
    """The text of the first element whose start tag the pattern finds; None if in any doubt."""
    if not (found := start_tag.search(utf8)):
        return None
    start = found.start()
    element = _ELEMENT.match(utf8, start, start + _LONGEST)
    if not element or not _LEAD_UP.fullmatch(utf8, 0, start):
        return None
    source = (element[1] or element[2] or b"").decode(errors="replace")
    # Python's unescape drops the control characters that a browser keeps.
    if "\ufffd" in source or not all(map(unescape, _NUMERIC_REFERENCE.findall(source))):
        return None
    text = " ".join("".join(map(unescape, _INNER_TAG.split(source))).split())
    return text if text.isprintable() else as_read(text)
