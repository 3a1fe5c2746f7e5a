"""What a robots.txt file says to one crawler (RFC 9309)."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_from_bytes

MAX_SIZE = 500 * 1024  # what follows is not read
MAX_CRAWL_DELAY = 60.0

_BROWSER_LIKE = re.compile(r"compatible;\s*([A-Za-z][\w-]*)")
_PRODUCT = re.compile(r"[A-Za-z][\w-]*")
_ASCII = bytes(range(128))
# The standard lets a parser be lenient, so a missing colon and the usual misspellings pass.
_RECORD = re.compile(
    r"""\s*
    (?: (?P<agent>user[-_ ]?agent) | (?P<allow>allow) | (?P<delay>crawl[-_ ]?delay)
      | (?P<disallow>diss?all?ow|diasllow|disallaw) )
    (?:\s*:|\s|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_AGENT = re.compile(r"\*(?!\S)|\**([\w-]+)")
_SECONDS = re.compile(r"\d+\.?\d*|\.\d+")
_TO_RESPELL = re.compile(r"%[0-9A-Fa-f]{2}|[^!-~]|[*$]")
_STAY_ESCAPED = frozenset("%*$#/?")


def product_token(user_agent: str) -> str:
    """The crawler's name in a user agent, in lower case. One that gives none is "crawld"."""
    if named := _BROWSER_LIKE.search(user_agent):
        return named[1].lower()
    first = _PRODUCT.match(user_agent)
    return first[0].lower() if first and first[0] != "Mozilla" else "crawld"


def robots_text(body: bytes) -> str:
    if len(body) > MAX_SIZE:  # half a rule would mean something else than the whole
        body = body[: max(body.rfind(b"\n", 0, MAX_SIZE), body.rfind(b"\r", 0, MAX_SIZE), 0)]
    # Rules are compared as bytes, so those of a file in GBK match URLs in GBK.
    return quote_from_bytes(body.removeprefix(BOM_UTF8), safe=_ASCII)


class _Rule(NamedTuple):
    """An Allow or Disallow line. Of those that match a URL, the greatest decides."""

    length: int
    allows: bool
    pieces: list[str]  # the text between its wildcards
    is_anchored: bool  # it ended in $

    def matches(self, target: str) -> bool:
        if not target.startswith(self.pieces[0]):
            return False
        position = len(self.pieces[0])
        if len(self.pieces) == 1:
            return not self.is_anchored or position == len(target)
        # Not a regex, which would backtrack for hours over a rule with many wildcards.
        for piece in self.pieces[1:]:
            if (found := target.find(piece, position)) < 0:
                return False
            position = found + len(piece)
        return not self.is_anchored or target.endswith(self.pieces[-1])


class Rules:
    """The rules of the groups that name the crawler, or else of those for `*`."""

    def __init__(self, text: str, token: str, expires: float) -> None:
        self.expires = expires
        records = _records_for(text, token)
        delays = (_SECONDS.match(value) for field, value in records if field == "delay")
        asked = max((float(delay[0]) for delay in delays if delay), default=0.0)
        self.crawl_delay = min(asked, MAX_CRAWL_DELAY)
        rules = (_rule(value, field == "allow") for field, value in records if field != "delay")
        self._rules = sorted(filter(None, rules), reverse=True)
        self._forbidden = tuple(rule.pieces[0] for rule in self._rules if not rule.allows)

    def allows(self, url: str) -> bool:
        if not self._forbidden:
            return True
        target = _respelled("/" + url.partition("#")[0].split("/", 3)[3])
        plain = _with_plain_query(target) if "%" in target else target
        if not plain.startswith(self._forbidden) or target == "/robots.txt":
            return True
        for rule in self._rules:
            # As it was, too: a rule such as /*%2F may mean an escape in the query.
            if plain.startswith(rule.pieces[0]) and (
                rule.matches(plain) or (plain != target and rule.matches(target))
            ):
                return rule.allows
        return True


def _records(text: str) -> Iterator[tuple[str, str]]:
    for line in re.split(r"[\r\n]+", text):
        line = line.partition("#")[0]
        if (record := _RECORD.match(line)) and record.lastgroup:
            yield record.lastgroup, line[record.end() :].strip()


def _records_for(text: str, token: str) -> list[tuple[str, str]]:
    """Only Allow and Disallow end a group's list of agents, not Crawl-delay or any other line."""
    by_agent: dict[str, list[tuple[str, str]]] = {}
    agents: set[str] = set()
    has_rules = False
    for field, value in _records(text):
        if field != "agent":
            has_rules |= field != "delay"
            for agent in agents:
                by_agent[agent].append((field, value))
            continue
        if has_rules:
            agents, has_rules = set(), False
        named = _AGENT.match(value.lower())
        if named and (agent := named[1] or "*") in (token, "*"):
            agents.add(agent)
            by_agent.setdefault(agent, [])
    return by_agent.get(token, by_agent.get("*", []))


def _rule(pattern: str, allows: bool) -> _Rule | None:
    if not pattern.startswith(("/", "*")):
        return None
    pieces = [_respelled(piece) for piece in pattern.removesuffix("$").split("*")]
    pieces = re.split(r"\*+", spelled := _with_plain_query("*".join(pieces)))
    is_anchored = pattern.endswith("$")
    return _Rule(len(spelled) + is_anchored, allows, pieces, is_anchored)


def _respelled(text: str) -> str:
    """Part of a URL, spelled so that the different ways to escape it compare equal."""
    return _TO_RESPELL.sub(_respell, text)


def _respell(match: re.Match[str]) -> str:
    if len(text := match[0]) == 1:
        return quote(text, safe="")
    char = chr(int(text[1:], 16))
    return char if "!" <= char <= "~" and char not in _STAY_ESCAPED else text.upper()


def _with_plain_query(target: str) -> str:
    """In a query, / and ? separate nothing, so they are the same as their escapes."""
    path, mark, query = target.partition("?")
    return path + mark + query.replace("%2F", "/").replace("%3F", "?")
