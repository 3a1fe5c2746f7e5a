"""An apprise URL. apprise is imported only here, and only once there is one. Every call blocks."""

import inspect
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from crawld.config.secret import Secret, read_secret
from crawld.config.table import Parsed
from crawld.config.values import SECRET, shown

_TALKERS = ("apprise", "urllib3.connection", "urllib3.connectionpool")
_thread = threading.local()


def send(url: Secret, title: str, body: str, level: str) -> str | None:
    """Sends an alert. Returns None, or why it failed, without any part of the URL."""
    # A redirected POST arrives as a GET without the alert, except after a 307 or 308.
    for follows_redirects in (False, True):
        with _overheard() as said:
            try:
                notifier = _notifier(url, follows_redirects)
                if notifier.notify(body, title, level, body_format="text"):
                    return None
            except Exception as error:
                return type(error).__name__
        text = "\n".join(said)
        status = re.search(r"\berror=([1-5]\d\d)\b", text)
        if not status or status[1] not in ("307", "308"):
            break
    if status:
        advice = ", a redirect: give the address that it leads to" * status[1].startswith("3")
        return f"it answers HTTP {status[1]}{advice}"
    return "the connection failed" if "connection error" in text.lower() else "it was refused"


def scheme_of(url: Secret) -> str:
    match = re.match(r"[a-z0-9]{1,20}(?=://)", url.reveal().strip().lower())
    return match[0] if match else ""


def _notifier(url: Secret, follows_redirects: bool = False) -> Any:
    """Empty if apprise does not understand the URL."""
    import apprise

    options: dict[str, Any] = {"app_id": "crawld", "app_desc": "crawld", "async_mode": False}
    # With either of these, apprise sends on a thread that the process must wait for at its exit.
    if "service_timeout" in inspect.signature(apprise.AppriseAsset).parameters:
        options["service_timeout"] = 0
    asset = apprise.AppriseAsset(http_redirects=follows_redirects, **options)
    notifier = apprise.Apprise(asset=asset)
    service: Any = apprise.Apprise.instantiate(url.reveal().strip(), asset)
    if service is not None:
        if service.overflow_mode == "upstream":  # which would refuse a long alert at every try
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        notifier.add(service)
    return notifier


@contextmanager
def _overheard() -> Iterator[list[str]]:
    """Drops this thread's log records, since the libraries quote the URL in them."""
    for name in _TALKERS:
        logging.getLogger(name).addFilter(_divert)
    _thread.said = []
    try:
        yield _thread.said
    finally:
        del _thread.said


def _divert(record: logging.LogRecord) -> bool:
    if hasattr(_thread, "said"):
        _thread.said.append(record.getMessage())
    return not hasattr(_thread, "said")


def _read(value: Any, base_dir: Path) -> Secret:
    url = read_secret(value, base_dir)
    if find_spec("apprise") is None:
        return url  # another check reports the missing extra
    with _overheard(), suppress(Exception):
        if _notifier(url):
            return url
    if scheme := scheme_of(url):
        raise ValueError(f"apprise does not understand this {scheme}:// URL")
    raise ValueError('must be an apprise URL, such as "mailto://..." or "json://..."')


AlertUrl: TypeAlias = Annotated[Secret, Parsed(_read, SECRET, shown, with_base_dir=True)]
