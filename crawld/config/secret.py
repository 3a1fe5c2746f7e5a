"""Values that are used but never shown, and how to tell one that is written out in plain."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

from crawld.config.document import read_text
from crawld.config.paths import absolute
from crawld.masking import MASK, map_text, mask_known

USERINFO = re.compile(r"(?<=://)(?:[^/:@?#\s]*:(?!\d+[?#])[^/\s]*|[^/?#\s]*)(?=@)")

_HARMLESS_HEADER = re.compile(
    r"accept(-[\w-]+)?|user-agent|referer|origin|content-(type|language)|cache-control|pragma|dnt"
    r"|range|if-[\w-]+|from|connection|priority|upgrade-insecure-requests|x-requested-with"
    r"|sec-(fetch|ch)-[\w-]+",
    re.IGNORECASE,
)
# The next three are matched against a name in snake_case. This one always marks a credential.
_CERTAIN = re.compile(
    r"passw|passphrase|secret(?!ar)|credential|authorization|cookie|signature|密码|密碼|密钥|令牌"
    r"|(api|app|access|auth|private|subscription|license)_?(key|token)|(refresh|bearer)_?token"
    r"|(^|_)(pwd|pw|jwt|sig|hmac|bearer)($|_)"
)
# Names that end so hold the secret itself, unlike "cookie_consent" and "signature_method".
_UNAMBIGUOUS = re.compile(
    r"(passw(or)?d|passphrase|secret|credentials?|authorization|signature|密码|密碼|密钥|令牌"
    r"|key|token|pwd|pw|jwt|sig|hmac|bearer)_?(\d*|confirm\w*|hash|value)$"
)
# Such a parameter is as often a search word or a switch, so its value decides.
_POSSIBLE = re.compile(
    r"(token|session|sess_?id|session_?id)$|(^|_)(key|pass|pin|auth|sign|sid|ak|sk|appid|ticket)$"
)
_POSITION = re.compile(r"page|paging|pagination|next|prev|cursor|continu|scroll|sync|sort|cache")
# A word or two, a small number, a date, a locale, a version or a host name.
_ORDINARY = re.compile(
    r".{0,5}|[A-Z]?[a-z]{1,11}|[a-z]{1,7}[-_][A-Za-z]{1,7}|[\d.:TZ-]{1,10}|\d{4}-\d\d-\d\d.*"
    r"|(?:[a-z0-9-]+\.)+[a-z]{2,7}|.*[^!-~].*",
    re.DOTALL,
)
_PARAMETER = re.compile(r"(?<=[?&])([^=&#?\s]{1,80})=([^&#\s'\"]+)")
_FILLED_IN = re.compile(r"\{[^{}\"]*\}")
_FREE_TABLES = ("headers", "params", "post_form", "post_json", "options", "settings", "args")


def is_harmless_header(name: str) -> bool:
    """Any other header may be a key, under a name of the site's own."""
    return _HARMLESS_HEADER.fullmatch(name) is not None


def is_certain(name: str) -> bool:
    """Whether a value of this name is a credential, whatever it looks like."""
    return _CERTAIN.search(_words(name)) is not None


def is_unambiguous(name: str) -> bool:
    """Whether the name can only mean a secret. Its value is then masked in scraped data too."""
    return is_certain(name) and _UNAMBIGUOUS.search(_words(name)) is not None


def is_credential(name: str, value: str) -> bool:
    """Whether a parameter, form field or option is a secret. A {placeholder} never is."""
    if not value or _FILLED_IN.search(value):
        return False
    words = _words(name)
    is_possible = _POSSIBLE.search(words) and not _POSITION.search(words)
    return is_certain(name) or bool(is_possible and may_be_key(value))


def may_be_key(value: str) -> bool:
    return not _ORDINARY.fullmatch(value)


def query_credentials(url: str) -> Iterator[tuple[str, str]]:
    """Each secret parameter's name, and its value as the URL spells it."""
    for name, written in _PARAMETER.findall(url):
        if is_credential(unquote(name), unquote_plus(written)):
            yield name, written


