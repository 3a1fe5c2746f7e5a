import json

import pytest

from crawld.exceptions import ConfigError
from crawld.outputs.sinks.notify import MAX_LINES
from tests.outputs.helpers import notify
from tests.support.site import Reply

JOB = """
    emit = "changes"
    [pages.list]
    each = "li"
    key = "name"
    fields = { name = "b", price = { css = "i", type = "int" } }
"""


@pytest.fixture
def inbox(serve):
    return serve({"*": ""})


def crawl(sim, job, prices):
    sim.pages = {"/": "".join(f"<li><b>{name}</b><i>{n}</i>" for name, n in prices.items())}
    return sim.crawl(job)


def messages(receiver):
    return [(one["title"], one["message"]) for one in (json.loads(h.body) for h in receiver.hits)]


def test_a_run_sends_one_message_with_old_values_and_a_quiet_run_none(sim, inbox):
    crawl(sim, JOB, {"茶": 9})
    crawl(sim, JOB, {"茶": 10, "b": 1, "c": 2})
    job = JOB + notify(inbox, more='template = "{name}: {price}"')
    for _ in range(2):
        crawl(sim, job, {"茶": 8, "b": 1, "d": 3})
    body = "Changed:\n茶: 8 (price was 10)\n\nNew:\nd: 3\n\nGone:\nc: 2"
    assert messages(inbox) == [("job: 1 changed, 1 new, 1 gone", body)]


def test_where_and_the_template_see_old_values(sim, inbox):
    keys = 'where = "price < _previous.price"\ntemplate = "{name} {_previous.price} → {price}"'
    crawl(sim, JOB + notify(inbox, more=keys), {"a": 10, "b": 10})
    crawl(sim, JOB + notify(inbox, more=keys), {"a": 12, "b": 7})
    assert messages(inbox) == [("job: 1 changed", "Changed:\nb 10 → 7")]


def test_items_that_where_cannot_judge_are_told_of(sim, inbox):
    crawl(sim, JOB + notify(inbox, more='where = "name > 3"'), {"a": 1})
    assert "`where` failed on 1 item" in messages(inbox)[0][1]


def test_a_long_list_is_cut_and_scraped_text_stays_text(sim, inbox):
    odd = "{price} @everyone &lt;!here> [x](http://site.test/) \u202e!"
    crawl(sim, JOB + notify(inbox), {odd: 1} | {f"n{n}": n for n in range(MAX_LINES + 9)})
    ((_, body),) = messages(inbox)
    lines = body.splitlines()
    assert lines[1].replace("\u200b", "·") == (
        "name: {price} @·everyone <·!here> [x]·(http://site.test/) !, price: 1 http://site.test/"
    )
    assert lines[1 + MAX_LINES :] == ["and 10 more: crawld export job --run 1"]


def test_a_receiver_that_is_down_catches_up_and_the_other_hears_once(sim, serve, inbox):
    down = serve({"*": Reply("", 500)})
    job = JOB + notify(down, inbox)
    problems = crawl(sim, job, {"a": 1}).stats["outputs/problems"]
    assert problems == {"notify json": "the notice of run 1 was not sent: it answers HTTP 500"}
    down.pages["*"] = ""
    down.hits.clear()
    assert "outputs/problems" not in crawl(sim, job, {"a": 2}).stats
    assert messages(down) == messages(inbox)
    assert [title for title, _ in messages(inbox)] == ["job: 1 new", "job: 1 changed"]


def test_a_failed_run_says_so_or_waits_for_one_that_passes(sim, serve, inbox):
    careful = serve({"*": ""})
    outputs = notify(inbox) + notify(careful, more='when = "passed"')
    crawl(sim, "checks.min_items = 5" + JOB + outputs, {"a": 1})
    assert messages(inbox)[0][1].startswith("Run 1 did not pass")
    assert not careful.hits
    crawl(sim, JOB + outputs, {"a": 1, "b": 2})
    assert [title for title, _ in messages(careful)] == ["job: 2 new"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('template = "{prise}"', "template: no item has a field 'prise'; did you mean 'price'"),
        ('where = "prise > 1"', "where: no item has a field 'prise'"),
        ('where = "price = 1"', "write == to compare"),
        ('url = "http://site.test/"', "which takes urls"),
    ],
)
def test_mistakes_are_found_when_the_job_is_read(sim, inbox, keys, message):
    with pytest.raises(ConfigError, match=message):
        sim.start(JOB + notify(inbox, more=keys))
