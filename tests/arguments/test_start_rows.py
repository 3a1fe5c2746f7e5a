import pytest

from crawld.config import load_job
from crawld.exceptions import ConfigError
from tests.support.site import page

TABLE = 'start = []\nstart_file = { path = "a.csv", template = "http://site.test/{id}?q={名称}" }'
URLS = ["/007?q=%E8%8C%B6%2C%20green", "/a%2Fb?q=x"]
LIST = """
    start = "http://site.test/"
    [pages.list]
    each = "li"
    key = "id"
    fields = { id = "b", link = "a::attr(href)", tags = { css = "i", many = true } }
    """


def rows(*numbers):
    return "".join(f'<li><b>{n}</b><a href="/p/{n}"></a><i>x</i><i>y {n}</i>' for n in numbers)


@pytest.mark.parametrize(
    "content",
    [
        'id,名称\n007,"茶, green"\na/b,x',
        "\ufeff名称;ID ;\r\n茶, green;007;\r\n;;\r\nx; a/b\xa0;\r\n",
        "id\t名称\r007\t茶, green\ra/b\tx\r".encode("utf-16"),
        'sep=;\nOur list; by id\n\nid;名称;note\n="007";茶, green;"two\nlines"\n'
        "id;名称;note\na/b;x\n",
        '```csv\nid,名称\n007,"茶, green"\na/b,x\n```\n',
    ],
    ids=["plain", "semicolons", "utf-16", "title", "fenced"],
)
def test_a_table_is_read_however_it_was_saved(site, content):
    site.write("a.csv", content)
    run = site.crawl(TABLE)
    assert (sorted(site.paths), run.stats.get("sources/unusable")) == (URLS, None)


@pytest.mark.parametrize(
    ("column", "content"),
    [
        ('"Link"', "link\nhttp://site.test/a,b\n"),
        ("2", 'x,"http://site.test/a,b"\n'),
        ("2", "name;url\nx;http://site.test/a,b\n"),
    ],
)
def test_a_column_is_known_by_its_name_or_its_number(site, column, content):
    site.write("a.csv", content)
    site.crawl(f'start = []\nstart_file = {{ path = "a.csv", column = {column} }}')
    assert sorted(site.paths) == ["/a,b"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"1,a,b", "the row has 3 cells, and the header 2"),
        (b",a", "the row has nothing in the column 'id'"),
        (b"6.90123E+12,a", "'6.90123E+12' is a long number that a spreadsheet has rounded"),
        ("1,茶".encode("gbk"), "the row is not UTF-8"),
        (b"..,a", "'..' cannot be a part of a URL's path"),
        (b'1,"a"b', "a stray quote"),
    ],
)
def test_a_bad_row_is_named_and_costs_no_other(site, caplog, row, cause):
    site.write("a.csv", "id,名称\n".encode() + row + b"\n2,b\n")
    run = site.crawl(TABLE)
    assert (sorted(site.paths), run.stats["sources/unusable"]) == (["/2?q=b"], 1)
    assert f"a.csv:2: {cause}" in caplog.text


def test_a_total_is_no_row_unless_others_follow_it(site, caplog):
    site.write("a.csv", "id,名称,price\ntotal,x,1\n合计,y,1\n")
    site.crawl(TABLE)
    assert (
        site.paths == ["/total?q=x"] and "a.csv:3: the last row looks like a total" in caplog.text
    )


@pytest.mark.parametrize(
    ("keys", "content", "cause"),
    [
        (
            'column = "ulr"',
            b"Title\nname;url\n",
            "column: a.csv has no column 'ulr'; did you mean 'url'?",
        ),
        (
            'template = "http://a/{sku}"',
            b"a,b\n1,2\n",
            "template: a.csv has no column 'sku'; choose from a, b",
        ),
        ('column = "网址"', "网址,名\n".encode("gbk"), "and is not UTF-8; save the file as UTF-8"),
        ('column = "url"', b"url,URL \n", "has two columns named"),
        ('column = "url"', b"PK\x03\x04", "it is a workbook"),
        ('column = "url"', b"http://a/,b\n", "begin it with the columns' names, or give a number"),
        ("", b"url\n", "start_file: needs column or template"),
        ('template = "http://a/{}"', b"url\n", "give both or neither"),
    ],
)
def test_a_missing_column_is_one_clear_error(project, keys, content, cause):
    (project.etc / "a.csv").write_bytes(content)
    with pytest.raises(ConfigError) as error:
        load_job(project.write("job.toml", f'[start_file]\npath = "a.csv"\n{keys}'))
    assert cause in str(error.value) and "\n" not in str(error.value)