def mask_urls(text: str) -> str:
    """Masks passwords and key-like parameters in any URL, with no knowledge of a job."""

    def userinfo(found: re.Match[str]) -> str:
        user, _, password = found[0].partition(":")
        # Some services take a key as the user name, with any password or none.
        return f"{user}:{MASK}" if password and len(user) < 16 else MASK

    def parameter(found: re.Match[str]) -> str:
        is_secret = is_credential(unquote(found[1]), unquote_plus(found[2]))
        return f"{found[1]}={MASK}" if is_secret else found[0]

    return _PARAMETER.sub(parameter, USERINFO.sub(userinfo, text))


def mask_written(value: Any, table: str = "", name: str = "") -> Any:
    """A dump of a TOML file, without the credentials that are written out in it."""
    if isinstance(value, dict):
        return {
            key: mask_written(member, table or (key if _is_free(name, key, member) else ""), key)
            for key, member in value.items()
        }
    if isinstance(value, list | tuple):
        return [mask_written(member, table, name) for member in value]
    is_text = isinstance(value, str)
    if table and (is_text or type(value) is int) and is_written_secret(table, name, str(value)):
        return MASK
    return mask_urls(value) if is_text else value


def is_written_secret(table: str, name: str, value: str) -> bool:
    """For a plain value in one of the tables whose names the user chooses."""
    if name in ("env", "file"):  # these only say where a secret is kept
        return False
    if table == "headers":
        return not (is_harmless_header(name) or _FILLED_IN.search(value))
    return is_credential(name, value) or (table == "params" and may_be_key(value))


def _is_free(parent: str, key: str, member: Any) -> bool:
    is_users_name = parent in ("pages", "fields", "carry")  # a field may be called "options"
    return key in _FREE_TABLES and isinstance(member, dict | list) and not is_users_name


@lru_cache(1024)
def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")


MAX_SECRET_BYTES = 1 << 16
PLACEHOLDER = re.compile(rb"crawld-secret-[0-9a-f]{16}")


class Secret:
    """Text that logs, dumps and the console show only as a mask, or by where it comes from."""

    __slots__ = ("_value", "shown")

    def __init__(self, value: str, shown: str | dict[str, str] = MASK) -> None:
        self._value = value
        self.shown = shown

    def reveal(self) -> str:
        return self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other._value == self._value

    def __hash__(self) -> int:
        return hash(self._value)

    def __str__(self) -> str:
        return MASK

    def __repr__(self) -> str:
        return f"Secret({MASK})"


class Placeholder(str):
    """Text that stands for a secret in a request's body, until the request is sent."""

    secret: Secret

    def __eq__(self, other: object) -> bool:
        # A job whose secret has changed must not equal its old self, or a reload would keep that.
        return (
            super().__eq__(other) is True and getattr(other, "secret", self.secret) == self.secret
        )

    __hash__ = str.__hash__


def is_reference(value: object) -> bool:
    """Whether a value is `{ env = "NAME" }` or `{ file = "path" }`."""
    if not isinstance(value, dict) or list(value) not in (["env"], ["file"]):
        return False
    return isinstance(next(iter(value.values())), str)


def read_secret(value: Any, base_dir: Path) -> Secret:
    if isinstance(value, Secret):
        return value
    if isinstance(value, str) or type(value) is int:
        return Secret(str(value))
    if not is_reference(value):
        raise ValueError('must be text, { env = "NAME" } or { file = "path" }')
    if "env" in value:
        text = os.environ.get(value["env"])
        if not text:
            state = "not set" if text is None else "empty"
            raise ValueError(f"the environment variable {value['env']!r} is {state}")
        return Secret(text, dict(value))
    path = absolute(value["file"], base_dir)
    try:
        text = read_text(path, MAX_SECRET_BYTES).strip()
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
    if not text:
        raise ValueError(f"{path} is empty")
    return Secret(text, {"file": str(path)})


def read_placeholder(reference: dict[str, str], base_dir: Path) -> Placeholder:
    """It is named after where the secret is kept, so queued requests get a changed value."""
    digest = hashlib.sha256(ascii(reference).encode()).hexdigest()[:16]
    placeholder = Placeholder(f"crawld-secret-{digest}")
    placeholder.secret = Secret(read_secret(reference, base_dir).reveal(), dict(reference))
    return placeholder


def mask_text(text: str) -> str:
    """For errors and alerts: masks the jobs' secrets, and the credentials in any URL."""
    masked: str = mask_known(text)
    return mask_urls(masked)


def mask_data(value: Any) -> Any:
    """As `mask_text`, for each text in JSON data."""
    return map_text(mask_known(value), mask_urls, keys=False)
