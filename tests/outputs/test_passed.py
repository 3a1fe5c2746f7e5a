"""when = "passed", and dates in paths."""

import pytest

from crawld.config import job_from_dict
from crawld.outputs.delivery import catch_up
from crawld.store import layout
from tests.outputs.helpers import flat_site, output, read, titles
from tests.support.reactor import react
from tests.support.simulation import Simulation
from tests.support.site import Reply, page

PASSED = output("jsonl", more='when = "passed"')
FAILS = "checks.min_items = 100\n"
ROWS = """
    emit = "changes"
    [pages.list]
    each = "li"
    fields = { title = "b", price = { css = "i", type = "int" } }
    key = "title"
"""


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, flat_site("a", "b"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "job" / "out.jsonl"


def shop(**prices):
    return {"/": "".join(f"<li><b>{name}</b><i>{price}</i>" for name, price in prices.items())}


def test_items_wait_for_the_end_of_their_run(sim, out):
    sim.pages["/b"] = Reply(page("b"), delay=30)
    crawler = sim.start(PASSED)
    sim.advance(10)
    crawler.engine.stop()
    assert "outputs/problems" not in sim.finish(crawler).stats
    assert not out.exists()
    sim.crawl(PASSED)
    assert titles(out) == ["home", "a", "b"]


def test_a_failed_run_gives_nothing_that_the_next_has_read_anew(sim, out):
    sim.pages["/a"] = page("wrong")
    run = sim.crawl(FAILS + PASSED)
    assert (run.status, out.exists()) == ("failed", False)
    assert "outputs/problems" not in run.stats
    sim.pages["/a"] = page("a")
    sim.crawl(PASSED, fresh=True)
    assert [(item["title"], item["_run"]) for item in read(out)] == [
        ("home", 2),
        ("a", 2),
        ("b", 2),
    ]


def test_pages_that_the_next_run_skips_are_not_lost_and_those_that_left_are_dropped(sim, out):
    kinds = 'pages.list.follow = { css = "a", kind = "leaf" }\npages.leaf.fields.title = "h1"\n'
    job = f"keep_runs = 1\n{kinds}{PASSED}"
    for _ in range(2):
        sim.crawl(FAILS + job)
    assert layout.run_numbers(out.parent) == [1, 2]
    sim.pages = flat_site("a", "c")
    sim.crawl(job)
    assert "/a" not in sim.paths
    assert titles(out) == ["a", "c"]
    sim.crawl(job)
    assert (titles(out), layout.run_numbers(out.parent)) == (["a", "c"], [4])


def test_the_changes_of_a_failed_run_come_with_the_next_unless_it_undoes_them(sim, out):
    sim.pages = shop(a=1, b=2)
    sim.crawl(ROWS + PASSED)
    sim.pages = shop(a=0, b=3, c=4)
    sim.crawl(FAILS + ROWS + PASSED)
    assert len(read(out)) == 2
    sim.pages = shop(a=1, b=3, c=4)
    sim.crawl(ROWS + PASSED)
    assert [(item["title"], item["price"]) for item in read(out)[2:]] == [
        ("b", 3),
        ("c", 4),
        ("a", 1),
    ]


def test_an_output_that_was_behind_sorts_the_runs_out_at_rest(sim, out):
    always = 'revisit = "always"\n'
    for keys in ("", FAILS, "", FAILS):
        sim.crawl(always + keys)
    outputs = {"format": "jsonl", "path": out.name, "when": "passed"}
    job = job_from_dict({"start": "http://site.test/", "outputs": outputs}, "job", out.parent)
    assert react(lambda reactor: catch_up(job, reactor, out.parent)) == {}
    assert [item["_run"] for item in read(out)] == [1, 1, 1, 3, 3, 3]


def test_today_is_the_day_on_which_the_run_began_in_the_jobs_zone(sim, out):
    job = 'revisit = "always"\ntimezone = "Asia/Shanghai"\n'
    sim.advance(8 * 3600 - 10)  # ten seconds before midnight there
    sim.pages["/b"] = Reply(page("b"), delay=30)
    sim.crawl(job)
    sim.crawl(job + output("csv", "{today:%Y/%m}/{today}.csv.gz"))
    for day in (15, 16):
        assert titles(out.parent / f"2027/01/2027-01-{day}.csv.gz") == ["home", "a", "b"]


def test_items_that_failed_a_check_do_not_slip_in_with_a_run_that_skips_their_pages(sim, out):
    job = """
        checks.min_fill = { price = 0.9 }
        pages.list.follow = { css = "a", kind = "leaf" }
        pages.leaf.fields = { title = "h1", price = "i" }
    """

    def crawl(priced, unpriced, **options):
        sim.pages = flat_site(*priced, *unpriced)
        sim.pages |= {f"/{name}": page(name) + "<i>9</i>" for name in priced}
        return sim.crawl(job + PASSED, **options).status

    assert crawl("ab", "") == "finished"
    assert crawl("ab", "cd") == "failed"
    crawl("abcd", "")
    crawl("abcde", "")
    assert [item for item in read(out) if item["price"] is None] == []
    assert crawl("abcde", "", fresh=True) == "finished"
    assert set(titles(out)) == set("abcde")
