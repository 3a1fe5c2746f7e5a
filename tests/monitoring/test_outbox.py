"""Retries and bounds, on a fake clock."""

from itertools import pairwise

import pytest
from twisted.internet.defer import Deferred, succeed
from twisted.internet.task import Clock

from crawld.config import Secret, alert_url
from crawld.daemon.alerts import outbox
from crawld.daemon.alerts.book import Alert
from tests.support.site import redirect


class Post:
    """Stands in for a receiver's thread."""

    def __init__(self):
        self.clock = Clock()
        self.problem = "the connection failed"
        self.tries = []
        self.outbox = outbox.Outbox(self.clock, [], lambda: None)

    def call(self, send, url, title, body, level):
        self.tries.append((self.clock.seconds(), title))
        return Deferred() if self.problem == "hangs" else succeed(self.problem)

    def stop(self):
        pass

    def alert(self, title):
        self.outbox.post(Alert(title, "", "failure", self.clock.seconds()))


@pytest.fixture
def post(monkeypatch):
    post = Post()
    monkeypatch.setattr(outbox, "BlockingThread", lambda *_: post)
    post.outbox.address([Secret("json://receiver")])
    return post


def test_waits_double_up_to_ten_minutes_and_end_after_a_day(post, caplog):
    post.alert("first")
    post.clock.pump([2] * 13 * 3600)
    waits = [later - earlier for (earlier, _), (later, _) in pairwise(post.tries)]
    assert waits[:3] == [2, 4, 8] and set(waits[9:]) == {600}
    assert 23.8 < post.tries[-1][0] / 3600 <= 24
    assert (post.outbox.unsent, post.clock.getDelayedCalls()) == ([], [])
    assert [record.getMessage() for record in caplog.records] == [
        "cannot send to alerts URL 1 (json): the connection failed; its alerts are kept",
        "an alert is given up after a day: first",
    ]


def test_only_the_newest_are_kept(post, caplog):
    for number in range(2000):
        post.alert(number)
    assert post.outbox.overdue == 200
    assert caplog.text.count("the oldest are being dropped") == 1
    post.problem, post.tries = None, []
    post.clock.advance(2)
    assert [title for _, title in post.tries] == list(range(1800, 2000))
    assert post.outbox.overdue == 0


def test_a_receiver_that_hangs_is_reported_and_leaves_no_timer(post, caplog):
    post.problem = "hangs"
    post.alert("first")
    post.clock.advance(60)
    assert "it does not answer" in caplog.text
    assert Deferred.fromCoroutine(post.outbox.flush(1)).called
    post.outbox.close()
    assert (len(post.outbox.unsent), post.clock.getDelayedCalls()) == (1, [])


@pytest.mark.parametrize("scheme", ["json", "form", "xml"])
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_a_failure_unless_the_alert_goes_with_it(serve, scheme, status):
    site = serve({"/hook": redirect("/moved", status), "/moved": ""})
    url = Secret(f"{scheme}://127.0.0.1:{site.port}/hook")
    problem = alert_url.send(url, "title", "message", "failure")
    arrived = [b"message" in hit.body for hit in site.hits if hit.path == "/moved"]
    if status < 307:
        assert (arrived, f"HTTP {status}, a redirect" in problem) == ([], True)
    else:
        assert (arrived, problem) == ([True], None)
