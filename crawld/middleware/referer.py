"""The Referer header, by browsers' default policy: strict-origin-when-cross-origin."""

from crawld.http.request import Request
from crawld.http.urls import origin_of
from crawld.middleware.base import Middleware

MAX_LENGTH = 4096


def referer_for(page: str, target: str) -> str | None:
    origin = origin_of(page)
    if not origin or (page.startswith("https:") and not target.startswith("https:")):
        return None
    if origin != origin_of(target) or len(page) > MAX_LENGTH:
        return f"{origin}/"
    path = page.partition("://")[2].partition("/")[2]
    return f"{origin}/{path.partition('#')[0]}"


class Referer(Middleware):
    def process_request(self, request: Request) -> None:
        page = request.meta.get("referrer")
        if page and (referer := referer_for(page, request.url)):
            request.attempt.headers.setdefault(b"Referer", referer)
