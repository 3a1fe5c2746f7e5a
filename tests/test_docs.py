"""The manual and the help texts, held to the code."""

import json
import re
import tomllib
from pathlib import Path

import click
import pytest

from crawld import signals
from crawld.cli import main
from crawld.config import job_from_dict
from tests.support.daemon import RunningDaemon
from tests.support.site import page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text(), re.DOTALL)


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    prose = re.sub(r"`[^`\n]*`", "", path.read_text())
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    listed = set(
        re.findall(r"\]\((docs/.*?\.md)\)", PAGES[0].read_text().partition("## Manual")[2])
    )
    assert listed == {str(path.relative_to(ROOT)) for path in PAGES[1:]}


@pytest.mark.parametrize("name", ["README.md", "docs/repeating.md", "docs/changes.md"])
def test_the_job_on_the_page_is_valid(name, tmp_path):
    [text] = blocks(name, "toml")
    assert job_from_dict(tomllib.loads(text), "books", tmp_path).pages["list"].follow


def test_the_job_of_the_readme_starts_at_once_and_sees_a_change_of_price(project, serve):
    pages = {"/books/": '<article><h3><a href="1">红楼梦</a></h3></article>'}
    site = serve(pages | {"/books/1": lambda _: f'<h1>红楼梦</h1><p class="price">¥{price}</p>'})
    [text] = blocks("README.md", "toml")
    project.write("job.toml", text.replace("https://shop.example", site.url) + "[http]\ndelay = 0")
    price = "59.70"
    daemon = RunningDaemon(project)
    daemon.wait_for(run=1, outcome="finished")
    price = "45.00"
    daemon.ask("start", "job")
    daemon.wait_for(run=2, outcome="finished")
    [item] = map(json.loads, (project.directory() / "latest/items.jsonl").read_text().splitlines())
    assert (item["price"], item["_change"]) == (45.0, "changed")


def test_the_spider_and_the_pipeline_of_the_manual_work(project, serve):
    quotes = '<p class="quote">Short</p><p class="quote">学而时习之，不亦说乎？</p>'
    site = serve({"/": page("1") + '<a class="next" href="/2">', "/2": quotes})
    for code in blocks("docs/extending.md", "python"):
        project.write(code.split()[1], code)
    job = "".join(blocks("docs/extending.md", "toml")).replace("https://quotes.example", site.url)
    [item] = project.run(job).items
    assert (item["text"], item["page"]) == ("学而时习之，不亦说乎？", 2)


def test_every_signal_is_in_the_manual():
    manual = (ROOT / "docs/extending.md").read_text()
    assert [name for name in signals.NAMES if f"`{name}`" not in manual] == []


def test_every_help_has_an_example():
    context = click.Context(main)
    for name in main.list_commands(context):
        text = main.get_command(context, name).get_help(context)
        assert re.search(rf"Examples?:\n.*crawld {name}", text, re.DOTALL), name


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("crawld sta", ["status", "start"]),
        ("crawld pause 新", ["新闻"]),
        ("crawld runs b", ["books"]),
    ],
)
def test_the_shell_completes_commands_and_job_names(project, words, offered):
    for name in ("books", "新闻"):
        project.job('start = "http://127.0.0.1/"', name)
    position = str(len(words.split()) - 1)
    project.env |= {
        "_CRAWLD_COMPLETE": "bash_complete",
        "COMP_WORDS": words,
        "COMP_CWORD": position,
    }
    assert project.crawld().stdout.split() == [f"plain,{name}" for name in offered]
