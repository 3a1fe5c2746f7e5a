"""One secret, and the ways in which a text may spell it and its name."""

import hashlib
import html
import json
import re
from base64 import b64encode
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from urllib.parse import quote, quote_plus

MASK = "***"

# "=", "?" or "&", and quotes, in each of the ways that URLs, scripts and HTML escape them.
EQUALS = r"(?:=|%(?:25)?3d|\\+(?:u00|x)3d|&#0*61;|&#x0*3d;|&equals;)"
BEFORE_PARAMETER = r"(?:[?&;]|%(?:25)?(?:3f|26)|\\(?:u00|x)(?:3f|26))"
_QUOTE = r"""(?:\\*["']|%22|\\+(?:u00|x)2[27]|&quot;|&#0*3[49];|&#x0*2[27];)"""
_CLOSING_QUOTE = re.compile(_QUOTE, re.IGNORECASE)
_VALUE_GOES_ON = re.compile(r"[\w+-]|[.~/][\w]|%(?!(?:25)?2[236])")
_ESCAPE = re.compile(r"%[0-9A-F]{2}")
_LONGEST_PREFIX = 80  # characters before a value, besides those of its name


class Reach(IntEnum):
    """Where a value is masked. The likelier it is to occur by chance, the fewer the places."""

    NAMED = 1  # only after its name, as in password=test
    MESSAGES = 2  # also as a word of its own in logs and errors
    EVERYWHERE = 3  # also in URLs, and in scraped data unless it is a guess


@dataclass(frozen=True)
class Credential:
    """A secret value, and the name that it is sent under."""

    name: str
    value: str
    reach: Reach
    in_url: str = ""  # if it comes from one of the job's URLs: how that URL spells it
    host: str = ""  # of that URL
    is_guess: bool = False  # it only looks like a secret, so scraped values keep it

    @property
    def digest(self) -> str:
        """Tells the values of one name apart, and is too short to confirm a guess."""
        return hashlib.sha256(_bytes(self.value)).hexdigest()[:4]

    def spellings(self) -> list[str]:
        """The ways to write the value. Stored requests refer to them by index, so only append."""
        value, data = self.value, _bytes(self.value)
        escaped, in_json = quote(data, safe=""), for_json(value)
        return [
            self.in_url or escaped,
            value,
            escaped,
            quote_plus(data),
            quote(data),
            quote(self.in_url or escaped, safe=""),  # in a URL that is itself a parameter
            _ESCAPE.sub(lambda found: found[0].lower(), escaped),
            in_json,
            json.dumps(value)[1:-1],
            json.dumps(value)[1:-1].replace("/", r"\/"),
            html.escape(value),
            data.decode("latin-1"),  # bodies and headers pass through JSON as Latin-1
            _bytes(in_json).decode("latin-1"),
            json.dumps(data.decode("latin-1"))[1:-1],
            repr(data)[2:-1],
            b64encode(data).decode(),
            re.sub("[&<>]", _for_script, in_json),
            re.sub("[&<>=']", _for_script, in_json),
            html.escape(value).replace("&#x27;", "&#39;"),
        ]


def host_in(url: str) -> str:
    """A URL's host and port. The URL may hold ranges or placeholders, so it is not parsed."""
    return re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2].lower()


def is_parameter(found: re.Match[str], name: str) -> bool:
    """Whether the match stands in a URL as name=value, however the URL is escaped."""
    return _has_prefix(found, _prefixes(name)[0], name)


def follows_name(found: re.Match[str], name: str) -> bool:
    """Whether the match comes after its name, as in name=value, "name":"value" or a form."""
    _, bare, quoted = _prefixes(name)
    is_closed = _CLOSING_QUOTE.match(found.string, found.end())
    return _has_prefix(found, bare, name) or bool(is_closed and _has_prefix(found, quoted, name))


def stands_alone(found: re.Match[str]) -> bool:
    text, start, end = found.string, found.start(), found.end()
    return not any(
        c.isascii() and c.isalnum() for c in text[start - 1 : start] + text[end : end + 1]
    )


def for_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _has_prefix(found: re.Match[str], prefix: re.Pattern[str], name: str) -> bool:
    text, start = found.string, found.start()
    earliest = max(0, start - _LONGEST_PREFIX - 15 * len(name))  # %25E5%25AF%2586 is one character
    return not _VALUE_GOES_ON.match(text, found.end()) and bool(
        prefix.search(text, earliest, start)
    )


@lru_cache(1024)
def _prefixes(name: str) -> tuple[re.Pattern[str], ...]:
    """Regexes for the text before a value: in a URL, before a bare value, before a quoted one."""
    data = _bytes(name)
    names = {name, quote_plus(data), quote(quote(data)), json.dumps(name)[1:-1]}
    named = f"(?:{'|'.join(map(re.escape, {*names, data.decode('latin-1')}))})"
    start = rf"(?:\A|[\s>{{,(]|{BEFORE_PARAMETER}|{_QUOTE})"
    prefixes = (
        f"{BEFORE_PARAMETER}{named}{EQUALS}",
        rf'{start}{named}(?:{EQUALS}|": ?|"\r\n\r\n)',
        rf"{start}{named}{_QUOTE}?(?: ?(?::|%3a|{EQUALS}) ?| value=){_QUOTE}",
    )
    return tuple(re.compile(rf"{prefix}\Z", re.IGNORECASE) for prefix in prefixes)


def _for_script(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
