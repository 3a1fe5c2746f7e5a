"""Finds the values of a job's secrets in text, and takes them out."""

import hashlib
import html
import json
import logging
import re
import traceback
from base64 import b64encode
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from typing import Any
from urllib.parse import quote, quote_plus
from weakref import WeakValueDictionary

import orjson

MASK = "***"
SEALED = "secrets"  # the key under which `seal` says what it has taken out

# A message may quote only the beginning of a long token. This much of it gives it away.
_BEGINNING = 24
_TOKEN = re.compile(r"[A-Za-z0-9_.~+=%-]*")
_VALUE_GOES_ON = re.compile(r"[\w+-]|[.~/][\w]|%(?!26|23)")
_ESCAPE = re.compile(r"%[0-9A-F]{2}")


class Reach(IntEnum):
    """Where a value is masked. The likelier it is to occur by chance, the fewer the places."""

    NAMED = 1  # only after its name, as in password=test
    MESSAGES = 2  # also as a word of its own in logs and errors
    EVERYWHERE = 3  # also in URLs and scraped data


@dataclass(frozen=True)
class Credential:
    """A secret value, and the name that it is sent under."""

    name: str
    value: str
    reach: Reach
    in_url: str = ""  # how a URL of the job spells it, if that is where it stands
    host: str = ""  # of that URL

    @property
    def digest(self) -> str:
        """Tells the values of one name apart, and is too short to confirm a guess."""
        return hashlib.sha256(_bytes(self.value)).hexdigest()[:4]

    def spellings(self) -> list[str]:
        """Queues refer to these by position, so new ones go at the end."""
        value, data = self.value, _bytes(self.value)
        escaped, in_json = quote(data, safe=""), _for_json(value)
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
        ]


class Secrets:
    """The secrets of one job. It is false if there are none, and then changes nothing."""

    def __init__(self, credentials: Iterable[Credential] = (), hosts: Iterable[str] = ()) -> None:
        self._of_job = list(credentials)
        self._hosts = set(hosts)  # those that the job file names
        self.set_listed([])

    def __bool__(self) -> bool:
        return bool(self._masks)

    def set_listed(self, credentials: Iterable[Credential]) -> None:
        """Adds those in a list of start URLs, in place of what the list held in the last run."""
        masks: dict[Credential, str] = {}
        spelled: dict[str, list[tuple[Credential, int]]] = {}
        values_of: dict[str, dict[str, int]] = {}
        for one in dict.fromkeys([*self._of_job, *credentials]):
            # Numbered, so that two URLs which differ only in their keys stay two URLs.
            numbers = values_of.setdefault(one.name, {}) if one.in_url else {}
            number = numbers.setdefault(one.value, len(numbers) + 1)
            masks[one] = MASK if number == 1 else f"{MASK}{number}"
            for place, spelling in enumerate(one.spellings()):
                spelled.setdefault(spelling, []).append((one, place))
        beginnings = {
            one.value[:_BEGINNING]
            for one in masks
            if one.reach == Reach.EVERYWHERE and len(one.value) > _BEGINNING
        }
        self._masks, self._spelled = masks, spelled
        self._pattern = _any_of(spelled)
        self._in_json = _any_of({*spelled, *(_for_json(one) for one in spelled)})
        self._cut_short = re.compile(f"(?:{_any_of(beginnings).pattern}){_TOKEN.pattern}")
        if masks:
            _loaded[id(self)] = self

    def named(self, names: Container[str]) -> "Secrets":
        return Secrets(one for one in self._of_job if one.name in names and not one.in_url)

    def mask_message(self, text: str) -> str:
        """For logs and errors, where masking too much costs little."""
        if not self._masks:
            return text
        return self._cut_short.sub(MASK, self._replace(text, Reach.MESSAGES, self._mask_of))

    def mask_data(self, value: Any) -> Any:
        """For URLs and scraped values: text, or JSON data that holds some."""
        return map_text(value, lambda text: self._replace(text, Reach.EVERYWHERE, self._mask_of))

    def mask_json(self, lines: bytes, *, is_message: bool = False) -> bytes:
        """For JSON Lines, which stay valid whatever characters a secret has."""
        if not (self._masks and self._in_json.search(lines.decode(errors="replace"))):
            return lines
        mask = self.mask_message if is_message else self.mask_data

        def masked(line: bytes) -> bytes:
            try:
                return orjson.dumps(map_text(orjson.loads(line), mask))
            except ValueError:
                return self.mask_bytes(line)

        return b"\n".join(map(masked, lines.split(b"\n")))

    def mask_bytes(self, data: bytes) -> bytes:
        """Keeps the length, on which a file's format may depend."""

        def stars(one: Credential, place: int) -> str:
            return "*" * len(one.spellings()[place])

        return self._replace(data.decode("latin-1"), Reach.EVERYWHERE, stars).encode("latin-1")

    def mask_record(self, record: logging.LogRecord) -> bool:
        """A logging filter, so that every handler gets the masked message and traceback."""
        if not self._masks:
            return True
        try:
            message = record.getMessage()
        except Exception:  # its arguments do not fit, and logging would print them all
            message = f"{record.msg} {record.args!r}"
        record.msg, record.args = self.mask_message(message), None
        if record.exc_info and record.exc_info[1]:
            trace = "".join(traceback.format_exception(record.exc_info[1])).rstrip()
            if (masked := self.mask_message(trace)) != trace:
                record.exc_info, record.exc_text = None, masked
        return True

    def unmask(self, text: str) -> str:
        """A masked URL as the job wrote it."""
        for one, mask in self._masks.items():
            if one.in_url:
                pattern = rf"(?<=[?&]{re.escape(one.name)}=){re.escape(mask)}(?!\d)"
                text = one.in_url.join(re.split(pattern, text))
        return text

    def seal(self, request: dict[str, Any]) -> dict[str, Any]:
        """A request for the queue, with references in place of secrets. `unseal` undoes it."""
        free = _unused_marks(request)
        references: dict[str, tuple[str, str, int]] = {}

        def refer(one: Credential, place: int) -> str:
            references[mark := next(free)] = (one.name, one.digest, place)
            return mark

        def sealed(value: Any, reach: Reach) -> Any:
            return map_text(value, lambda text: self._replace(text, reach, refer), keys=False)

        result = {
            key: sealed(value, Reach.MESSAGES if key == "headers" else Reach.EVERYWHERE)
            if key in ("url", "body", "headers", "cookies", "meta", "cb_kwargs")
            else value
            for key, value in request.items()
        }
        return result | {SEALED: references} if references else request

    def unseal(self, request: dict[str, Any]) -> dict[str, Any]:
        """A secret that has changed since gets its new value. One that is gone stays masked."""
        host = host_in(request["url"])
        texts = {mark: self._look_up(host, *about) for mark, about in request.pop(SEALED).items()}
        marks = _any_of(texts)
        restored: dict[str, Any] = map_text(
            request, lambda text: marks.sub(lambda found: texts[found[0]], text), keys=False
        )
        return restored

    def _look_up(self, host: str, name: str, digest: str, place: int) -> str:
        named = [one for one in self._masks if one.name == name]
        same = [one for one in named if one.digest == digest]
        # Another site's key is no successor, though it has the same name.
        new = [one for one in named if (host == one.host if one.in_url else host in self._hosts)]
        if same or len({one.value for one in new}) == 1:
            return (same or new)[0].spellings()[place]
        return MASK

    def _mask_of(self, one: Credential, place: int) -> str:
        return self._masks.get(one, MASK)

    def _replace(self, text: str, least: Reach, by: Callable[[Credential, int], str]) -> str:
        def replacement(found: re.Match[str]) -> str:
            candidates = self._spelled.get(found[0], [])  # the log's thread may race `set_listed`
            for one, place in candidates:
                if _follows_name(found, one.name):
                    return by(one, place)
            for one, place in candidates:
                if one.reach == Reach.EVERYWHERE or (one.reach >= least and _stands_alone(found)):
                    return by(one, place)
            return found[0]

        return self._pattern.sub(replacement, text)


