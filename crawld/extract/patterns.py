"""Regexes and replacements, in which a space stands for whatever looks like one."""

import re

from crawld.selector.text import as_read

_OTHER_SPACES = "\xa0\u2000-\u200a\u202f\u205f\u3000"
_OTHER_SPACE = f"[{_OTHER_SPACES}]"
# A pattern that names such a space, or that says "not a space", tells the kinds apart itself.
_TELLS_APART = rf"(?i){_OTHER_SPACE}|\\(?:xa0|u00a0|u20[025][0-9a-f]|u3000|N\{{)|\[\^[^]]* "


class Pattern:
    """The `re` of a rule."""

    def __init__(self, pattern: re.Pattern[str], *, many: bool) -> None:
        self._pattern = pattern
        self._many = many
        self._has_space = " " in pattern.pattern and not re.search(_TELLS_APART, pattern.pattern)

    def captures(self, text: str, *, is_raw: bool = False) -> list[str]:
        """Raw text, such as a text node, may only match once it is as a reader sees it."""
        captures = self._captures(text)
        if not captures and is_raw and (self._has_space or not text.isascii()):
            return self._captures(as_read(text))
        return captures

    def _captures(self, text: str) -> list[str]:
        # One character for another, so that a capture can be cut from the text as it was.
        plain = re.sub(_OTHER_SPACE, " ", text) if self._has_space and not text.isascii() else text
        captures = []
        for match in self._pattern.finditer(plain):
            start, end = match.span(1 if self._pattern.groups else 0)
            if start < end:
                captures.append(text[start:end])
                if not self._many:
                    break
        return captures


def replace_as_read(text: str, old: str, new: str) -> str:
    if " " not in old or text.isascii():
        return text.replace(old, new)
    pattern = f"[ {_OTHER_SPACES}]".join(map(re.escape, old.split(" ")))
    return re.sub(pattern, lambda _: new, text)
