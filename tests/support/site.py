"""A web site on loopback, described as a dict of paths."""

import contextlib
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)  # a list value repeats the header
    delay: float = 0


@dataclass
class Hit:
    method: str
    path: str
    headers: Message
    body: bytes
    time: float


def page(title, *links):
    anchors = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<html><head><title>{title}</title></head><body><h1>{title}</h1>{anchors}</body></html>"


def redirect(location, status=302):
    return Reply(status=status, headers={"Location": location})


class Site:
    """`pages` maps a path, with or without its query, to HTML, a Reply, or a function of the Hit
    that returns one. "*" matches any other path; without it they answer 404."""

    def __init__(self, pages, host="127.0.0.1", port=0):
        self.pages = pages
        self.hits = []
        self._closing = threading.Event()
        self._server = _Server((host, port), _Handler)
        self._server.site = self
        self.port = self._server.server_port
        self.url = f"http://{host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def paths(self):
        """What was asked for, in order, apart from robots.txt."""
        return [hit.path for hit in self.hits if hit.path != "/robots.txt"]

    def answer(self, hit):
        self.hits.append(hit)
        keys = (hit.path, hit.path.partition("?")[0], "*")
        reply = next((self.pages[key] for key in keys if key in self.pages), Reply("", 404))
        if callable(reply):
            reply = reply(hit)
        if not isinstance(reply, Reply):
            reply = Reply(reply)
        self._closing.wait(reply.delay)
        return reply

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(self.command, self.path, self.headers, sent, time.monotonic())
        reply = self.server.site.answer(hit)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        usual = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body)}
        self.send_response(reply.status)
        for name, values in (usual | reply.headers).items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_POST = do_PUT = do_HEAD = do_DELETE = do_GET

    def log_message(self, *args):
        pass
