"""How often a POST is sent."""

import pytest

from crawld.http.form import FormRequest
from tests.download.wire import OK, Wire
from tests.middleware.helpers import Titles
from tests.support.site import Reply


def posting(url, **meta):
    class Posting(Titles):
        start_urls = [url]

        def parse(self, response):
            yield FormRequest(f"{url}/order", formdata={}, meta=meta)

    return {"start": None, "rest": 'spider = "tests.middleware.helpers:Titles"', "spider": Posting}


@pytest.mark.parametrize("status", [500, 502, 503])
@pytest.mark.parametrize(("http", "times"), [("", 4), ("retries = 0", 1)])
def test_a_post_is_retried_unless_retries_are_off(crawl, serve, status, http, times):
    site = serve({"/": "", "/order": Reply("", status)})
    crawl(**posting(site.url), http=http)
    assert site.paths.count("/order") == times


@pytest.mark.parametrize(
    ("http", "meta"),
    [("retries = 0", {}), ("", {"dont_retry": True}), ("", {"max_retry_times": 0})],
)
def test_libcurl_does_not_repeat_a_post_whose_connection_closes_unanswered(crawl, http, meta):
    def reply(peer):
        peer.shutdown(2) if server.requests[-1][0].startswith(b"POST") else peer.sendall(OK)

    server = Wire(reply, keep_open=True)
    done = crawl(**posting(server.url, **meta), http=http)
    server.close()
    assert [head[0].split()[0] for head in server.requests] == [b"GET", b"GET", b"POST"]
    assert "closed without answering" in done.failed[f"{server.url}/order"]