_loaded: WeakValueDictionary[int, Secrets] = WeakValueDictionary()


def mask_known(value: Any) -> Any:
    """Masks the secrets of every loaded job, in text or JSON data that may be about any of them."""
    if isinstance(value, dict):  # a job may be named after its account, and is found by its name
        return {key: one if key == "name" else mask_known(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(mask_known, value))
    if isinstance(value, str):
        for reference in _loaded.valuerefs():  # a copy, since another thread may be loading a job
            if secrets := reference():
                value = secrets.mask_message(value)
    return value


def map_text(value: Any, change: Callable[[str], str], *, keys: bool = True) -> Any:
    """JSON data with each text in it changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [map_text(member, change, keys=keys) for member in value]
    if not isinstance(value, dict):
        return value
    return {
        map_text(key, change) if keys else key: map_text(member, change, keys=keys)
        for key, member in value.items()
    }


def host_in(url: str) -> str:
    """With its port. The URL may hold ranges or placeholders, so it is not parsed."""
    return re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2].lower()


def _unused_marks(request: dict[str, Any]) -> Iterator[str]:
    """None that the request holds already, or a page could have a secret put into its link."""
    written = json.dumps(request, default=str)
    yield from (mark for n in count(1) if (mark := f"<secret {n}>") not in written)


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """The longest comes first, so that a secret which begins with another is masked whole."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or r"\A(?!)")


def _follows_name(found: re.Match[str], name: str) -> bool:
    """As in name=value, the same percent-encoded, or "name":"value"."""
    text, start = found.string, found.start()
    if _VALUE_GOES_ON.match(text, found.end()):
        return False
    if text.endswith((f'"{name}":"', f'"{name}": "'), 0, start):
        return text.startswith('"', found.end())
    for lead in (f"{name}=", f"{quote_plus(name)}=", f"{name}%3D"):
        if text.endswith(lead, 0, start):
            before = start - len(lead)
            return before == 0 or text.endswith(("?", "&", ";", " ", "%3F", "%26"), 0, before)
    return False


def _stands_alone(found: re.Match[str]) -> bool:
    text, start, end = found.string, found.start(), found.end()
    return not any(
        c.isascii() and c.isalnum() for c in text[start - 1 : start] + text[end : end + 1]
    )


def _for_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
