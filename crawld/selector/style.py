"""What an element's `style` attribute says about whether, and where, its text is shown."""

import re
from typing import NamedTuple

# The patterns are compiled when first used, as most jobs never meet a style.
_INLINE = "contents|ruby|math|inline(?:[ -][a-z -]+)?|-webkit-inline-(?:box|flex)"
_BLOCK = "block(?: [a-z-]+)?|flow-root|list-item|flex|grid|table(?:-[a-z-]+)?|-webkit-(?:box|flex)"
# A browser ignores a declaration whose value it does not know.
_VALUES = {
    "display": f"none|initial|unset|{_INLINE}|{_BLOCK}",
    "visibility": "visible|hidden|collapse|inherit|initial|unset",
    "content-visibility": "visible|hidden|auto",
    "float": "none|left|right",
    "position": "static|relative|sticky|absolute|fixed",
}
_IS_VISIBLE = {"visible": True, "initial": True, "hidden": False, "collapse": False}
_NAMES = "|".join(_VALUES)
# Comments, strings and url(...) may hold semicolons.
_OPAQUE = r"""(?s)(/\*.*?(?:\*/|\Z))|"[^"]*"?|'[^']*'?|\([^)]*\)?"""
_IMPORTANT = " ?! ?important$"


class Style(NamedTuple):
    """None stands for what the style leaves as it is."""

    is_displayed: bool | None = None
    is_visible: bool | None = None  # descendants inherit this, and may undo it
    is_block: bool | None = None
    has_block_children: bool = False


NO_STYLE = Style()


def read_style(attribute: str) -> Style:
    attribute = attribute.lower()
    if not re.search(_NAMES, attribute):
        return NO_STYLE
    declared = _declarations(attribute)
    display = declared.get("display", "")
    if display == "none" or declared.get("content-visibility") == "hidden":
        return Style(is_displayed=False)
    is_block = bool(re.fullmatch(_BLOCK, display)) if display else None
    floats = declared.get("float", "none") != "none"
    if display != "contents" and (floats or declared.get("position") in ("absolute", "fixed")):
        is_block = True
    return Style(
        is_displayed=True if display else None,
        is_visible=_IS_VISIBLE.get(declared.get("visibility", "")),
        is_block=is_block,
        has_block_children=display.endswith(("flex", "grid")),
    )


def _declarations(attribute: str) -> dict[str, str]:
    usual: dict[str, str] = {}
    important: dict[str, str] = {}
    plain = re.sub(_OPAQUE, lambda part: " " if part[1] else "?", attribute)
    for declaration in plain.split(";"):
        name, _, value = declaration.partition(":")
        if known := _VALUES.get(name := name.strip()):
            value, is_important = re.subn(_IMPORTANT, "", " ".join(value.split()))
            if re.fullmatch(known, value):
                (important if is_important else usual)[name] = value
    return usual | important
