"""Each page that the manual shows gives the items that it shows, with the fields beside it."""

import json
import re
from pathlib import Path

import pytest

from tests.fields.reading import read

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.compile(r"```(html|csv)\n([^`]*)```\s*```toml\n([^`]*)```.*?```json\n([^`]*)```", re.S)


@pytest.mark.parametrize("name", ["extracting", "expressions", "content"])
def test_the_examples_give_what_they_show(name):
    text = (DOCS / f"{name}.md").read_text()
    examples = EXAMPLE.findall(text)
    assert len(examples) == text.count("```json") > 0
    for format, body, kind, items in examples:
        kind = re.sub(r"\[pages\.\w+", "[pages.page", kind).removeprefix("[pages.page]")
        assert read(kind, body, f"text/{format}; charset=utf-8").items == json.loads(items)
