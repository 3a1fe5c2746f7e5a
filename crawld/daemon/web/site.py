"""What each address answers, and to whom."""

import ipaddress
import json
import re
from base64 import b64decode
from collections.abc import Mapping
from importlib.resources import files
from urllib.parse import parse_qsl

from crawld.config.secret import mask_text
from crawld.daemon.job import ManagedJob
from crawld.daemon.job_states import Event
from crawld.daemon.web.connections import MAX_CONNECTIONS, Answer, Connections, Question, plain
from crawld.daemon.web.meter import Meter, Sample
from crawld.daemon.web.monitor import Monitor
from crawld.daemon.web.readers import Readers
from crawld.daemon.web.views import job_view, overview
from crawld.exceptions import CrawldError
from crawld.masking import mask_known
from crawld.util.clock import wall_time
from crawld.util.threads import BlockingThread

_SCRIPTS = ("main", "dom", "words", "jobs", "job", "chart", "controls")
_ASSETS = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
_ACT = "/api/act"
_ACTIONS: dict[str, Event] = {
    "start": "start",
    "pause": "pause",
    "resume": "resume",
    "stop": "stop",
}
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="crawld", charset="UTF-8"'}
_HOW_TO_SIGN_IN = (
    "Sign in with the console's user and password. Unless crawld.toml sets them, the user is "
    "crawld, and the password is in console.password in the state directory."
)
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)


class Site:
    """The status page, its JSON, /healthz and /metrics."""

    def __init__(self, monitor: Monitor) -> None:
        context = self._context = monitor.context
        self.factory = Connections(context.reactor, self._answer)
        self.is_public = False
        self._monitor = monitor
        self._thread = BlockingThread(context.reactor, "crawld-web")
        self._readers = Readers(context.reactor)
        self._meter = Meter(monitor.registry, context.signals, wall_time(context.reactor))
        self._signing_in = 0

    async def close(self) -> None:
        self._meter.close()
        self._readers.close()
        self._thread.stop()
        await self.factory.hang_up()

    async def _answer(self, question: Question) -> Answer:
        context = self._context
        path, _, query = question.target.partition("?")
        if len(question.hosts) != 1 or not self._is_ours(question.hosts[0]):
            return plain(403, "This host name is not the daemon's; add it to [web] names.")
        methods = ("POST",) if path == _ACT else ("GET", "HEAD")
        if question.method not in methods:
            return plain(405, f"This address takes {methods[0]}.", {"Allow": ", ".join(methods)})
        if path == _ACT and not context.settings.web.control:
            return plain(403, "The page is read-only; set [web] control = true in crawld.toml.")
        if path == _ACT and not _is_from_our_page(question):
            return plain(403, "Only the status page itself may ask for this.")
        if not context.serving:
            return plain(503, "stopping" if context.stopping else "starting")
        if path == "/healthz":
            loss = await self._monitor.state_loss()
            return plain(503, loss) if loss else plain(200, "ok")
        if path == "/metrics":
            return await self._thread.call(_metrics, self._read_metrics())
        if path not in ("/api/jobs", "/api/job", _ACT, *_ASSETS):
            return plain(404, "There is no such page.")
        if self._signing_in >= MAX_CONNECTIONS:
            return plain(429, "Too many wrong passwords have been tried; wait a moment.")
        if not await self._is_signed_in(question.headers.get("authorization", "")):
            return plain(401, _HOW_TO_SIGN_IN, _CHALLENGE)
        if path == "/api/jobs":
            return _json(overview(self._monitor))
        if path in _ASSETS:
            return await self._thread.call(_asset, *_ASSETS[path])
        given = dict(parse_qsl(query))
        job = self._monitor.registry.jobs.get(given.get("name", ""))
        if job is None or job.removed:
            return plain(404, "There is no such job.")
        if path == _ACT:
            return await self._act(job, given.get("action", ""))
        records = await self._readers.read(job.directory, job.storage.address)
        return _json(job_view(job, records, wall_time(context.reactor)))

    async def _is_signed_in(self, authorization: str) -> bool:
        """By Basic authentication: a cookie would also go to every other port of this machine."""
        scheme, _, encoded = authorization.partition(" ")
        try:
            user, colon, password = b64decode(encoded).decode().partition(":")
        except ValueError:
            return False
        if scheme.lower() != "basic" or not colon:
            return False
        self._signing_in += 1  # each waits its turn after a wrong guess
        try:
            return await self._monitor.authenticate(user, password)
        finally:
            self._signing_in -= 1

    async def _act(self, job: ManagedJob, action: str) -> Answer:
        if action not in _ACTIONS:
            return plain(400, f"The action is one of {', '.join(_ACTIONS)}.")
        try:
            status, text = 200, "\n".join(await self._monitor.act(_ACTIONS[action], job.name))
        except CrawldError as error:
            status, text = 409, str(error)
        return plain(status, mask_known(mask_text(text)))

    def _read_metrics(self) -> list[Sample]:
        monitor = self._monitor
        return [
            Sample("settings_invalid", {}, self._context.config_error is not None),
            Sample("alerts_unsent", {}, monitor.alerts.overdue),
            Sample("memory_bytes", {}, monitor.memory.usage),
            *self._meter.read(),
        ]

    def _is_ours(self, header: str) -> bool:
        """Another site's page can point its own name at this port, but cannot hide that name."""
        if not (match := _HOST.fullmatch(header.lower())):
            return False
        host, web = match[1] or match[2], self._context.settings.web
        if host in ("localhost", web.host.lower(), *map(str.lower, web.names)):
            return True
        try:
            return ipaddress.ip_address(host).is_loopback or self.is_public
        except ValueError:
            return False


def _is_from_our_page(question: Question) -> bool:
    """A browser sends the password with any site's request, so that proves nothing.

    A form cannot add a header, and another site's script may only after a preflight, which fails.
    """
    headers = question.headers
    if headers.get("x-requested-with") != "crawld":
        return False
    if "sec-fetch-site" in headers:  # this holds behind a proxy that changes Host, too
        return headers["sec-fetch-site"] == "same-origin"
    return "origin" not in headers or headers["origin"].partition("://")[2] == question.hosts[0]


def _json(value: Mapping[str, object]) -> Answer:
    # Not orjson, which refuses the name of a file that is not UTF-8.
    return Answer(json.dumps(mask_known(value)).encode(), "application/json")


def _asset(name: str, media_type: str) -> Answer:
    content = (files("crawld.daemon.web") / "static" / name).read_bytes()
    return Answer(content, f"{media_type}; charset=utf-8")


def _metrics(samples: list[Sample]) -> Answer:
    try:
        from crawld.daemon.web.metrics import CONTENT_TYPE, exposition
    except ImportError:
        advice = "pip install '.[metrics]' in crawld's source folder"
        return plain(501, f"/metrics needs the metrics extra: {advice}")
    return Answer(exposition(samples), CONTENT_TYPE)
