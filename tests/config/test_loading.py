import contextlib
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawld.config import job_from_dict, load_job, load_settings, paths
from crawld.config.schema import job_schema
from crawld.exceptions import ConfigError

START = 'start = "https://example.org/"\n'
SHOP = """\
start = ["https://例子.example/书/{1..3}", { url = "https://a.example/", post_form = { n = 1 } }]
schedule = "every 90m"
[pages."列表"]
follow = { css = "a", kind = "book", allow = '\\d+', carry.rank = "b" }
[pages.book]
revisit = "1d"
key = "rank"
[pages.book.fields]
"标题" = "h1"
price = { css = ["a", "b"], default = [], template = "{rank}: {}" }
cost = { css = "i", type = "float", locale = "de" }
since = { value = 2026-01-05 }
[scope]
hosts = ["*.Example.org", "例子.example:80"]
[http]
max_size = "1.5MB"
"""


def test_shorthands_become_one_shape(load):
    job = load(SHOP, "书店")
    book = job.pages["book"]
    assert job.name == "书店"
    assert [start.post_form for start in job.start] == [None, {"n": "1"}]
    assert job.pages["列表"].follow[0].allow[0].search("p12")[0] == "12"
    assert (book.revisit, book.key, book.fields["标题"].css) == (86400.0, ["rank"], ["h1"])
    assert book.fields["since"].value == "2026-01-05"
    assert job.scope.hosts == ["*.example.org", "xn--fsqu00a.example:80"]
    assert (job.http.max_size, job.http.delay) == (1_572_864, 1.0)


def test_a_file_saved_on_windows_is_the_same_job(load):
    assert load(SHOP.replace("\n", "\r\n").encode("utf-8-sig")) == load(SHOP)


def test_a_dump_loads_as_the_same_job(load):
    job = load(SHOP)
    again = load(job.to_toml())
    assert (again.dump(), again.crawl_hash) == (job.dump(), job.crawl_hash)
    assert tomllib.loads(job.to_toml())["http"]["timeout"] == "1m"


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("1..3", "1..4", True),
        ('"h1"', '"h2"', True),
        ("*.Example", "*.other", True),
        ('"h1"', '{ css = ["h1"], many = false }', False),
        ("90m", "2h", False),
        ("1.5MB", "2MB", False),
    ],
)
def test_the_crawl_hash_follows_what_is_crawled(load, old, new, changes):
    assert (load(SHOP).crawl_hash != load(SHOP.replace(old, new)).crawl_hash) == changes


def test_defaults_merge_key_by_key_and_keep_their_own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN", "from env")
    (tmp_path / "ca.pem").touch()
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom file\r\n")
    (tmp_path / "crawld.toml").write_text("""
        [defaults]
        keep_runs = 3
        scope.deny = ["a"]
        [defaults.http]
        delay = 5
        per_host = 7
        ca_file = "ca.pem"
        auth = { user = "a", password = "b" }
        headers = { Accept = "a", A = { file = "token" }, B = { file = "token" } }
    """)
    http = {"delay": 0, "auth": {"bearer": "c"}, "headers": {"accept": "b", "B": {"env": "OWN"}}}
    data = {"start": "http://a/", "http": http, "scope": {"deny": []}}
    job = job_from_dict(data, "job", tmp_path / "elsewhere", load_settings(tmp_path).defaults)
    assert (job.keep_runs, job.http.delay, job.http.per_host, job.scope.deny) == (3, 0, 7, [])
    assert (job.http.ca_file, job.http.auth.user) == (tmp_path / "ca.pem", None)
    headers = {name: value.reveal() for name, value in job.http.headers.items()}
    assert headers == {"accept": "b", "A": "from file", "B": "from env"}


