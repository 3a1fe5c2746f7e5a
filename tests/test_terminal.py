"""Scraped control characters do not reach a terminal."""

import json

from click.testing import CliRunner

from crawld.cli import main
from crawld.util.text import printable, printable_json

CONTROLS = "\x1b\x07\x7f\x9b\x9d\u202e\u2066\u200f\u061c"


def test_text_in_any_script_is_left_as_it_is():
    text = "中\u3000文 می\u200cخواهم 1\xa0€ 👩\u200d💻"
    assert printable(text) == text and printable_json(text.encode()) == text.encode()
    assert printable("\x1b[2J\n\u202e\udc80", keep="\n") == "\\x1b[2J\n\\u202e\\udc80"


def test_no_command_prints_them_and_json_keeps_its_values(project, serve):
    title = f"甲{CONTROLS}乙"
    site = serve({"/": json.dumps({"title": title})})
    project.write("raising.py", "def on(value):\n    raise ValueError(value)")
    done = project.run(f"""
        start = "{site.url}/"
        pages.p.fields.title.json = "title"
        pages.p.follow = {{ json = "title", template = "/?a", carry.t.json = "title", kind = "q" }}
        pages.q.fields.title = {{ json = "title", call = "raising:on" }}
    """)
    places = ["--config", str(project.etc), "--state", str(project.state)]
    commands = [["export"], ["export", "--current"], ["failed"], ["failed", "--json"]]
    printed = [CliRunner().invoke(main, [*one, "job", *places]).stdout for one in commands]
    assert json.loads(printed[0].splitlines()[0])["title"] == title
    for text in (*printed, done.output, done.log, project.crawld("try", "job").stdout):
        assert "甲" in text and set(text).isdisjoint(CONTROLS)
