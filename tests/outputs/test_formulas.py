"""A CSV cell is no formula, whichever separator a spreadsheet splits the file on."""

import csv
import json

import pytest

from crawld.outputs.sinks.csv import cell
from tests.outputs.helpers import give, read, sink

FORMULAS = ["=1+1", "+1+1", "-2+3", "@SUM(A1)", "＝1", ' "=A1"', "- cmd|'/c calc'!A0", "+ SUM(A1)"]


@pytest.mark.parametrize("separator", ",;\t|")
def test_no_cell_begins_a_formula(tmp_path, separator):
    texts = [f"z{before}{one};" for before in ";\t|\n\r" for one in FORMULAS]
    give(sink(tmp_path, "csv"), *({"a": "1", "b": text, "c;=1": [text]} for text in texts))
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [one for row in csv.reader(file, delimiter=separator) for one in row]
    assert [one for one in cells if one.lstrip(' "').startswith(tuple("=+-@＝"))] == []
    rows = read(tmp_path / "out.csv")
    assert [json.loads(row["c;'=1"]) for row in rows] == [[text] for text in texts]


@pytest.mark.parametrize(
    "text",
    ["a; b", "3;-4.5;+7", "a=1;b=2", "List:\n- milk (2 l)\n- 5 eggs!", "a|b\n|---|:-:|", "x; - y"],
)
def test_ordinary_text_is_not_changed(text):
    assert cell(text) == text


def test_a_cell_with_another_separator_is_quoted(tmp_path):
    give(sink(tmp_path, "csv"), {"a": "x;y", "b": "x\ty", "c": "x y"})
    assert b'"x;y","x\ty",x y,' in (tmp_path / "out.csv").read_bytes()
