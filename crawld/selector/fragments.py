"""Table rows that come without their table, as a page's script fetches them to add to one."""

import re

_TAG = re.compile(
    rb"""<(?:
        (?P<whole>!doctype|html|body|table)[\s>]
      | (?P<part>t[rdh]|tbody|thead|tfoot|caption|colgroup)[\s>/]
      | !--.*?(?:-->|\Z)
      | (?P<raw>script|style|template|textarea)[\s>].*?(?:</(?P=raw)|\Z)
    )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_UP_TO_LAST_PART = re.compile(
    rb".*<(/?)(?:t[rdh]|tbody|thead|tfoot|table)(?:\s[^<>]*)?>", re.IGNORECASE | re.DOTALL
)


def with_table(html: bytes) -> bytes:
    """Outside a table, the parser would drop the tags of rows and cells and keep their text."""
    if html.startswith((b"<!DOCTYPE", b"<!doctype")):
        return html
    found = _TAG.search(html)
    while found and found.lastgroup not in ("whole", "part"):
        found = _TAG.search(html, found.end())
    if not found or found.lastgroup == "whole":
        return html
    start, last = found.start(), _UP_TO_LAST_PART.match(html, found.start())
    end = last.end() if last and last[1] else len(html)
    return b"%b<table>%b</table>%b" % (html[:start], html[start:end], html[end:])
