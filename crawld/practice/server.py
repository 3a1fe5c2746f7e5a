"""The practice site's pages, served by twisted.web."""

import re
from typing import Any

from twisted.web.resource import Resource
from twisted.web.server import Site

from crawld.practice.pages import ROUTES, Reply, Visit, not_found
from crawld.util.clock import Reactor

_NUMBER = re.compile(r"[1-9][0-9]{0,5}")


class _Pages(Resource):
    """Gives every request to the page that `ROUTES` names."""

    isLeaf = True

    def render(self, request: Any) -> bytes:
        reply = self._reply(request)
        request.setResponseCode(reply.status)
        for name, value in {"Content-Type": reply.content_type, **reply.headers}.items():
            request.setHeader(name, value)
        return reply.body

    def _reply(self, request: Any) -> Reply:
        path = _text(request.path)
        numbers = [int(number) for number in _NUMBER.findall(path)]
        page = None if "#" in path else ROUTES.get(_NUMBER.sub("#", path))
        if page is None:
            return not_found()
        visit = Visit(
            origin=f"http://127.0.0.1:{request.getHost().port}",
            method=_text(request.method),
            arguments={_text(name): _text(values[-1]) for name, values in request.args.items()},
            session=_text(request.getCookie(b"session") or b""),
        )
        return page(visit, *numbers)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def listen(reactor: Reactor, port: int = 0) -> Any:
    """Serves the site on 127.0.0.1 and returns the listening port. Port 0 is any free one."""
    site = Site(_Pages(), reactor=reactor)  # type: ignore[no-untyped-call]
    site.noisy = False
    return reactor.listenTCP(port, site, interface="127.0.0.1")
