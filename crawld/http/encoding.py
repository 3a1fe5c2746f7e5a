"""Bytes to text and back, by the Encoding Standard that browsers follow.

Functions take any label of an encoding, and return the name of its Python codec.
"""

import re
import unicodedata
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

from frostwork import encoding as standard

codec_name = standard.codec_name

_XML_DECLARATION = re.compile(rb"<\?xml\s[^<>]{0,200}>")
# Blank lines, or a warning from PHP, often come before the declaration.
_DECLARATION_WITHIN = 4096
# The last two start an XML declaration in UTF-16.
_NOT_PLAIN_UTF8 = (BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, b"<\0", b"\0<")


def detect(body: bytes, label: str | None = None, url: str | None = None) -> str:
    """By a byte-order mark, else the label, else a <meta> tag, else a guess."""
    if body[-5:].lower() == b"<meta":  # frostwork 0.2.2 reads past the end of this, and panics
        body += b">"
    name = standard.detect_encoding(body, label, url=url)
    return codec_name(name) or name


def guess(body: bytes, url: str | None = None) -> str:
    """By the bytes alone. For a body that is not HTML, where a <meta> tag would only be quoted."""
    return standard.autodetect_encoding(body, url=url)


def declared_in_xml(body: bytes) -> str | None:
    found = _XML_DECLARATION.search(body, 0, _DECLARATION_WITHIN)
    if not found or b"<![CDATA[" in body[: found.start()]:
        return None
    name = standard.declared_encoding(found[0])
    return name and codec_name(name)


def by_mark(start: bytes) -> str | None:
    """The encoding that a byte-order mark names, for a file that is read a line at a time."""
    found = standard.bom_encoding(start)
    return found and codec_name(found[0])


def decode(body: bytes, label: str = "utf-8") -> str:
    """A byte-order mark overrides the label, and is left out. Bad bytes become U+FFFD."""
    name, start = standard.bom_encoding(body) or (label, 0)
    return standard.decode(body[start:], name)


def as_utf8(body: bytes, label: str = "utf-8") -> bytes:
    """For parsers that take UTF-8, even if broken. It saves decoding most bodies at all."""
    if label == "utf-8" and not body.startswith(_NOT_PLAIN_UTF8):
        return body
    return decode(body, label).encode()


def encode(text: str, encoding: str) -> bytes:
    """As a browser sends a form: a character that the encoding lacks becomes &#NNN;."""
    parts = encoded_parts(text, encoding)
    return b"".join(part if isinstance(part, bytes) else b"&#%d;" % part for part in parts)


def encoded_parts(text: str, encoding: str) -> Iterable[bytes | int]:
    """The bytes of a text, with the code point in place of each character that has none.

    Python's codecs will not do: its EUC-JP lacks ①, its GBK €, and its Shift_JIS and Big5
    choose other bytes for hundreds of characters.
    """
    name = codec_name(encoding)
    if name is None:  # a Python spider may name any codec
        return [text.encode(encoding, "xmlcharrefreplace")]
    if text.isascii() and name != "iso2022_jp":
        return [text.encode()]
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # lone surrogates
    if name.startswith("utf") or name == "replacement":
        return [text.encode()]
    if name == "iso2022_jp":
        return _iso_2022_jp(text)
    table = _table(name)
    if name == "gb18030":
        return [table.get(character) or _four_bytes(character) for character in text]
    return [table.get(character) or ord(character) for character in text]


# The first bytes of the two-byte codes that each encoder writes. Decoders accept more than these.
_FIRST_BYTES = {
    "big5hkscs": range(0xA1, 0xFF),
    "cp932": [*range(0x81, 0xA0), *range(0xE0, 0xED), *range(0xFA, 0xFD)],
    "cp949": range(0x81, 0xFF),
    "euc_jp": [0x8E, *range(0xA1, 0xFF)],
    "gb18030": range(0x81, 0xFF),
    "gbk": range(0x81, 0xFF),
}
# Private characters that GB18030-2022 replaced. They are still sent as the bytes that they had.
_GB_REPLACED = "".join(map(chr, range(0xE78D, 0xE797)))
_GB_REPLACED += "\ue81e\ue826\ue82b\ue82c\ue832\ue843\ue854\ue864"
_BIG5_TWICE = "═╞╡╪十卅"  # each has two codes in Big5, and the later one is sent


@cache
def _table(name: str) -> dict[str, bytes]:
    """Builds an encoder by inverting its decoder, with the exceptions that the standard lists."""
    codes = [bytes([byte]) for byte in range(0x100)]
    codes += map(bytes, product(_FIRST_BYTES.get(name, ()), range(0x40, 0xFF)))
    table: dict[str, bytes] = {}
    for code in codes:
        character = standard.decode(code, name)
        wins = character not in table or (name == "big5hkscs" and character in _BIG5_TWICE)
        if wins and len(character) == 1 and character != "\ufffd":
            table[character] = code
    if name in ("cp932", "euc_jp"):
        table |= {"¥": b"\\", "‾": b"~", "−": table["－"]}
    elif name in ("gbk", "gb18030"):
        table |= {character: character.encode("gb18030") for character in _GB_REPLACED}
        table |= {"€": b"\x80" if name == "gbk" else b"\xa2\xe3"}
    return table


def _four_bytes(character: str) -> bytes | int:
    if character == "\ue7c7":  # GB18030-2005 swapped it with ḿ, and Python has the older edition
        return b"\x81\x35\xf4\x37"
    code = character.encode("gb18030")
    return code if len(code) == 4 else ord(character)


_ASCII, _ROMAN, _KANJI = b"\x1b(B", b"\x1b(J", b"\x1b$B"


def _iso_2022_jp(text: str) -> Iterator[bytes | int]:
    """ISO-2022-JP has EUC-JP's characters, in seven bits, between escapes that switch the mode."""
    table, mode = _table("euc_jp"), _ASCII
    for character in text:
        if "｡" <= character <= "ﾟ":  # it has no half-width katakana
            wide = {"ﾞ": "゛", "ﾟ": "゜"}.get(character)
            character = wide or unicodedata.normalize("NFKC", character)
        if character in "\x0e\x0f\x1b":  # these would switch the mode themselves
            character = "\ufffd"
        code = table.get(character, b"")
        if len(code) == 2:
            wanted, code = _KANJI, bytes(byte & 0x7F for byte in code)
        elif character in "¥‾" or (mode == _ROMAN and character not in "\\~"):
            wanted = _ROMAN
        else:
            wanted = _ASCII
        if wanted != mode:
            yield (mode := wanted)
        yield code or ord(character)
    if mode != _ASCII:
        yield _ASCII
