"""Whose limits hold on a host that jobs share, and what the operator is told of it."""

from itertools import pairwise

import pytest

from tests.support.daemon import PlainSocket, RunningDaemon
from tests.support.site import Reply, page

CRAWL_DELAY = "http://site.test/robots.txt (Crawl-delay)"


def start(sim, name, http):
    return sim.start(f'start = "http://site.test/{name}{{1..500}}"\n[http]\n{http}', name=name)


def gaps_of_the_next(sim, count):
    sim.fetches.clear()
    sim.until(lambda: len(sim.fetches) > count)
    return {round(later.time - earlier.time, 1) for earlier, later in pairwise(sim.fetches)}


@pytest.mark.parametrize(
    ("asked", "jobs", "causes"),
    [
        (5, ["delay = 2", "delay = 0"], [[CRAWL_DELAY], [CRAWL_DELAY]]),
        (5, ["delay = 2\nper_host = 1", "delay = 0\nrobots = false"], [[CRAWL_DELAY]] * 2),
        (1, ["delay = 2", "delay = 0"], [[], ["a"]]),
        (0, ["delay = 1", "delay = 3", "delay = 0"], [["b"], [], ["b"]]),
        (0, ["delay = 0\nper_host = 2", "delay = 0\nper_host = 1"], [["b"], []]),
        (0, ["delay = 0.1", "delay = 0\nautothrottle = true"], [["b (autothrottle)"]] * 2),
    ],
)
def test_only_the_limit_that_holds_is_named(sim, asked, jobs, causes):
    robots = f"User-agent: *\nCrawl-delay: {asked}"
    sim.pages = {"/robots.txt": robots, "*": Reply(page("x"), delay=0.5)}
    crawlers = [start(sim, name, http) for name, http in zip("abc", jobs, strict=False)]
    gaps_of_the_next(sim, 12)
    assert [crawler.internals.slowed_by() for crawler in crawlers] == causes


@pytest.mark.parametrize("strict", ["delay = 5\nrobots = false", "delay = 0"])
def test_a_paused_job_sets_no_limit_until_it_resumes(sim, strict):
    sim.pages = {"/robots.txt": "User-agent: *\nCrawl-delay: 5", "*": page("x")}
    slow, quick = start(sim, "slow", strict), start(sim, "quick", "delay = 1\nrobots = false")
    sim.advance(20)
    assert gaps_of_the_next(sim, 4) == {5}
    slow.engine.pause()
    assert (quick.internals.slowed_by(), slow.internals.slowed_by()) == ([], [])
    assert gaps_of_the_next(sim, 4) == {1}
    slow.engine.unpause()
    assert gaps_of_the_next(sim, 4) == {5}


def test_a_crawl_delay_outlasts_another_job_that_ends(sim):
    sim.pages = {"/robots.txt": "User-agent: *\nCrawl-delay: 5", "*": page("x")}
    start(sim, "polite", "delay = 0")
    brief = start(sim, "brief", "delay = 0\nrobots = false")
    sim.advance(20)
    brief.engine.stop()
    sim.finish(brief)
    assert sim.runtime.politeness.host("site.test").delay == 5


def test_tune_says_what_overrules_it(project, serve):
    site = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 30", "*": page("x")})
    project.job(f'start = "{site.url}/{{1..9}}"\n[http]\nper_host = 3', "a")
    project.job(f'start = "{site.url}/{{1..9}}"\n[http]\nper_host = 4', "b")
    daemon = RunningDaemon(project)
    cause = f"{site.url}/robots.txt (Crawl-delay)"
    daemon.wait_for("a", slowed_by=[cause])
    daemon.wait_for("b", slowed_by=[cause])
    with PlainSocket(daemon.console_port) as console:
        console.log_in(daemon.password)
        answer = console.run('tune("b", delay=0.5, per_host=8)')
        assert f"but 127.0.0.1 is held to delay = 30 by {cause}" in answer
        assert "but 127.0.0.1 is held to per_host = 3 by a" in answer
        assert "but" not in console.run('tune("b", delay=40, per_host=1)')
