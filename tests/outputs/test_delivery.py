import pytest

from crawld.exceptions import ConfigError
from crawld.outputs.delivery import catch_up
from crawld.outputs.destinations import format_of
from crawld.store import layout
from tests.outputs.helpers import flat_site, output, read, titles
from tests.support.reactor import react
from tests.support.simulation import Simulation
from tests.support.site import Reply, page

ALWAYS = 'revisit = "always"\n'


@pytest.fixture
def sim(tmp_path):
    return Simulation(tmp_path, flat_site("a", "b"))


@pytest.fixture
def home(tmp_path):
    (tmp_path / "job").mkdir()
    return tmp_path / "job"


def test_items_are_delivered_while_the_run_goes_on(sim, home):
    sim.pages["/b"] = Reply(page("b"), delay=30)
    crawler = sim.start(output("json"))
    sim.advance(5)
    assert titles(home / "out.json") == ["home", "a"]
    sim.finish(crawler)
    assert titles(home / "out.json") == ["home", "a", "b"]
    assert not sim.clock.calls


def test_paths_take_the_job_and_the_run_and_a_run_without_items_has_a_file(sim, home):
    job = output("csv", "data/{job}-{run}.csv")
    sim.crawl(job)
    sim.pages["/"] = Reply("", 404)
    sim.crawl(job)
    assert titles(home / "data/job-000001.csv") == ["home", "a", "b"]
    assert read(home / "data/job-000002.csv") == []


def test_an_output_takes_only_its_kinds(sim, home):
    sim.crawl(
        'pages.list = { follow = { css = "a", kind = "leaf" }, fields = { top = "h1" } }\n'
        'pages.leaf.fields.title = "h1"' + output("csv", more='kinds = "leaf"')
    )
    assert titles(home / "out.csv") == ["a", "b"]
    assert "top" not in read(home / "out.csv")[0]


def test_an_output_that_is_added_later_gets_the_earlier_runs(sim, home):
    sim.crawl(ALWAYS)
    sim.crawl(ALWAYS + output("jsonl"))
    sim.crawl(ALWAYS + output("jsonl"))
    assert [item["_run"] for item in read(home / "out.jsonl")] == [1, 1, 1, 2, 2, 2, 3, 3, 3]


def test_an_output_in_trouble_is_named_and_catches_up_within_the_run(sim, home):
    sim.pages["/b"] = Reply(page("b"), delay=200)
    (home / "out.csv").mkdir()
    crawler = sim.start(output("csv") + output("json"))
    sim.advance(20)
    problems = {"out.csv": f"cannot write {home / 'out.csv'}: Is a directory"}
    assert crawler.extensions["outputs"].problems == problems
    assert titles(home / "out.json") == ["home", "a"]
    (home / "out.csv").rmdir()
    sim.advance(61)
    assert crawler.extensions["outputs"].problems == {}
    assert "outputs/problems" not in sim.finish(crawler).stats
    assert titles(home / "out.csv") == ["home", "a", "b"]


def test_a_file_in_the_place_of_a_directory_is_named(sim, home):
    (home / "exports").touch()
    run = sim.crawl('[[outputs]]\nformat = "csv"\npath = "exports/out.csv"')
    problem = f"{home / 'exports'} is in the way: it is not a directory"
    assert run.stats["outputs/problems"] == {"exports/out.csv": problem}


def test_keep_runs_spares_what_an_output_has_not_taken(sim, home):
    job = ALWAYS + "keep_runs = 2" + output("csv")
    (home / "out.csv").mkdir()
    for _ in range(4):
        run = sim.crawl(job)
    assert (run.status, list(run.stats["outputs/problems"])) == ("finished", ["out.csv"])
    assert layout.run_numbers(home) == [1, 2, 3, 4]
    (home / "out.csv").rmdir()
    sim.crawl(job)
    assert len(read(home / "out.csv")) == 15
    assert layout.run_numbers(home) == [4, 5]


def test_keep_runs_needs_no_output(sim, home):
    for _ in range(3):
        sim.crawl("keep_runs = 1")
    assert layout.run_numbers(home) == [3]


def test_an_output_catches_up_while_the_job_is_at_rest(sim, home):
    (home / "out.sqlite").mkdir()
    for _ in range(2):
        crawler = sim.start(ALWAYS + "keep_runs = 1" + output("sqlite"))
        sim.finish(crawler)

    def at_rest():
        return react(lambda reactor: catch_up(crawler.settings, reactor, home))

    assert list(at_rest()) == ["out.sqlite, table items"]
    (home / "out.sqlite").rmdir()
    assert at_rest() == at_rest() == {}
    assert titles(home / "out.sqlite") == ["home", "a", "b"] * 2
    assert layout.run_numbers(home) == [2]


def test_emptying_items_jsonl_during_a_run_costs_an_output_nothing(sim, home):
    sim.pages["/b"] = Reply(page("b"), delay=30)
    crawler = sim.start(output("json"))
    sim.advance(5)
    (home / "latest/items.jsonl").write_bytes(b"")
    sim.finish(crawler)
    assert titles(home / "out.json") == ["home", "a", "b"]


def test_a_cursor_of_a_newer_format_is_refused_untouched_and_holds_its_runs(sim, home):
    job = ALWAYS + "keep_runs = 1" + output("json")
    sim.crawl(job)
    (cursor,) = (path for path in (home / ".outputs").iterdir() if not path.suffix)
    cursor.write_text('{"version": 2}\n')
    assert "has format 2" in sim.crawl(job).stats["outputs/problems"]["out.json"]
    assert cursor.read_text() == '{"version": 2}\n'
    assert layout.run_numbers(home) == [1, 2]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (output("jsonl", "latest/items.jsonl"), "own files"),
        (output("jsonl", "runs/{run}/items.jsonl"), "own files"),
        (output("sqlite", "../{job}/state.db"), "own files"),
        (output("csv", "x") + output("json", "./x"), "two outputs"),
    ],
)
def test_a_path_that_would_spoil_another_file_is_refused(sim, outputs, message):
    with pytest.raises(ConfigError, match=message):
        sim.start(outputs)


def test_the_file_of_a_run_is_known_by_its_extension():
    names = {"a.CSV": "csv", "a.jl": "jsonl", "a.db": "sqlite", "a.warc.gz": "warc"}
    assert {name: format_of(name) for name in names} == names
    with pytest.raises(ConfigError, match=r"a\.xls: the name must end in one of \.jsonl"):
        format_of("a.xls")


@pytest.mark.parametrize("name", ["书 {run}.csv", "items.sqlite"])
def test_the_file_of_a_run_holds_that_run_only(project, serve, name):
    site = serve(flat_site("a"))
    project.run(f'start = "{site.url}/"', "-o", name)
    site.pages["/a"] = page("changed")
    assert project.run(None, "--fresh", "-o", name).code == 0
    assert titles(project.root / name) == ["home", "changed"]
