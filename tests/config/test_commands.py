import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

from crawld.cli import main
from crawld.config import load_job, paths

START = 'start = "https://example.org/"\n'
ETC = Path(__file__).parents[2] / "etc"


@pytest.fixture
def crawld(project):
    return lambda *words, **env: CliRunner().invoke(main, [*map(str, words)], env=project.env | env)


def test_check_reports_every_file_of_the_config_directory(project):
    project.write("crawld.toml", "max_runing = 2")
    project.write("bad.toml", "strat = 1")
    project.write("新闻.toml", START)
    done = project.crawld("check")
    assert (done.returncode, done.stdout) == (2, f"{project.etc}/新闻.toml: ok\n")
    assert "crawld.toml:1: max_runing: unknown key" in done.stderr
    assert "bad.toml:1: strat: unknown key" in done.stderr
    assert not project.state.exists()


def test_check_imports_all_the_python_that_a_job_names(project, crawld):
    project.write("mine.py", "1 / 0")
    project.write("job.toml", START + 'pipelines = "absent:A"\n[pages.a.fields]\nx.call = "mine:f"')
    done = crawld("check")
    assert done.exit_code == 2
    assert "job.toml:2: pipelines: there is no " in done.stderr
    assert "job.toml:4: pages.a.fields.x.call: cannot import mine: " in done.stderr


def test_check_builds_the_plug_ins(project, crawld):
    project.write("mine.py", "class A:\n    def process_request(self, request): pass")
    path = project.write("job.toml", START + 'middlewares = { use = "mine:A", after = "retyr" }')
    done = crawld("check", path)
    assert (done.exit_code, done.stderr.startswith(str(path))) == (2, True)
    assert "retyr" in done.stderr


def test_check_says_when_there_is_no_browser(project, crawld):
    project.write("job.toml", START + "[pages.a]\nrender = true")
    assert "job.toml:3: pages.a.render: needs Chromium" in crawld("check", PATH="/none").stderr


def test_check_does_not_pass_what_is_not_there(project, crawld):
    assert [crawld("check").exit_code, crawld("check", project.etc / "a.toml").exit_code] == [2, 2]


def test_new_writes_a_job_that_crawls(project, crawld, serve):
    site = serve({"/": '<h1>甲</h1><a href="/b">b</a>', "/b": "<h1>乙</h1>"})
    project.write("crawld.toml", "defaults.http.delay = 0")
    assert crawld("new", "书店", site.url).exit_code == 0
    assert project.run(name="书店").values("heading") == ["乙", "甲"]


def test_new_keeps_the_url_as_text_and_never_overwrites(project, crawld):
    url = 'https://example.org/?q="a"\\{1..2}'
    crawld("new", "job", url)
    assert crawld("new", "job", "https://other.example/").exit_code == 1
    assert load_job(project.etc / "job.toml").start[0].url == url


@pytest.mark.parametrize(
    ("name", "url"), [("a", "example.org"), ("../a", "http://a/"), ("crawld", "http://a/")]
)
def test_new_refuses_a_bad_name_or_url(project, crawld, name, url):
    assert crawld("new", name, url).exit_code == 2
    assert not list(project.root.rglob("*.toml"))


def test_a_first_job_makes_a_config_directory_that_later_commands_find(
    project, crawld, monkeypatch
):
    monkeypatch.chdir(project.etc)
    monkeypatch.setattr(paths, "SYSTEM_DIR", project.root / "absent")
    crawld("new", "first", "https://example.org/", CRAWLD_CONFIG=None)
    assert "etc/first.toml: ok" in crawld("check", CRAWLD_CONFIG=None).stdout


def test_show_fills_in_defaults(project, crawld):
    project.write("crawld.toml", "defaults.http.delay = 90")
    project.write("books.toml", START)
    http = tomllib.loads(crawld("show", "books").stdout)["http"]
    assert (http["delay"], http["per_host"]) == ("1m30s", 2)
    assert "did you mean 'books'" in crawld("show", "book").stderr


def test_the_schema_accepts_the_examples_and_refuses_mistakes(crawld):
    schema = json.loads(crawld("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    examples = list(ETC.glob("examples/*.toml"))
    assert examples
    for path in examples:
        validator.validate(tomllib.loads(path.read_text()))
    for mistake in [
        "strat = 1",
        'http.delay = "soon"',
        'pages.a.fields.x.type = "nr"',
        "start=[1]",
    ]:
        assert not validator.is_valid(tomllib.loads(mistake))


@pytest.mark.parametrize("verb", ["run", "try", "show"])
def test_a_job_may_be_given_by_name(project, serve, verb):
    site = serve({"/": "<title>首页</title>"})
    project.job(f'start = "{site.url}/"', name="新闻")
    assert project.crawld(verb, "新闻").returncode == 0
    assert ("/" in site.paths) == (verb != "show")
    missing = project.crawld(verb, "旧闻")
    assert (missing.returncode, "there is no job '旧闻'" in missing.stderr) == (2, True)
