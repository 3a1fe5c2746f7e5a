import pytest

from crawld.config import load_job
from crawld.exceptions import ConfigError

START = 'start = "https://shop.example/"\n'
FIELDS = '[pages.book.fields]\ntitle = "h1"\n'
CARRY = '[[pages.book.follow]]\ncss = "a"\n[pages.book.follow.carry]\ntitle = "h1"\n'
LOGIN = '[login]\nurl = "https://shop.example/in"\n[login.fields]\nuser = "ann"\n'
TOP = "at the top of the file"


def load(tmp_path, text):
    (path := tmp_path / "job.toml").write_text(START + text)
    return load_job(path)


def test_check_names_the_line_and_the_right_place(project):
    done = project.crawld("check", project.write("job.toml", START + FIELDS + 'revisit = "always"'))
    assert done.returncode == 2
    assert f"job.toml:4: pages.book.fields.revisit: is a setting that belongs {TOP}" in done.stderr


@pytest.mark.parametrize(
    ("table", "line", "place"),
    [
        (FIELDS, 'revisit = "7d"', TOP),
        (FIELDS, 'revisit = "daily"', TOP),
        (FIELDS, 'emit = "changes"', TOP),
        (FIELDS, 'overlap = "queue"', TOP),
        (FIELDS, 'schedule = "@daily"', TOP),
        (FIELDS, 'schedule = "* * * * *"', TOP),
        (FIELDS, 'schedule = "every 15m"', TOP),
        (FIELDS, 'timezone = "UTC"', TOP),
        (FIELDS, 'start_file = "urls.txt"', TOP),
        (FIELDS, 'sitemaps = ["https://shop.example/sitemap.xml"]', TOP),
        (FIELDS, "keep_runs = 3", TOP),
        (FIELDS, "enabled = false", TOP),
        (FIELDS, "http.delay = 2", TOP),
        (FIELDS, 'delay = "2s"', "under [http]"),
        (FIELDS, 'user_agent = "mybot"', "under [http]"),
        (FIELDS, 'encoding = "gbk"', "under [http]"),
        (FIELDS, 'hosts = ["shop.example"]', "under [scope]"),
        (FIELDS, "max_depth = 2", "under [scope]"),
        (FIELDS, "min_items = 5", "under [checks]"),
        (FIELDS, 'key = "title"', "under [pages.book]"),
        (FIELDS, 'each = ".row"', "under [pages.book]"),
        (FIELDS, 'follow = "li.next a"', "under [pages.book]"),
        (FIELDS, 'follow = { css = "a", kind = "book" }', "under [pages.book]"),
        (FIELDS, 'paginate = "page"', "under [pages.book]"),
        (FIELDS, "render = true", "under [pages.book]"),
        (CARRY, 'revisit = "never"', TOP),
        (CARRY, 'kind = "book"', "under [[pages.book.follow]]"),
        ("[http.headers]\n", 'revisit = "always"', TOP),
        ("[http.headers]\n", 'timeout = "30s"', "under [http]"),
        ("[http.cookies]\n", 'schedule = "@daily"', TOP),
        (LOGIN, 'expect = "a.me"', "under [login]"),
        (LOGIN, 'emit = "changes"', TOP),
    ],
)
def test_a_setting_below_a_table_of_free_names_is_refused(tmp_path, table, line, place):
    with pytest.raises(ConfigError) as refusal:
        load(tmp_path, table + line)
    assert f"belongs {place}" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "line",
    [
        'start = ".start"',
        'start = "dtstart"',
        'schedule = "table.times td"',
        'schedule = "hours"',
        'timezone = "tz"',
        'time = "time::attr(datetime)"',
        'pages = "td:nth-child(2)"',
        'level = "span"',
        'key = "isbn"',
        'match = "game"',
        'follow = "span.count"',
        'each = ".price-each"',
        'hosts = ["ul.presenters li", ".host"]',
        'revisit = "meta[name=revisit-after]::attr(content)"',
        'revisit = { css = "always" }',
        '"revisit" = "always"',
        'login = { json = "owner.login" }',
        'scope = "scope"',
    ],
)
def test_a_field_may_have_the_name_of_a_setting(tmp_path, line):
    assert len(load(tmp_path, FIELDS + line).pages["book"].fields) == 2


def test_so_may_what_is_sent_to_the_site(tmp_path):
    job = load(tmp_path, LOGIN + 'timezone = "UTC"\nsubmit = "Go"\n[http.cookies]\nlevel = "info"')
    assert list(job.login.fields) == ["user", "timezone", "submit"]
