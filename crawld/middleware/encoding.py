"""Reads every page in the encoding that the job names, whatever the page declares."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crawld.exceptions import NotConfigured
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.middleware.base import Middleware

if TYPE_CHECKING:
    from crawld.engine.component import Crawler


class Encoding(Middleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if crawler.settings.http.encoding is None:
            raise NotConfigured

    def process_response(self, request: Request, response: Response) -> Response:
        return response.replace(encoding=self.crawler.settings.http.encoding)
