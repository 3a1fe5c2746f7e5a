"""The secrets of a job, and what is done with them for each place that text goes to."""

import json
import logging
import re
import traceback
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import count
from typing import Any, TypeAlias
from urllib.parse import quote
from weakref import WeakValueDictionary

import orjson

from crawld.masking import listed
from crawld.masking.credential import (
    MASK,
    Credential,
    Reach,
    follows_name,
    for_json,
    host_in,
    is_parameter,
    stands_alone,
)

SEALED = "secrets"  # the key under which `seal` says what it has taken out

# A message may quote only the beginning of a long token. This much of it gives it away.
_TELLING_LENGTH = 24
_TOKEN = re.compile(r"[A-Za-z0-9_.~+=%-]*")
# Parameters with which sites sign their own links, as to images. Masking would break those links.
_SIGNATURE = re.compile(r"sig|hmac|credential", re.IGNORECASE)

# Whether a value is to be replaced where it was found.
_Rule: TypeAlias = Callable[[re.Match[str], Credential], bool]


class Secrets:
    """The secrets of one job. It is false if there are none, and then changes nothing."""

    def __init__(self, credentials: Iterable[Credential] = (), hosts: Iterable[str] = ()) -> None:
        self._of_job = list(credentials)
        self._hosts = set(hosts)  # those that the job file names
        self.listed = listed.ListedKeys()
        self.set_listed([])

    def __bool__(self) -> bool:
        return bool(self._masks or self.listed.names)

    def set_listed(self, credentials: Iterable[Credential]) -> None:
        """Sets the secrets found in a list of start URLs, replacing those of the last run."""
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
            one.value[:_TELLING_LENGTH]
            for one in masks
            if one.reach == Reach.EVERYWHERE and len(one.value) > _TELLING_LENGTH
        }
        self._masks, self._spelled = masks, spelled
        self._pattern = _any_of(spelled)
        self._in_json = _any_of({*spelled, *(for_json(one) for one in spelled)})
        self._cut_short = re.compile(f"(?:{_any_of(beginnings).pattern}){_TOKEN.pattern}")
        if masks:
            _loaded[id(self)] = self

    def add_key_name(self, name: str, written: str) -> None:
        """From now on a parameter of this name is masked, unless this value of it is known."""
        if not any(one.in_url for one, _ in self._spelled.get(written, [])):
            self.listed.add_name(name)
            _loaded[id(self)] = self

    def keys_of(self, url: str) -> list[str]:
        """The keys in a URL that are known only by their parameter's name."""
        return [key for key in self.listed.keys_in(url) if key not in self._spelled]

    def named(self, names: Container[str]) -> "Secrets":
        return Secrets(one for one in self._of_job if one.name in names and not one.in_url)

    def mask_message(self, text: str) -> str:
        """For logs and errors, where masking too much costs little."""
        if not self:
            return text
        return self._cut_short.sub(MASK, self._mask(text, _in_message))

    def mask_data(self, value: Any) -> Any:
        """For crawld's own records, such as stats and pages' URLs: text, or JSON data."""
        return map_text(value, lambda text: self._mask(text, _in_data))

    def mask_scraped(self, value: Any, url: str = "") -> Any:
        """For data scraped from `url`. A guessed secret is masked only as a URL's parameter."""
        own = self.keys_of(url)

        def masked(text: str) -> str:
            text = self._mask(text, _in_scraped, own)
            for key in filter(listed.is_unmistakable, own):
                text = text.replace(key, MASK)
            return text

        return map_text(value, masked)

    def mask_item(self, item: Any) -> Any:
        url = item.get("_url") if isinstance(item, dict) else None
        return self.mask_scraped(item, url if isinstance(url, str) else "")

    def mask_json(self, lines: bytes, *, is_message: bool = False) -> bytes:
        """For JSON Lines of items or messages, which stay valid whatever a secret holds."""
        if not self:
            return lines
        text = lines.decode(errors="replace")
        if not (self._in_json.search(text) or self.listed.keys_in(text)):
            return lines

        def masked(line: bytes) -> bytes:
            try:
                data = orjson.loads(line)
                new = map_text(data, self.mask_message) if is_message else self.mask_item(data)
                return line if new == data else orjson.dumps(new)
            except ValueError:
                return self.mask_bytes(line)

        return b"\n".join(map(masked, lines.split(b"\n")))

    def mask_bytes(self, data: bytes) -> bytes:
        """Keeps the length, on which a file's format may depend."""
        return self._starred(data, _in_data, None)

    def mask_page(self, body: bytes, url: str) -> bytes:
        """As `mask_scraped`, and keeps the length."""
        own = self.keys_of(url)
        body = self._starred(body, _in_scraped, own)
        for key in filter(listed.is_unmistakable, own):
            body = body.replace(key.encode(), b"*" * len(key.encode()))
        return body

    def withhold(self, text: str, names: Container[str], is_owner: Callable[[str], bool]) -> str:
        """Masks the secrets with these names, and the keys in the URLs of other hosts.

        `is_owner` says whether a host is the one to which the text is going.
        """

        def is_foreign(found: re.Match[str], one: Credential) -> bool:
            alike = (other for other, _ in self._spelled.get(found[0], []))
            if any(other.in_url and is_owner(other.host) for other in alike):
                return False
            is_there = follows_name(found, one.name) or _in_scraped(found, one)
            return is_there and bool(one.in_url or one.name in names)

        def listed_key(found: re.Match[str]) -> str | None:
            host = self.listed.host_of(listed.key_of(found))
            return None if host is None or is_owner(host) else MASK

        return self._replace(self.listed.replace(text, listed_key), is_foreign, lambda *_: MASK)

    def mask_record(self, record: logging.LogRecord) -> bool:
        """A logging filter, so that every handler gets the masked message and traceback."""
        if not self:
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
                pattern = rf"(?<=[?&]{re.escape(one.name)}=){re.escape(mask)}(?![\d-])"
                text = one.in_url.join(re.split(pattern, text))
        return self.listed.unmask(text)

    def seal(self, request: dict[str, Any]) -> dict[str, Any]:
        """A request for the queue, with references in place of secrets. `unseal` undoes it."""
        free = _unused_marks(request)
        references: dict[str, tuple[str, str, int]] = {}

        def refer(one: Credential, place: int) -> str:
            references[mark := next(free)] = (one.name, one.digest, place)
            return mark

        def refer_to_listed(found: re.Match[str]) -> str | None:
            if self.listed.host_of(key := listed.key_of(found)) is None:
                return None  # not from the list, so it could not be restored from there
            place = -1 if found["nested"] is None else -2
            references[mark := next(free)] = (found["name"], listed.digest_of(key), place)
            return mark

        def sealed(value: Any, rule: _Rule) -> Any:
            def change(text: str) -> str:
                return self._replace(self.listed.replace(text, refer_to_listed), rule, refer)

            return map_text(value, change, keys=False)

        result = {
            key: sealed(value, _in_message if key == "headers" else _in_data)
            if key in ("url", "body", "headers", "cookies", "meta", "cb_kwargs")
            else value
            for key, value in request.items()
        }
        return result | {SEALED: references} if references else request

    def unseal(self, request: dict[str, Any]) -> dict[str, Any]:
        """Undoes `seal`. A secret that has changed gets its new value; a removed one is ***."""
        host = host_in(request["url"])
        texts = {mark: self._look_up(host, *about) for mark, about in request.pop(SEALED).items()}
        marks = _any_of(texts)
        restored: dict[str, Any] = map_text(
            request, lambda text: marks.sub(lambda found: texts[found[0]], text), keys=False
        )
        return restored

    def _look_up(self, host: str, name: str, digest: str, place: int) -> str:
        if place < 0:  # a listed key: -1 in its own URL, and -2 in a URL inside another
            self.listed.add_name(name)
            _loaded[id(self)] = self
            if (key := self.listed.recall(digest)) is None:
                return f"crawld-key-{digest}{'-nested' * (place == -2)}"
            return key if place == -1 else quote(key, safe="")
        named = [one for one in self._masks if one.name == name]
        same = [one for one in named if one.digest == digest]
        same.sort(key=lambda one: one.host != host)  # among many keys, two may share a digest
        # If the value has changed, its replacement must have the same name and the same site.
        new = [one for one in named if (host == one.host if one.in_url else host in self._hosts)]
        if same or len({one.value for one in new}) == 1:
            return (same or new)[0].spellings()[place]
        return MASK

    def _is_listed(self, found: re.Match[str], own: Container[str] | None) -> bool:
        """`own` is given for scraped text, and holds the keys in the URL of its page."""
        if (key := listed.key_of(found)) in self._spelled:
            return False  # it has a mask of its own
        if own is None or key in own or not _SIGNATURE.search(found["name"]):
            return True
        return self.listed.host_of(key) is not None

    def _mask(self, text: str, rule: _Rule, own: Container[str] | None = None) -> str:
        def by_name(found: re.Match[str]) -> str | None:
            return listed.mask_of(listed.key_of(found)) if self._is_listed(found, own) else None

        text = self.listed.replace(text, by_name)
        return self._replace(text, rule, lambda one, _: self._masks.get(one, MASK))

    def _starred(self, data: bytes, rule: _Rule, own: Container[str] | None) -> bytes:
        def by_name(found: re.Match[str]) -> str | None:
            return "*" * len(found["value"]) if self._is_listed(found, own) else None

        text = self.listed.replace(data.decode("latin-1"), by_name)
        text = self._replace(text, rule, lambda one, place: "*" * len(one.spellings()[place]))
        return text.encode("latin-1")

    def _replace(self, text: str, rule: _Rule, by: Callable[[Credential, int], str]) -> str:
        def replacement(found: re.Match[str]) -> str:
            candidates = self._spelled.get(found[0], [])  # the log's thread may race `set_listed`
            fitting = [(one, place) for one, place in candidates if rule(found, one)]
            named = (pair for pair in fitting if follows_name(found, pair[0].name))
            return by(*next(named, fitting[0])) if fitting else found[0]

        return self._pattern.sub(replacement, text)


def _in_data(found: re.Match[str], one: Credential) -> bool:
    return one.reach == Reach.EVERYWHERE or follows_name(found, one.name)


def _in_message(found: re.Match[str], one: Credential) -> bool:
    return _in_data(found, one) or (one.reach == Reach.MESSAGES and stands_alone(found))


def _in_scraped(found: re.Match[str], one: Credential) -> bool:
    return is_parameter(found, one.name) if one.is_guess else _in_data(found, one)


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


def _unused_marks(request: dict[str, Any]) -> Iterator[str]:
    """Placeholders that are not in the request. Else a page could plant one, and get a secret."""
    written = json.dumps(request, default=str)
    yield from (mark for n in count(1) if (mark := f"<secret {n}>") not in written)


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """The longest comes first, so that a secret which begins with another is masked whole."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or r"\A(?!)")
