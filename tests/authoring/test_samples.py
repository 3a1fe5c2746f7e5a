"""Which pages a run keeps, and when. The engine is real, and the clock is not."""

import zipfile

import pytest

from crawld.authoring import sampler, samples
from crawld.authoring.compare import compare_kind
from crawld.exceptions import ConfigError
from tests.support.site import Reply

JOB = """
[pages.list]
follow = { css = "a", kind = "book" }
[pages.book.fields]
title = "h1"
price = ".price"
"""


def shop(numbers, price="price", padding=""):
    books = {f"/{n}": f"<h1>Book {n}</h1><p class={price}>{n}</p>{padding}" for n in numbers}
    return books | {"/": "".join(f"<a href=/{n}>{n}</a>" for n in numbers)}


def path(sim):
    return sim.directory / "job" / samples.FILE


def kept(sim, kind="book"):
    return {page.url.rpartition("/")[2]: page for page in samples.load(path(sim))[kind].pages}


def test_a_few_pages_of_each_kind_are_kept_as_they_came(sim):
    sim.pages = shop(range(60))
    sim.crawl(JOB)
    assert len(kept(sim)) == sampler.PAGES_PER_KIND and list(kept(sim, "list")) == [""]
    assert all(page.body.decode() == sim.pages[f"/{n}"] for n, page in kept(sim).items())
    assert max(map(int, kept(sim))) > 40  # drawn from the whole site


def test_large_pages_stay_under_the_cap_and_are_compressed(sim):
    sim.pages = shop(range(6), padding="<!--" + "x" * 1_500_000 + "-->")
    sim.pages["/5"] += " " * sampler.BYTES_PER_KIND
    sim.crawl(JOB)
    assert len(kept(sim)) == 2 and "5" not in kept(sim)
    assert path(sim).stat().st_size < 100_000


def test_a_run_that_fails_leaves_them_alone(sim):
    sim.pages = shop(range(8))
    sim.crawl(JOB)
    before = path(sim).read_bytes()
    sim.pages = shop(range(8), "cost")
    run = sim.crawl(JOB, fresh=True)
    assert run.status == "failed" and "`crawld repair job`" in run.error
    assert path(sim).read_bytes() == before


def test_a_first_run_that_fails_keeps_none_and_names_no_repair(sim):
    sim.pages = {"/": "<p>Soon</p>"}
    run = sim.crawl(JOB)
    assert run.status == "failed" and "repair" not in run.error and not path(sim).exists()


def test_pages_that_a_run_skips_keep_their_samples(sim):
    sim.pages = shop(range(5))
    sim.crawl(JOB)
    sim.pages = shop(range(7))
    sim.crawl(JOB)
    assert sorted(sim.paths) == ["/", "/5", "/6"] and sorted(kept(sim)) == list("0123456")


def test_a_redesign_that_health_has_not_noticed_yet_displaces_nothing(sim):
    sim.pages = shop(range(30))
    sim.crawl(JOB)
    before = kept(sim)
    sim.pages = shop(range(31), "cost")
    assert sim.crawl(JOB).status == "finished"
    assert kept(sim) == before


def test_an_edit_starts_a_kinds_samples_anew(sim):
    sim.pages = shop(range(9))
    sim.crawl(JOB)
    sim.pages = shop(range(6), "cost")
    sim.crawl(JOB.replace(".price", ".cost"))
    assert sorted(kept(sim)) == list("012345")


def test_a_run_that_is_stopped_and_continued_keeps_pages_of_both_parts(sim):
    sim.pages = shop(range(8))
    job = JOB + "[http]\ndelay = 1"
    crawler = sim.start(job)
    sim.until(lambda: len(sim.paths) > 4)
    crawler.engine.stop()
    sim.finish(crawler)
    assert not path(sim).exists()
    sim.crawl(job)
    assert len(kept(sim)) == 8 and len(kept(sim, "list")) == 1
    assert not list(path(sim).parent.glob(".samples*"))


def test_a_newer_format_is_left_untouched_and_a_damaged_file_is_replaced(sim):
    sim.pages = shop(range(3))
    path(sim).parent.mkdir()
    with zipfile.ZipFile(path(sim), "w") as archive:
        archive.writestr("index.json", '{"version": 2}')
    newer = path(sim).read_bytes()
    assert sim.crawl(JOB).status == "finished" and path(sim).read_bytes() == newer
    with pytest.raises(ConfigError, match="has format 2"):
        samples.load(path(sim))
    path(sim).write_bytes(newer[:20])
    with pytest.raises(samples.DamagedSamples):
        samples.load(path(sim))
    sim.crawl(JOB, fresh=True)
    assert len(kept(sim)) == 3


def test_they_can_be_turned_off(sim):
    sim.pages = shop(range(3))
    sim.crawl('extensions = [{ use = "samples", enabled = false }]' + JOB)
    assert not path(sim).exists()


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_a_secret_is_masked_in_any_encoding(sim, monkeypatch, encoding):
    monkeypatch.setenv("KEY", "密码f3A9c27Be61d40aa")
    body = "<h1>绿茶</h1><p>密码f3A9c27Be61d40aa</p>".encode(encoding)
    sim.pages = {"/": Reply(body, headers={"Content-Type": f"text/html; charset={encoding}"})}
    crawler = sim.start('pages.p.fields.t = "h1"\nhttp.params.key = { env = "KEY" }')
    sim.finish(crawler)
    text = kept(sim, "p")[""].to_response(crawler.settings).text
    assert "绿茶" in text and "f3A9" not in text


def changes(sim, text):
    """What `crawld test` would find, with this as the job."""
    job = sim.start(text, name="other", paused=True).settings
    kinds = samples.load(path(sim))
    return [page for kind in kinds for page in compare_kind(job, kind, kinds[kind]) if page]


def test_rows_that_would_go_are_told_from_values_that_would_change(sim):
    sim.pages = {
        "/": "".join(f"<li class=c{n % 2}><b>{n}</b><i>{n} hours ago</i>" for n in range(4))
    }
    job = 'pages.p = { each = "li", fields = { n = "b", at = { css = "i", type = "date" } } }'
    sim.crawl(job)
    [page] = changes(sim, job.replace('"li"', '".c0"'))
    assert [item["n"] for item in page.lost_items] == ["1", "3"] and not page.values


def test_an_edit_of_a_call_is_seen(sim):
    sim.pages = {"/": "<h1>Tea</h1>"}
    job = 'pages.p.fields = { a = "h1", b = { css = "h1", call = "string:capwords" } }'
    sim.crawl(job)
    [page] = changes(sim, job.replace("string:capwords", "builtins:len"))
    assert page.values == [("b", "Tea", 3)]
