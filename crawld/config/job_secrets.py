"""Decides which of a job's values are secret, and how widely each can be masked."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from crawld.config.fetching import Auth
from crawld.config.secret import (
    USERINFO,
    Placeholder,
    Secret,
    is_certain,
    is_credential,
    is_harmless_header,
    is_unambiguous,
    is_written_secret,
    mask_urls,
    may_be_key,
    query_credentials,
)
from crawld.config.table import Table
from crawld.masking import Credential, Reach, Secrets, host_in

MAX_LISTED_VALUES = 20  # for one parameter of one site; further values are masked by its name

_URL_KEYS = ("url", "sitemaps", "template", "value", "replace")
_PLAIN_TABLES = ("headers", "post_form", "post_json", "options", "settings", "args")
_ACCOUNT = re.compile(r"user|mail|name|login|account|phone|mobile|remember|用户|账号|帐号", re.I)
_SCHEME = re.compile(r"(?:bearer|basic|token|key|apikey|jwt) +(\S+)", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+]*://[^/?#]*([^?#]*)", re.IGNORECASE)
# A password that a person might choose. Pages may hold such text by chance.
_GUESSABLE = re.compile(r".{0,7}|[A-Za-z][a-z]{0,10}[-_ @]?\d{0,4}!?|[\d.:-]{1,11}", re.DOTALL)
_WORD = re.compile(r".{0,5}|[A-Za-z][a-z]{0,9}", re.DOTALL)
# A key that a program has generated: a long run of letters and digits, or a UUID.
_RANDOM = re.compile(
    r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{12}|[A-Za-z0-9]{24}|[0-9a-fA-F]{8}(-\w{4}){3}"
)
_LEFT_ALONE_IN_A_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"


def secrets_of(job: Table, overrides: dict[str, Any], filled_urls: list[str]) -> Secrets:
    """`filled_urls` are those of its sources that hold arguments, with their values."""
    found = [*members(job), *members(overrides, "args"), *members(filled_urls, "url")]
    texts = [value for name, table, value in found if not table and name in _URL_KEYS]
    urls = [text for text in texts if isinstance(text, str)]
    credentials = list(_in_urls(urls))
    public = mask_urls("\n".join(urls))
    # Unless one login field is plainly the password, any of them may be.
    seeks_password = not any(
        table == "fields" and isinstance(value, Secret) and _is_password(name, value)
        for name, table, value in found
    )
    for name, table, value in found:
        # A shop's id in a header is no secret if the job's URLs show it too.
        is_plain = isinstance(value, Secret) and value.shown == value.reveal()
        if not (is_plain and value.shown in public and not is_credential(name, value.shown)):
            credentials += _in_value(name, table, value, seeks_password=seeks_password)
    return Secrets((one for one in credentials if one.value), map(host_in, urls))


def secrets_in_urls(document: dict[str, Any]) -> Secrets:
    """The keys in a job file's URLs, for a command that cannot read the job's other secrets."""
    found = members([document.get(key) for key in ("start", "sitemaps", "pages")], "url")
    return Secrets(_in_urls(value for name, _, value in found if name in _URL_KEYS))


def listed_credentials(urls: Iterable[str]) -> list[Credential]:
    """The keys in a list of start URLs. A `key=` that differs on each line is a page's id."""
    values: dict[tuple[str, str], dict[str, None]] = {}
    for url in urls:
        for name, written in query_credentials(url):
            values.setdefault((host_in(url), name), {})[written] = None
    credentials: list[Credential] = []
    for (host, name), found in values.items():
        if len(found) <= (MAX_LISTED_VALUES if is_unambiguous(unquote(name)) else 1):
            # The queue refers to a key by its digest, so only one key can have each digest.
            keys = (_in_query(host, name, written) for written in found)
            credentials += {one.digest: one for one in keys}.values()
    return credentials


def note_keys(secrets: Secrets, url: str, *, is_listed: bool) -> None:
    """Learns the keys in a start URL. `is_listed`: they can be read from its list again."""
    if "?" not in url:
        return
    for name, written in query_credentials(url):
        if is_unambiguous(unquote(name)):
            secrets.add_key_name(name, written)
    for key in secrets.keys_of(url) if is_listed else ():
        secrets.listed.hold(key, url)


def members(value: Any, name: str = "", table: str = "") -> Iterator[tuple[str, str, Any]]:
    """Each value in a model, with its name, and the key of the free-form table that it is in."""
    if isinstance(value, Table):
        if isinstance(value, Auth):
            yield name, "", value
        for key in type(value).model_fields:
            yield from members(getattr(value, key), key)
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from members(member, key, table or name)
    elif isinstance(value, list):
        for member in value:
            yield from members(member, name, table or (name if name == "post_json" else ""))
    elif isinstance(value, str | Secret):
        yield name, table, value
    elif table == "post_json" and type(value) is int:
        yield name, table, str(value)


