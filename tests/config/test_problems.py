import os

import pytest

from crawld.config import cross_checks, load_job, load_settings
from crawld.exceptions import ConfigError

START = 'start = "https://example.org/"\n'
FIELD = "[pages.a.fields]\nx = "
FOLLOW = "[pages.a]\nfollow = "
ROWS = '[pages.a]\neach = "li"\nfields.x = "b"\n'


def test_every_problem_is_listed_at_once_with_its_line_and_key(problems):
    assert problems("""\
        start = "example.org/books"
        shedule = "@daily"

        [pages.list]
        follow = [
          { css = "a.next" },
          # a comment with a ] in it
          { css = "h3 a", kind = "boko" },
        ]

        [pages.book.fields]
        "标题" = { css = "h1", requried = true }

        [[outputs]]
        format = "csv"
        path = "a.csv"

        [[outputs]]
        format = "cvs"
        """) == [
        "job.toml:1: start: 'example.org/books' has no scheme; write 'https://example.org/books'",
        "job.toml:2: shedule: unknown key; did you mean 'schedule'?",
        "job.toml:8: pages.list.follow[2].kind: there is no [pages.boko]; did you mean 'book'?",
        "job.toml:12: pages.book.fields.标题.requried: unknown key; did you mean 'required'?",
        "job.toml:19: outputs[2].format: cannot be 'cvs'; did you mean 'csv'?",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("delay = 2", "delay: unknown key here; it belongs under [http]"),
        ('[http]\nschedule = "@daily"', "it belongs at the top of the file"),
        ('schedule = "61 * * * *"', "bad minute"),
        ('schedule = "daily"', "@daily"),
        ('schedule = "0 0 30 2 *"', "is not valid cron"),
        ('schedule = "every 0s"', "shortest interval"),
        ('timezone = "Asia/Shangai"', "did you mean 'Asia/Shanghai'"),
        ('timezone = "../x"', "unknown time zone"),
        ('revisit = "sometimes"', '"auto", "always", "never" or a duration'),
        ('enabled = "no"', "must be true or false"),
        ("keep_runs = 0", "must be at least 1"),
        ('start_file = "urls.txt"', "there is no file urls.txt"),
        ('sitemaps = "ftp://example.org/s.xml"', "is not an http:// or https:// URL"),
        ('sitemaps = "localhost:8000/s"', "write 'https://localhost:8000/s'"),
        ('sitemaps = "http://a.example/ http://b.example/"', "write several as a list"),
        ('sitemaps = "http://a.example/{1..}"', "{1..} is not a range"),
        ('spider = "shop.py"', '"module:name"'),
        ('spider = "a:B"\n[pages.a]', "spider: cannot be used together with pages"),
        ('[http]\ndelay = "2 seconds"', "is not a duration"),
        ("[http]\ndelay = nan", "a duration is from 0"),
        ("[http]\ntimeout = 0", "must be longer than 0"),
        ('[http]\nmax_size = "big"', "is not a size"),
        ("[http]\nper_host = true", "must be a whole number"),
        ('[http]\nheaders = { A = "b\\r\\nC: d" }', "headers.A: a header cannot hold"),
        ('[http]\nheaders = { "A: b" = "c" }', "holds only ASCII letters"),
        ('[http]\nuser_agent = "a\\nb"', "control character"),
        ('[http]\ncookies = { a = "b; c=d" }', "cannot hold ';'"),
        ('[http]\nauth = { user = "a" }', "{ user, password } or { bearer }"),
        ('[http]\nauth.bearer = { env = "CRAWLD_UNSET" }', "'CRAWLD_UNSET' is not set"),
        ('[http]\nauth.bearer = { file = "token" }', "token cannot be read: No such file"),
        ('[http]\nproxy = "host:3128"', "socks5"),
        ('[http]\nca_file = "ca.pem"', "there is no file ca.pem"),
        ('[http]\nbrowser = "no-such-browser"', "there is no program"),
        ('[http]\nencoding = "klingon"', "unknown encoding"),
        ('[http]\nblocked = { wait = "1m" }', "needs status, css or re"),
        ('[scope]\nhosts = "https://example.org/"', "is not a host"),
        ("[scope]\nallow = ['a', '(']", "scope.allow[2]: '(' is not a valid regex"),
        ('[scope]\nallow = "\\bword"', "single quotes"),
        ("[login]\nfields = {}", "login.url: is required"),
        ('[log]\nevents = ["item_scrapped"]', "did you mean 'item_scraped'"),
        ("[checks]\nmax_drop = 50", "must be at most 1"),
        ("[checks]\nmin_fill = { titel = 0.9 }", "did you mean 'title'"),
        (FIELD + '"a["', "pages.a.fields.x: "),
        (FIELD + '"//h1"', "write xpath ="),
        (FIELD + '{ xpath = "//a[" }', "pages.a.fields.x.xpath: "),
        (FIELD + '{ json = "$.a" }', "leave out the leading '$.'"),
        (FIELD + '{ json = "标题" }', "needs quotes"),
        (FIELD + '{ json = "lenght(a)" }', "did you mean 'length'"),
        (FIELD + '{ css = "a", template = "{" }', "unpaired brace"),
        (FIELD + '{ template = "{y}" }\ny = "b"', "{y} is not an earlier field"),
        (FIELD + '{ css = "a", xpath = "//a" }', "cannot be used together with css"),
        (FIELD + '{ css = "a", from = "url" }', "cannot be used with css"),
        (FIELD + '{ css = "a", format = "%Y" }', 'needs type = "date"'),
        (FIELD + '{ css = "a", type = "date", format = "YYYY" }', "not a strptime format"),
        (FIELD + '{ css = "a", type = "date", locale = "chinese" }', "unknown locale"),
        (FIELD + '{ css = "a", replace = "b" }', "must be two texts"),
        (FIELD + '{ css = "a", name = "b" }', "needs each"),
        (FIELD + '{ css = "a", required = true, default = 0 }', "no effect with a default"),
        (FIELD + "{ value = inf }", "JSON cannot hold inf"),
        (FIELD + "{}", "needs a source"),
        ('[pages.a.fields]\n_url = "a"', "added to every item"),
        (FOLLOW + "{ post_form = {}, post_json = {} }", "together with post_form"),
        (FOLLOW + '{ method = "get", post_json = {} }', "cannot send a body"),
        (FOLLOW + '{ headers.A = { env = "HOME" } }', "cannot be a secret"),
        ('[pages.a]\nwait_for = "b"', "needs render = true"),
        ('[pages.a]\nmatch = "b"', "applies only to sitemaps and listed URLs"),
        ('[pages.a]\npaginate = { param = "p", step = 0 }', "cannot be 0"),
        ('[pages.a]\n[pages.b.fields]\nx = "h1"', "pages.b: nothing leads here"),
        (ROWS + 'key = "y"', "a has no field 'y'"),
        ('emit = "changes"\n' + ROWS, "rows need a key"),
        (ROWS + '[[outputs]]\nformat = "sqlite"\npath = "a"\nmode = "upsert"', "rows need a key"),
        ('[[outputs]]\nformat = "csv"', "outputs[1].path: is required"),
        ('[[outputs]]\nformat = "webhook"', "outputs[1].url: is required"),
        ('[[outputs]]\nformat = "csv"\npath = "{date}"', "may hold {job} and {run}"),
        ('[[outputs]]\nformat = "csv"\npath = "a"\ntable = "b"', 'needs format = "sqlite"'),
        ('[[outputs]]\nformat = "csv"\npath = "a"\nkinds = "b"', "there is no [pages.b]"),
        ('[[pipelines]]\nuse = "a:B"\nbefore = "c"\nafter = "d"', "together with before"),
        ("[pages._a]", "are reserved"),
        (FIELD + '{ css = "a", locale = "de" }', '"int" or "float"'),
        ("```", "remove the lines"),
        ("[http]\ndelay = 2s", "job.toml:3: not valid TOML"),
        ('[scope]\nallow = "\\d+"', "single quotes"),
        ("schedule = “@daily”", "plain ASCII punctuation"),
        ('[pages.a.fields]\n标题 = "h1"', "not ASCII needs quotes"),
        ('[pages.a]\nfields = { x = "a", 标题 = "h1" }', "not ASCII needs quotes"),
        ('[pages.a.fields]\nh1标题 = "h1"', "not ASCII needs quotes"),
        ("[pages.新闻.fields]", "not ASCII needs quotes"),
        ("[pages.a.fields]\nx = 标题", "text needs quotes"),
        ("[http]\nrobots = False", "in lower case"),
        ('[[outputs]]\npath = "a.csv"', "format: is required; choose from jsonl, json, csv"),
        ("a = " + "[" * 40 + "]" * 40, "limit of 32"),
        pytest.param("a = " + "[" * 5000, "limit of 32", id="very deep"),
        pytest.param("".join(f"[pages.k{n}]\n" for n in range(101)), "limit of 100", id="kinds"),
        pytest.param("#" * (1 << 20), "larger than the limit", id="very large"),
    ],
)
def test_a_mistake_gives_one_message_that_names_its_cause(problems, text, expected):
    (message,) = problems(START + text)
    assert expected in message


