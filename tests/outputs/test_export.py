import openpyxl
import orjson
import pytest
from click.testing import CliRunner

from crawld.cli import main
from crawld.config import job_from_dict
from crawld.outputs import workbook
from crawld.outputs.whole_file import write_items
from tests.outputs.helpers import flat_site, read, titles
from tests.support.simulation import Simulation
from tests.support.site import page


@pytest.fixture
def export(tmp_path, monkeypatch):
    """`crawld export`, on a job whose second run has changed a title."""
    sim = Simulation(tmp_path / "state/jobs", flat_site("a"))
    sim.crawl()
    sim.pages["/a"] = page("甲")
    sim.crawl(fresh=True)
    monkeypatch.chdir(tmp_path)
    arguments = ["export", "job", "--state", "state", "--config", "etc"]
    return lambda *more: CliRunner().invoke(main, [*arguments, *more])


def sheets(path):
    return {sheet.title: list(sheet.iter_rows()) for sheet in openpyxl.load_workbook(path)}


def as_workbook(path, *items):
    job = job_from_dict({"start": "http://site.test/"}, "job", path.parent)
    assert write_items(path, map(orjson.dumps, items), job) == len(items)
    return sheets(path)


def values(rows):
    return [[cell.value for cell in row] for row in rows]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv.gz", "a.sqlite"])
def test_it_writes_all_runs_one_run_or_the_current_items(export, tmp_path, name):
    assert export("-o", name).output == f"Wrote 4 items to {name}.\n"
    assert titles(tmp_path / name) == ["home", "a", "home", "甲"]
    export("--run", "1", "-o", name)
    assert titles(tmp_path / name) == ["home", "a"]
    export("--current", "-o", name)
    assert titles(tmp_path / name) == ["home", "甲"]


def test_it_prints_one_run_and_writes_a_workbook(export, tmp_path):
    lines = export("--run", "2", "-o", "-").stdout.splitlines()
    assert [orjson.loads(line)["title"] for line in lines] == ["home", "甲"]
    export("--run", "2", "-o", "a.xlsx")
    rows = values(sheets(tmp_path / "a.xlsx")["items"])
    assert [row[rows[0].index("title")] for row in rows] == ["title", "home", "甲"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.xlsx", "state"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--run", "3", "-o", "a.csv"], "job has no run 3: it has runs 1 to 2"),
        (["--run", "1", "--current"], "not both"),
        (["-o", "a.warc"], "holds pages, not items"),
        (["-o", "a.xls"], "the name must end in one of"),
        (["-o", "state/jobs/job/latest/items.jsonl"], "one of the job's own files"),
    ],
)
def test_bad_usage_is_named_and_writes_nothing(export, tmp_path, arguments, message):
    done = export(*arguments)
    assert (done.exit_code, message in done.output) == (2, True), done.output
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
    assert len(read(tmp_path / "state/jobs/job/latest/items.jsonl")) == 2


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "{=A1}", "007", " 茶\n", "http://site.test/", "<r><t>x</t></r>", "<r>&</r>"]
    others = [7, 1.5, True, 10**15 + 1, ["a"]]
    rows = as_workbook(tmp_path / "a.xlsx", *({"=名": value} for value in texts + others))["items"]
    cells = [row[0] for row in rows]
    assert [one.value for one in cells] == [
        "=名",
        *texts,
        7,
        1.5,
        True,
        "1000000000000001",
        '["a"]',
    ]
    assert "".join(one.data_type for one in cells) == "s" * 8 + "nnbss"


def test_control_characters_are_written_as_excel_escapes_them(tmp_path):
    rows = as_workbook(tmp_path / "a.xlsx", {"v": "a\0b\x1b\uffff"})["items"]
    assert rows[1][0].value == "a_x0000_b_x001B__xFFFF_"


def test_what_a_cell_or_a_sheet_cannot_hold_goes_on_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 2)
    long = "长😀" * 15_000
    book = as_workbook(tmp_path / "a.xlsx", {"n": 1}, {"n": 2}, {"n": 3, "text": long})
    assert [[row[0].value for row in rows] for rows in book.values()] == [["n", 1, 2], ["n", 3]]
    headings, row = values(book["items 2"])
    assert (headings[:3], row[1] + row[2]) == (["n", "text", "text (2)"], long)
    assert len(row[1].encode("utf-16-le")) <= 2 * 32_767


def test_fields_beyond_the_limit_go_together(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_COLUMNS", 1)
    headings, row = values(as_workbook(tmp_path / "a.xlsx", {"a": 1, "b": 2})["items"])
    assert (headings[:2], row[:2]) == (["a", "_extra"], [1, '{"b":2}'])
