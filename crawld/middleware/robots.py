"""robots.txt: how it is read (RFC 9309), fetched and obeyed."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, quote_from_bytes

from cachetools import LRUCache

from crawld.engine.component import Crawler
from crawld.exceptions import DownloadError, IgnoreRequest, NotConfigured
from crawld.http.request import Request
from crawld.http.urls import host_of, origin_of
from crawld.middleware.base import Middleware, NowOrLater, is_source
from crawld.middleware.retry import wait_before_try
from crawld.util.clock import wall_time
from crawld.util.waiting import Once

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
_TO_NORMALIZE = re.compile(r"%[0-9A-Fa-f]{2}|[^!-~]|[*$]")
_STAY_ESCAPED = frozenset("%*$#/?")

LIFETIME = 24 * 3600.0
GIVE_UP_TIME = 600.0  # after which a file that could not be read is tried once more
LONGEST_FETCH = 30.0
MAX_DOWNLOAD = 8_000_000
CACHED_ORIGINS = 4096
MAX_STORED_SIZE = 16_384  # a longer file is fetched again once the cache has forgotten it


def product_token(user_agent: str) -> str:
    """The crawler's name in a user agent, in lower case. One that gives none is "crawld"."""
    if named := _BROWSER_LIKE.search(user_agent):
        return named[1].lower()
    first = _PRODUCT.match(user_agent)
    return first[0].lower() if first and first[0] != "Mozilla" else "crawld"


def robots_text(body: bytes) -> str:
    if len(body) > MAX_SIZE:  # cut at a line's end, since half a rule would match other URLs
        body = body[: max(body.rfind(b"\n", 0, MAX_SIZE), body.rfind(b"\r", 0, MAX_SIZE), 0)]
    # Rules are compared as bytes, so those of a file in GBK match URLs in GBK.
    return quote_from_bytes(body.removeprefix(BOM_UTF8), safe=_ASCII)


class _Rule(NamedTuple):
    """An Allow or Disallow line. Rules sort by precedence: the longer wins, then Allow."""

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
        target = _normalized("/" + url.partition("#")[0].split("/", 3)[3])
        plain = _with_plain_query(target) if "%" in target else target
        if not plain.startswith(self._forbidden) or target == "/robots.txt":
            return True
        for rule in self._rules:
            # Try the escaped form too: a rule such as /*%2F may be aimed at an escape in the query.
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
    pieces = [_normalized(piece) for piece in pattern.removesuffix("$").split("*")]
    pieces = re.split(r"\*+", spelled := _with_plain_query("*".join(pieces)))
    is_anchored = pattern.endswith("$")
    return _Rule(len(spelled) + is_anchored, allows, pieces, is_anchored)


def _normalized(text: str) -> str:
    """Part of a URL, spelled so that the different ways to escape it compare equal."""
    return _TO_NORMALIZE.sub(_normalize_escape, text)


def _normalize_escape(match: re.Match[str]) -> str:
    if len(text := match[0]) == 1:
        return quote(text, safe="")
    char = chr(int(text[1:], 16))
    return char if "!" <= char <= "~" and char not in _STAY_ESCAPED else text.upper()


def _with_plain_query(target: str) -> str:
    """In a query, / and ? separate nothing, so they are the same as their escapes."""
    path, mark, query = target.partition("?")
    return path + mark + query.replace("%2F", "/").replace("%3F", "?")


@dataclass(frozen=True, slots=True)
class _Outage:
    """Why an origin's robots.txt cannot be read, and when to try again."""

    cause: str
    code: str
    tries: int
    until: float
    is_final: bool