def test_an_empty_file_says_what_a_job_needs(problems):
    assert problems("")[0].startswith("job.toml: nothing to crawl")


def test_a_flood_of_problems_is_cut_short(problems):
    lines = problems(START + "".join(f"key{n} = 1\n" for n in range(150)))
    assert (len(lines), lines[-1]) == (101, "and 50 more problems")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_a_file_that_is_not_utf8_is_refused_with_the_fix(problems, encoding):
    (message,) = problems((START + '[pages.a.fields]\n"标题" = "h1"').encode(encoding))
    assert "save it as UTF-8" in message


@pytest.mark.parametrize("name", ["..", "-rf", "a\nb", "a\\b", " a", "长" * 70])
def test_a_name_that_is_unsafe_as_a_directory_is_refused(problems, name):
    (message,) = problems(START, name)
    assert "a job name" in message


def test_a_named_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "job.toml")
    with pytest.raises(ConfigError, match="not a regular file"):
        load_job(tmp_path / "job.toml")


def test_a_missing_extra_says_what_to_install(problems, monkeypatch):
    monkeypatch.setattr(cross_checks, "find_spec", lambda name: None)
    assert problems(START + "[pages.a]\nrender = true") == [
        "job.toml:3: pages.a.render: needs the browser extra: pip install '.[browser]' "
        "in crawld's source folder"
    ]


def test_the_problems_of_crawld_toml_are_listed_together(tmp_path):
    (tmp_path / "crawld.toml").write_text(
        '[console]\nprot = 1\n[memory]\nwarn = "2GB"\nlimit = "1GB"\n'
        '[defaults]\nstart = "http://a/"\n[defaults.http]\ndelay = true\n'
    )
    with pytest.raises(ConfigError) as caught:
        load_settings(tmp_path)
    assert [line.split(": ")[:2] for line in str(caught.value).splitlines()] == [
        [f"{tmp_path}/crawld.toml:2", "console.prot"],
        [f"{tmp_path}/crawld.toml:4", "memory.warn"],
        [f"{tmp_path}/crawld.toml:7", "defaults.start"],
        [f"{tmp_path}/crawld.toml:9", "defaults.http.delay"],
    ]


def test_a_default_that_clashes_with_a_job_is_blamed_on_crawld_toml(problems, tmp_path):
    (tmp_path / "crawld.toml").write_text("\n[defaults.checks]\nmin_fill.price = 0.9")
    (message,) = problems(START + "[checks]\nmin_items = 1")
    assert message.startswith("crawld.toml:3: defaults.checks.min_fill.price: no page has")
    assert message.endswith("(as a default for job.toml)")