def _in_value(name: str, table: str, value: Any, *, seeks_password: bool) -> Iterator[Credential]:
    if isinstance(value, Auth):
        if value.user and value.password:
            yield from _basic(value.user.reveal(), value.password.reveal())
    elif isinstance(value, Placeholder):
        yield from _in_text(name, value.secret.reveal(), is_sure=True, is_declared=True)
    elif isinstance(value, Secret):
        text, is_declared = value.reveal(), isinstance(value.shown, dict)
        may_be_password = seeks_password and table == "fields" and not _ACCOUNT.search(name)
        if is_declared or is_credential(name, text) or may_be_password:
            yield from _in_text(name, text, is_sure=True, is_declared=is_declared)
        elif name == "user" or table == "fields":
            if _RANDOM.search(text) and "@" not in text:  # some services take a key as the user
                yield Credential(name, text, Reach.MESSAGES, is_guess=True)
        elif not is_harmless_header(name):
            yield from _in_text(name, text, is_sure=False)
    elif table in _PLAIN_TABLES:
        if is_written_secret(table, name, value):
            yield from _in_text(name, value, is_sure=is_credential(name, value))
        else:
            yield from _in_urls([value])


def _is_password(name: str, value: Secret) -> bool:
    return is_unambiguous(name) or (isinstance(value.shown, dict) and not _ACCOUNT.search(name))


def _in_text(
    name: str, text: str, *, is_sure: bool, is_declared: bool = False
) -> Iterator[Credential]:
    """`is_declared`: the job gives it as `{ env }` or `{ file }`."""
    if url := _URL.match(text):  # a proxy, webhook or database, whose host is no secret
        yield from _in_urls([text])
        for segment in filter(_RANDOM.search, url[1].split("/")):
            yield Credential(name, segment, Reach.EVERYWHERE, is_guess=True)
            if is_declared:
                yield Credential(name, text, Reach.EVERYWHERE)
    elif name.lower() == "cookie" and "=" in text:
        for cookie, _, value in (pair.strip().partition("=") for pair in text.split(";")):
            is_key = is_credential(cookie, value)
            yield from _in_text(cookie, value, is_sure=is_key, is_declared=is_declared and is_key)
    else:
        token = found[1] if (found := _SCHEME.fullmatch(text)) else text
        if reach := _reach(name, token, is_sure=is_sure):
            yield Credential(name, token, reach, is_guess=not (is_declared or is_unambiguous(name)))


def _reach(name: str, value: str, *, is_sure: bool) -> Reach | None:
    """Where a value is masked. Unless `is_sure`, it may be only a shop's id or a currency."""
    if is_sure:
        if _WORD.fullmatch(value):
            return Reach.NAMED
        return Reach.MESSAGES if _GUESSABLE.fullmatch(value) else Reach.EVERYWHERE
    if _RANDOM.search(value) and not name.lower().endswith("id"):
        return Reach.EVERYWHERE
    return Reach.MESSAGES if may_be_key(value) else None


def _in_urls(urls: Iterable[str]) -> Iterator[Credential]:
    values: dict[tuple[str, str], dict[str, None]] = {}
    for url in urls:
        if userinfo := USERINFO.search(url):
            user, _, password = map(unquote, userinfo[0].partition(":"))
            yield from _basic(user, password)
            for one in _in_text("password", password or user, is_sure=True):
                yield replace(one, is_guess=not password)
            if password and _RANDOM.search(user):
                yield Credential("user", user, Reach.MESSAGES, is_guess=True)
        for name, written in query_credentials(url):
            values.setdefault((url.partition("?")[0], name), {})[written] = None
    for (address, name), found in values.items():
        # /item?key=A100B7 beside /item?key=A100B8 are two pages, not two accounts.
        if len(found) == 1 or is_certain(name) or name.lower() != "key":
            yield from (_in_query(host_in(address), name, written) for written in found)


def _in_query(host: str, name: str, written: str) -> Credential:
    value = unquote(written, errors="surrogateescape")
    reach = _reach(name, unquote_plus(written), is_sure=is_certain(name) or "token" in name.lower())
    in_url, is_guess = quote(written, _LEFT_ALONE_IN_A_QUERY), not is_unambiguous(unquote(name))
    return Credential(name, value, reach or Reach.NAMED, in_url, host, is_guess)


def _basic(user: str, password: str) -> Iterator[Credential]:
    encoded = b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
    yield Credential("Basic", encoded, Reach.EVERYWHERE if len(encoded) > 8 else Reach.MESSAGES)