class Robots(Middleware):
    """Obeys robots.txt. While a site's file cannot be read, none of its pages is fetched."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not crawler.settings.http.robots:
            raise NotConfigured
        self._token = product_token(crawler.settings.http.user_agent)
        self._rules: LRUCache[str, Rules] = LRUCache(CACHED_ORIGINS)
        self._outages: LRUCache[str, _Outage] = LRUCache(50_000)
        self._once = Once()

    def process_request(self, request: Request) -> NowOrLater[Request | None]:
        if request.meta.get("dont_obey_robotstxt"):
            return None
        origin = origin_of(request.url)
        if rules := self._fresh_rules(origin):
            self._obey(rules, request, origin)
            return None
        return self._load_and_obey(request, origin)

    def _fresh_rules(self, origin: str) -> Rules | None:
        try:
            rules = self._rules[origin]  # LRUCache.get takes twice as long
        except KeyError:
            return None
        return rules if rules.expires > self.now() else None

    def _obey(self, rules: Rules, request: Request, origin: str) -> None:
        if rules.crawl_delay:
            self._set_delay(origin, rules.crawl_delay)
        if not rules.allows(request.url):
            self.crawler.stats.inc_value("robotstxt/forbidden")
            if is_source(request) and request.revisit is None:
                self.crawler.log.warning("robots.txt forbids the start URL %s", request.url)
            raise IgnoreRequest("forbidden by robots.txt")

    def _set_delay(self, origin: str, seconds: float) -> None:
        # The source names the origin, so that another port's Crawl-delay does not replace this one.
        source = f"{origin}/robots.txt (Crawl-delay)"
        host = self.crawler.internals.host(host_of(origin))
        host.set_floor(self.crawler.settings.name, source, seconds)

    async def _load_and_obey(self, request: Request, origin: str) -> Request | None:
        while not (rules := self._fresh_rules(origin)):
            outage = self._outages.get(origin)
            if outage and (wait := outage.until - self.now()) > 0:
                if outage.is_final:
                    raise DownloadError(outage.cause, outage.code)
                # Requeue the page: waiting here would use up one of the job's `concurrency` slots.
                self.rest_host(host_of(origin), wait, "robots.txt cannot be read")
                later = request.replace()
                later.not_before = outage.until
                return later
            await self._once.do(origin, lambda: self._load(origin, request))
        self._obey(rules, request, origin)
        return None

    async def _load(self, origin: str, page: Request) -> None:
        shelf, run = self.crawler.shelf("robots"), self.crawler.run.number
        stored = await shelf.get(origin)
        if stored and stored["run"] == run:
            age = wall_time(self.crawler.reactor) - stored["fetched"]
            if 0 <= age < LIFETIME:
                return self._use(origin, stored["text"], LIFETIME - age)
        try:
            text = await self._fetch(origin, page)
        except DownloadError as error:
            return self._note_outage(origin, error)
        if len(text) <= MAX_STORED_SIZE:
            fetched = wall_time(self.crawler.reactor)
            shelf.put(origin, {"run": run, "fetched": fetched, "text": text})
        return self._use(origin, text, LIFETIME)

    def _use(self, origin: str, text: str, lifetime: float) -> None:
        self._rules[origin] = rules = Rules(text, self._token, self.now() + lifetime)
        self._outages.pop(origin, None)
        self._set_delay(origin, rules.crawl_delay)

    async def _fetch(self, origin: str, page: Request) -> str:
        """The file's text; empty if the site has none. Raises DownloadError if it cannot say."""
        meta = {
            "any_host": True,
            "dont_obey_robotstxt": True,
            "dont_retry": True,
            "dont_login": True,
            "dont_check_blocked": True,
            "handle_httpstatus_list": [],
            "ignore_error_body": True,
            "download_timeout": min(self.crawler.settings.http.timeout, LONGEST_FETCH),
            "download_maxsize": MAX_DOWNLOAD,
        }
        if "proxy" in page.meta:
            meta["proxy"] = page.meta["proxy"]
        self.count_for_run("robotstxt/request_count")
        try:
            response = await self.crawler.engine.download(
                Request(f"{origin}/robots.txt", meta=meta)
            )
        except IgnoreRequest:
            return ""
        except DownloadError as error:
            if error.code in ("redirect", "redirects"):
                return ""
            self.count_for_run(f"robotstxt/exception_count/{error.code}")
            raise
        status = response.status
        self.count_for_run("robotstxt/response_count")
        self.count_for_run(f"robotstxt/response_status_count/{status}")
        if status >= 500 or status == 429:
            raise DownloadError(f"HTTP {status}", "robots", retryable=True)
        return robots_text(response.body) if status < 300 else ""

    def _note_outage(self, origin: str, error: DownloadError) -> None:
        if stale := self._rules.get(origin):
            stale.expires = self.now() + LIFETIME
            return
        earlier = self._outages.get(origin)
        tries = earlier.tries + 1 if earlier else 1
        is_final = not error.retryable or tries > self.crawler.settings.http.retries
        wait = GIVE_UP_TIME if is_final else wait_before_try(tries)
        cause = f"{error}, while fetching {origin}/robots.txt"
        self._outages[origin] = _Outage(cause, error.code, tries, self.now() + wait, is_final)
        if is_final:
            self.crawler.log.warning("Giving up on %s for now: %s", origin, cause)