def test_no_secret_shows_in_a_dump(load, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    job = load("""
        [[start]]
        url = "https://me:hunter2@a.example/?api_key=hunter2"
        headers.Authorization = "hunter2"
        post_json.user.password = "hunter2"
        [http]
        headers = { X-Api-Key = "hunter2", Other = { env = "SECRET" }, Accept = "text/html" }
        cookies.id = "hunter2"
        auth = { user = "me", password = "hunter2" }
        proxy = ["socks5://me:hunter2@proxy.example:1080"]
        [login]
        url = "https://a.example/login"
        fields.pin = "hunter2"
        [[outputs]]
        format = "webhook"
        url = "https://hooks.example/hunter2"
        [[pipelines]]
        use = "a:B"
        options = { db = "postgres://me:hunter2@db/x", a = { env = "SECRET" }, token = "hunter2" }
    """)
    shown = [job.to_toml(), repr(job), str(job), repr(job.start), f"{job.http.auth.password}"]
    assert "hunter2" not in "".join(shown)
    assert all(kept in shown[0] for kept in ("text/html", "proxy.example", '{ env = "SECRET" }'))
    assert job.pipelines[0].options["a"].reveal() == job.http.auth.password.reveal() == "hunter2"


@pytest.mark.parametrize(
    "text",
    [
        'sitemaps = "ftp://me:hunter2@a/"',
        'sitemaps = "me:hunter2@a/"',
        'sitemaps = "http://me:hunter2/x@a/"',
        'http.proxy = "me:hunter2@a"',
        'http.auth = "me:hunter2"',
        'http.auth.bearer = "hunter2\\n"',
        'http.auth.bearer = ["hunter2"]',
        'http.cookies = "id=hunter2"',
        'http.headers = "Authorization: hunter2"',
        'scope.hosts = "me:hunter2@a"',
        'outputs = { format = "webhook", url = "hooks.example/hunter2" }',
        "password = hunter2",
    ],
)
def test_no_secret_shows_in_an_error(problems, text):
    assert "hunter2" not in "".join(problems(START + text))


_SCHEMA = job_schema()
_KEYS = sorted({key for one in (_SCHEMA, *_SCHEMA["$defs"].values()) for key in one["properties"]})
_ANYTHING = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*_KEYS, "env", "file"]), inner, max_size=3)
    ),
    max_leaves=5,
)
_PLACES = {
    (): _SCHEMA,
    ("pages", "a"): "Page",
    ("pages", "a", "follow"): "FollowRule",
    ("pages", "a", "fields", "x"): "FieldRule",
    ("start",): "Start",
    ("outputs",): "Output",
    ("pipelines",): "Component",
    **{(name,): name.title() for name in ("http", "scope", "login", "limits", "checks", "log")},
}
_KEY_PATHS = [
    (*place, key)
    for place, model in _PLACES.items()
    for key in (_SCHEMA["$defs"][model] if place else model)["properties"]
]


@settings(max_examples=600)
@given(st.sampled_from(_KEY_PATHS), _ANYTHING)
def test_any_value_under_any_key_gives_a_job_or_a_config_error(path, value):
    for key in reversed(path):
        value = {key: value}
    with contextlib.suppress(ConfigError):
        job = job_from_dict({"start": "http://a/"} | value, "job", Path(__file__).parent)
        assert tomllib.loads(job.to_toml()) == job.secrets.mask_data(job.dump())


@given(position=st.integers(0, len(SHOP)), length=st.integers(0, 9), junk=st.binary(max_size=3))
def test_a_damaged_file_gives_a_job_or_an_error_that_names_it(
    tmp_path_factory, position, length, junk
):
    path, text = tmp_path_factory.getbasetemp() / "damaged.toml", SHOP.encode()
    path.write_bytes(text[:position] + junk + text[position + length :])
    try:
        assert load_job(path).name == "damaged"
    except ConfigError as error:
        assert all(line.startswith(str(path)) for line in str(error).splitlines())


def test_only_plain_toml_files_are_jobs(tmp_path):
    for name in ["新闻.toml", "a.toml", "crawld.toml", ".#a.toml", "a.toml~", "a.toml.swp"]:
        (tmp_path / name).touch()
    (tmp_path / "folder.toml").mkdir()
    assert [path.name for path in paths.job_files(tmp_path)] == ["a.toml", "新闻.toml"]


def test_the_state_directory_comes_from_the_first_place_that_names_one(tmp_path, monkeypatch):
    monkeypatch.delenv("CRAWLD_STATE", raising=False)
    monkeypatch.setenv("STATE_DIRECTORY", "/one:/two")
    assert paths.state_dir(None, tmp_path) == Path("/one")
    (tmp_path / "crawld.toml").write_text('state_dir = "data"')
    assert paths.state_dir(None, tmp_path) == tmp_path / "data"
    monkeypatch.setenv("CRAWLD_STATE", "/env")
    assert paths.state_dir(None, tmp_path) == Path("/env")
    assert paths.state_dir("/flag", tmp_path) == Path("/flag")


def test_finding_directories_imports_no_heavy_library():
    code = (
        "import sys, crawld.config.paths; sys.exit(bool({'pydantic', 'twisted'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
