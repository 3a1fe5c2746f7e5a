"""What each address answers, and to whom."""

import ipaddress
import json
import re
from base64 import b64decode
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs

from crawld.daemon.web.connections import MAX_CONNECTIONS, Answer, Connections, Question, plain
from crawld.daemon.web.meter import Meter, Sample
from crawld.daemon.web.monitor import Monitor
from crawld.daemon.web.readers import Readers
from crawld.daemon.web.views import job_view, overview
from crawld.masking import mask_known
from crawld.util.threads import BlockingThread

_SCRIPTS = ("main", "dom", "words", "jobs", "job", "chart")
_ASSETS = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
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
        self._meter = Meter(monitor)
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
        if question.method not in ("GET", "HEAD"):
            return plain(405, "The status page is read-only.")
        if not context.serving:
            return plain(503, "stopping" if context.stopping else "starting")
        if path == "/healthz":
            loss = await self._monitor.state_loss()
            return plain(503, loss) if loss else plain(200, "ok")
        if path == "/metrics":
            return await self._thread.call(_metrics, self._meter.read())
        if path not in ("/api/jobs", "/api/job", *_ASSETS):
            return plain(404, "There is no such page.")
        if self._signing_in >= MAX_CONNECTIONS:
            return plain(429, "Too many wrong passwords have been tried; wait a moment.")
        if not await self._is_signed_in(question.authorization):
            return plain(401, _HOW_TO_SIGN_IN)
        if path == "/api/jobs":
            return _json(overview(self._monitor))
        if path == "/api/job":
            return await self._job(parse_qs(query).get("name", [""])[0])
        return await self._thread.call(_asset, *_ASSETS[path])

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

    async def _job(self, name: str) -> Answer:
        job = self._monitor.registry.jobs.get(name)
        if job is None or job.removed:
            return plain(404, "There is no such job.")
        return _json(job_view(job, await self._readers.records_of(job), self._context.reactor))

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


def _json(value: dict[str, Any]) -> Answer:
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
