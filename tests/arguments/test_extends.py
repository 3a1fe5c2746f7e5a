import tomllib

import pytest

from crawld.config import job_from_dict, load_job, load_settings
from crawld.exceptions import ConfigError

BASE = """
    start_file = "urls.txt"
    [args]
    city = "a"
    page = 1
    [pages.list]
    follow = { kind = "book" }
    [pages.book.fields]
    file = ".download"
    [http]
    delay = 3
    auth = { bearer = { file = "token" } }
    """


@pytest.fixture
def write(project):
    (project.etc / "common").mkdir()
    project.write("common/urls.txt", "http://a.test/\n")
    project.write("common/token", "sesame")
    project.write("common/shop.toml", BASE)
    return project.write


def error_of(path):
    with pytest.raises(ConfigError) as error:
        load_job(path)
    return str(error.value).replace(f"{path.parent}/", "")


def test_bases_lie_between_the_defaults_and_the_job(project, write):
    write("crawld.toml", "[defaults.http]\ndelay = 9\nretries = 7")
    write("common/books.toml", 'extends = "shop.toml"\nargs.page = 2')
    text = 'extends = "common/books.toml"\n[pages.book.fields]\ntitle = "h1"\n[args]\ncity = "b"'
    job = load_job(write("job.toml", text), load_settings(project.etc).defaults)
    assert (list(job.pages), list(job.pages["book"].fields)) == (
        ["list", "book"],
        ["file", "title"],
    )
    assert (job.http.delay, job.http.retries, job.args) == (3, 7, {"city": "b", "page": 2})
    assert (job.start_file, job.http.auth.bearer.reveal()) == (
        project.etc / "common/urls.txt",
        "sesame",
    )
    assert [path.name for path in job.bases] == ["books.toml", "shop.toml"]
    shown = job_from_dict(tomllib.loads(job.to_toml()), "job", project.etc)
    assert (shown.crawl_hash, shown.bases) == (job.crawl_hash, ())


def test_a_bases_python_is_found_beside_it(write):
    write("common/tools.py", "ANSWER = 42")
    assert load_job(write("job.toml", 'extends = "common/shop.toml"')).load("tools:ANSWER") == 42


def test_a_mistake_is_placed_in_the_file_that_makes_it(write):
    write("common/shop.toml", BASE.replace("delay", "dealy"))
    path = write("job.toml", 'extends = "common/shop.toml"\n[http]\nretries = "x"')
    assert error_of(path).splitlines() == [
        "common/shop.toml:11: http.dealy: unknown key; did you mean 'delay'? "
        "(as a base of job.toml)",
        "job.toml:3: http.retries: must be a whole number, without quotes",
    ]


def test_a_circle_or_a_missing_base_is_one_error(write):
    write("common/a.toml", '\nextends = "../job.toml"')
    assert error_of(write("job.toml", 'extends = "common/a.toml"')) == (
        "common/a.toml:2: extends: goes round in a circle: job.toml -> a.toml -> job.toml"
    )
    assert error_of(write("job.toml", 'extends = "common/shops.toml"')) == (
        "job.toml:1: extends: there is no file common/shops.toml; did you mean 'shop.toml'?"
    )


def test_a_circle_of_run_after_is_one_error(write):
    write("b.toml", 'run_after = "c"')
    write("common/after.toml", 'run_after = "a"')
    write("c.toml", 'extends = "common/after.toml"')
    assert error_of(write("a.toml", 'start = "http://a/"\nrun_after = "b"')) == (
        "a.toml:2: run_after: goes round in a circle: a -> b -> c -> a"
    )


@pytest.mark.parametrize("line", ['extends = "a"', 'run_after = "a"', 'start_from = { job = "a" }'])
def test_the_defaults_refuse_what_belongs_to_one_job(project, line):
    project.write("crawld.toml", f"[defaults]\n{line}")
    with pytest.raises(ConfigError, match="cannot have a default"):
        load_settings(project.etc)


@pytest.mark.parametrize(
    ("base", "own", "whole"),
    [
        ('"h1"', "{ required = true }", '{ css = "h1", required = true }'),
        ('["h1", "h2"]', '{ type = "text" }', '{ css = ["h1", "h2"], type = "text" }'),
        ('"h1"', '{ expr = "value.upper()" }', '{ css = "h1", expr = "value.upper()" }'),
        (
            '[{ json = "a" }, "b"]',
            '{ type = "int", default = 0 }',
            '[{ json = "a", type = "int" }, { css = "b", type = "int", default = 0 }]',
        ),
        ('"h1"', '{ json = "name" }', '{ json = "name" }'),
        ('"h1"', '{ expr = "1 + 1" }', '{ expr = "1 + 1" }'),
        ('"h1"', '{ template = "{today}" }', '{ template = "{today}" }'),
    ],
)
def test_a_field_with_no_source_adds_to_the_bases_however_that_is_written(write, base, own, whole):
    head = 'start = "http://a.test/"\npages.p.fields.it = '
    write("common/base.toml", head + base)
    job = load_job(write("job.toml", f'extends = "common/base.toml"\npages.p.fields.it = {own}'))
    assert job.pages == load_job(write("whole.toml", head + whole)).pages