def test_a_plain_start_file_that_is_a_table_names_the_form_for_one(site, caplog):
    site.write("a.csv", "name,网址\nTea,http://site.test/tea\n")
    site.crawl('start = []\nstart_file = "a.csv"')
    assert sorted(site.paths) == ["/tea"]
    assert 'start_file = { path = "...", column = "网址" }' in caplog.text


def details(site, source, more=""):
    return site.crawl(f'start = []\n{more}\nstart_from = {{ job = "list", {source} }}')


@pytest.mark.parametrize("emit", ["all", "changes"])
def test_start_from_takes_the_current_items_and_obeys_revisit(site, emit):
    site.pages["/"] = rows(1, 2)
    site.crawl(f'emit = "{emit}"' + LIST, name="list")
    details(site, 'field = "link"')
    assert sorted(site.paths) == ["/p/1", "/p/2"]
    site.pages["/"] = rows(2, 3)
    site.crawl(f'emit = "{emit}"' + LIST, name="list")
    details(site, 'field = "link"', 'revisit = "never"')
    assert sorted(site.paths) == ["/p/3"]


def test_what_has_left_the_other_job_is_gone_from_this_one(site):
    for listed in ((1, 2), (2,)):
        site.pages["/"] = rows(*listed)
        site.crawl('emit = "changes"' + LIST, name="list")
        run = details(site, 'field = "link"', 'emit = "changes"')
    assert [(item["_change"], item["title"]) for item in site.lines(run)] == [("gone", "/p/1")]


def test_a_template_takes_several_fields_and_each_member_of_a_list(site):
    site.pages["/"] = rows(1)
    site.crawl(LIST, name="list")
    details(site, 'field = "tags", template = "http://site.test/{id}/{}"')
    assert sorted(site.paths) == ["/1/x", "/1/y%201"]


def test_a_run_that_is_continued_keeps_the_items_that_it_began_with(site):
    site.pages["/"] = rows(*range(1200))
    site.crawl('emit = "changes"' + LIST, name="list")
    job = 'start = []\nstart_from = { job = "list", field = "link" }\nlimits.pages = 20'
    site.fetches.clear()
    site.start(job.replace("20", "2000"))
    site.until(lambda: len(site.paths) > 3)
    site.kill()
    (site.directory / "list/state.db").unlink()
    run = site.crawl(job)
    assert (run.error, run.number) == (None, 1)


def test_a_job_that_has_not_run_fails_the_run_by_its_name(site):
    site.write("list.toml", LIST)
    assert "items of list: it has not run yet" in details(site, 'field = "link"').error


def test_scraped_urls_reach_private_addresses_only_where_the_other_job_does(project, serve):
    other = serve({"*": page("private")})
    own = serve({"/": rows(1) + f'<li><b>2</b><a href="{other.url}/x"></a>', "*": page("own")})
    project.run(LIST.replace("http://site.test", own.url), name="list")
    run = project.run('start_from = { job = "list", field = "link" }')
    assert (run.values("title"), other.hits) == (["own"], [])


def test_check_knows_the_other_job_and_its_fields(project):
    project.job(LIST, "list")
    project.job('run_after = "lst"\nstart_from = { job = "list", field = "lnk" }')
    done = project.crawld("check")
    assert "job.toml:1: run_after: there is no job 'lst'; did you mean 'list'?" in done.stderr
    assert "start_from.field: list has no field 'lnk'; did you mean 'link'?" in done.stderr


@pytest.mark.parametrize("day", ["2026-01-05", "2026/1/5", "2026/1/5 9:30", "2026年1月5日"])
def test_a_day_is_read_as_a_spreadsheet_has_rewritten_it(site, day):
    site.write("a.csv", f"id,day\n1,{day}\n")
    template = "http://site.test/{id}/{day+1d:%Y%m%d}"
    site.crawl(f'start = []\nstart_file = {{ path = "a.csv", template = "{template}" }}')
    assert site.paths == ["/1/20260106"]


@pytest.mark.parametrize("days", ["2026/01/01..today", "2026-01-01..2026/2/1:%Y%m%d"])
def test_a_range_of_days_with_slashes_is_not_sent_as_it_is(project, days):
    with pytest.raises(ConfigError, match="is not a date; write"):
        load_job(project.write("job.toml", f'start = "http://site.test/{{{days}}}"'))


def test_a_field_that_no_item_has_fails_the_run_by_its_name(site):
    site.pages["/"] = rows(1, 2)
    site.crawl(LIST, name="list")
    assert "none has the field 'lnk'; did you mean 'link'?" in details(site, 'field = "lnk"').error
