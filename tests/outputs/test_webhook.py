import json
from itertools import pairwise

import pytest

from crawld.outputs.scheduler import BEHIND
from crawld.outputs.sinks import webhook as module
from tests.outputs.helpers import flat_site, webhook
from tests.support.simulation import Simulation, _Network
from tests.support.site import Reply, page

HOOK = "http://hook.test/in"


class Network(_Network):
    def fetch(self, request):
        return super().fetch(request, lambda: None)


@pytest.fixture
def sim(tmp_path, monkeypatch):
    sim = Simulation(tmp_path, flat_site("a"))
    monkeypatch.setattr(module, "Downloader", lambda *_: Network(sim, "hook"))
    return sim


def posts(sim):
    return [fetch for fetch in sim.fetches if fetch.job == "hook"]


def test_a_batch_is_posted_again_with_its_key_and_body_even_in_a_later_run(project, serve):
    site, receiver = serve(flat_site("甲")), serve({"/in/t0ken": Reply("", 500)})
    project.env["HOOK_KEY"] = "s3cret"
    hook = webhook(f"{receiver.url}/in/t0ken", 'headers.X-Key = { env = "HOOK_KEY" }')
    site.pages["*"] = page("甲")
    first = project.run(f'start = "{site.url}/"\n[http]\ndelay = 0\nheaders.X-Site = "1"{hook}')
    assert first.code == 1
    assert list(first.stats["outputs/problems"].values()) == ["answered HTTP 500"]
    assert "answered HTTP 500" in first.output
    assert "t0ken" not in first.output + first.log + json.dumps(first.stats)
    refused = list(receiver.hits)
    receiver.hits.clear()
    receiver.pages["/in/t0ken"] = Reply("", 202)
    second = project.run()
    assert "outputs/problems" not in second.stats
    tries = {(hit.headers["Idempotency-Key"], hit.body) for hit in [*refused, receiver.hits[0]]}
    assert len(tries) == 1
    bodies = [json.loads(hit.body) for hit in receiver.hits]
    assert [item for body in bodies for item in body["items"]] == first.items + second.items
    assert (bodies[0]["job"], bodies[0]["run"]) == ("job", 1)
    assert (refused[0].headers["X-Key"], refused[0].headers["X-Site"]) == ("s3cret", None)


def test_retries_back_off_and_obey_retry_after(sim):
    replies = [Reply("", 503)] * 3 + [Reply("", 429, {"Retry-After": "90"}), Reply()]
    sim.pages |= {HOOK: lambda _: replies.pop(0), "/a": Reply(page("a"), delay=500)}
    crawler = sim.start(webhook(HOOK))
    sim.advance(200)
    times = [post.time for post in posts(sim)]
    crawler.engine.stop()
    sim.finish(crawler)
    waits = [later - earlier for earlier, later in pairwise(times)]
    assert waits == pytest.approx([0.5, 1, 2, 90], abs=0.1)


@pytest.mark.parametrize(
    ("reply", "problem", "seconds"),
    [(Reply("", 503), "answered HTTP 503", 3), (Reply(delay=999), BEHIND, 11)],
)
def test_a_dead_receiver_does_not_hold_the_close(sim, reply, problem, seconds):
    sim.pages[HOOK] = reply
    run = sim.crawl(webhook(HOOK))
    assert (run.status, run.stats["outputs/problems"]) == (
        "finished",
        {"webhook hook.test": problem},
    )
    assert sim.now < seconds


def test_a_slow_receiver_is_waited_for_unless_the_run_is_told_to_stop(sim):
    sim.pages = {f"/{n}": page(f"{n:x>40000}") for n in range(20)}
    sim.pages |= {"/": page("home", *sim.pages), HOOK: Reply(delay=8)}
    crawler = sim.start(webhook(HOOK))
    sim.advance(30)
    assert crawler.engine.state == "closing"
    crawler.engine.stop("shutdown")
    assert sim.finish(crawler).stats["outputs/problems"] == {"webhook hook.test": BEHIND}
    assert sim.now < 34
    assert "outputs/problems" not in sim.crawl(webhook(HOOK)).stats


def test_a_new_token_in_the_query_does_not_send_everything_again(sim):
    sim.pages["/in"] = Reply()
    sim.crawl(webhook(f"{HOOK}?token=1"))
    sim.crawl(webhook(f"{HOOK}?token=2"))
    assert len(posts(sim)) == 1
