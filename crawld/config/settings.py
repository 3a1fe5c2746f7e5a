"""crawld.toml: the daemon's settings."""

import grp
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import PrivateAttr

from crawld.config.alert_url import AlertUrl
from crawld.config.document import Document
from crawld.config.table import Many, Parsed, Table, key
from crawld.config.values import TEXT, AnyPath, Flag, Line, Period, Port, Positive, SecretText, Size

CONSOLE_PORT = 6023


def _host_name(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", text, re.ASCII):
        raise ValueError('must be a host name alone, as in "crawler.example.org"')
    return text


def _group_name(text: str) -> str:
    try:
        grp.getgrnam(text)
    except (KeyError, ValueError):
        raise ValueError(f"there is no group {text!r} on this machine") from None
    return text


GroupName: TypeAlias = Annotated[str, Parsed(_group_name, TEXT)]
HostName: TypeAlias = Annotated[str, Parsed(_host_name, TEXT)]


class Console(Table):
    """The telnet console."""

    enabled: Flag = key(True, "Whether there is a console")
    host: Line = key("127.0.0.1", "The address to listen on")
    port: Port = key(CONSOLE_PORT, "The port to listen on; 0 takes a free one")
    user: Line = key("crawld", "The user name")
    password: SecretText | None = key(None, "The password; else generated into console.password")


class Control(Table):
    """Who may use the commands, besides the daemon's user and root."""

    group: GroupName | None = key(None, "The Unix group whose members may")


class Memory(Table):
    """Bounds on the memory of all the daemon's processes."""

    warn: Size | None = key(None, "The size past which no further run is admitted")
    limit: Size | None = key(None, "The size past which the largest worker is restarted")
    interval: Period = key("10s", "How often memory is measured")


class Alerts(Table):
    """Who is told when something goes wrong."""

    urls: Many[AlertUrl] = key([], "Apprise URLs; each may be a secret")


class Web(Table):
    """The status page, with /metrics and /healthz."""

    host: Line = key("127.0.0.1", "The address to listen on")
    port: Port | None = key(None, "The port to listen on, or 0 for any; else there is no page")
    names: Many[HostName] = key([], "The host names by which it is reached, besides localhost")
    control: Flag = key(False, "Whether the page can start, pause, resume and stop jobs")


class Fleet(Table):
    """Several daemons that crawl together."""

    database: SecretText | None = key(None, "The PostgreSQL URL that they share; may be a secret")
    lease: Period = key("30s", "How long a silent daemon keeps the work that it has taken")


@dataclass(frozen=True, repr=False)
class Defaults:
    """[defaults] as written, with the file that is to blame for them."""

    document: Document
    base_dir: Path


class DaemonSettings(Table):
    """The settings of the crawld daemon."""

    state_dir: AnyPath | None = key(None, "Where queues, items and logs are kept")
    max_running: Positive = key(16, "The most jobs that run at once")
    console: Console = key({}, "The telnet console")
    control: Control = key({}, "Who may use the commands, besides the daemon's user and root")
    memory: Memory = key({}, "Bounds on the memory of all the daemon's processes")
    alerts: Alerts = key({}, "Who is told when something goes wrong")
    web: Web = key({}, "The status page, with /metrics and /healthz")
    fleet: Fleet = key({}, "Several daemons that crawl together")

    _defaults: Defaults | None = PrivateAttr(None)

    @property
    def defaults(self) -> Defaults | None:
        """What `load_job` merges under each job."""
        return self._defaults
