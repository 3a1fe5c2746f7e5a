import json
import pickle
from urllib.parse import parse_qs

import pytest

from crawld import Spider
from crawld.config import job_from_dict, load_job
from crawld.exceptions import ConfigError
from tests.spiders.crawling import crawl
from tests.support.site import Reply, page

DAY = 86_400  # the simulation begins on 2027-01-15, at 08:00 UTC
CITIES = """
    start = "http://site.test/{city}/"
    emit = "changes"
    [args]
    city = "beijing"
    [pages.list]
    follow = { css = "a", kind = "shop" }
    [pages.shop.fields]
    title = "h1"
    """


def job_with(args, start="http://a.test/", **keys):
    return job_from_dict({"start": start, "args": args, **keys}, "job", ".")


def changes(site, run):
    return sorted((item["_change"], item["title"]) for item in site.lines(run))


def test_lists_and_ranges_give_a_request_for_each_combination(site):
    site.crawl("""
        start = "http://site.test/{city}/?q={term}&from={day:%Y%m%d}&to={day+1d}&x={other}"
        timezone = "UTC"
        [args]
        city = "北京"
        term = ["tea", "a&b"]
        day = "{2027-01-14..today}"
        unnamed = [1, 2]
        """)
    assert sorted(site.paths) == [
        f"/%E5%8C%97%E4%BA%AC/?q={term}&from={first}&to={last}&x={{other}}"
        for term in ("a%26b", "tea")
        for first, last in (("20270114", "2027-01-15"), ("20270115", "2027-01-16"))
    ]


def test_an_argument_may_be_the_site_or_the_end_of_a_range(site):
    site.pages["/a/2"] = page("2", "/linked")
    site.given = ["base=http://site.test/a", "last=2"]
    site.crawl('start = "{base}/{1..last}"\n[args]\nbase = "http://other.test"\nlast = 9')
    assert sorted(site.paths) == ["/a/1", "/a/2", "/linked"]


def test_an_argument_stays_text_in_a_url_a_body_and_a_header(project, serve):
    server, text = serve({"*": page("x")}), '茶/../?a=1&b#"\\ {n} {1..2}\r\nX-Evil: 1'
    project.job("""
        start = [
          { url = "{site}/p/{q}/?q={q}", headers = { X-Q = "<{q}>" } },
          { url = "{site}/form", post_form = { q = "{q}", n = "{n}" } },
          { url = "{site}/json", post_json = { q = ["({q})"], n = "{n}", g = "{id}" } },
        ]
        [args]
        site = "http://shop.test"
        q = ""
        n = 1
        """)
    run = project.run(None, "-a", f"q={text}", "-a", "n=7", "-a", f"site={server.url}")
    get, form, posted = (next(h for h in server.hits if h.path[1] == c) for c in "pfj")
    path, _, query = get.path.partition("?")
    assert (run.code, path.count("/"), parse_qs(query)) == (0, 3, {"q": [text]})
    assert (
        get.headers["X-Q"].encode("latin-1").decode() == f"<{text.replace(chr(13) + chr(10), ' ')}>"
    )
    assert "X-Evil" not in get.headers
    assert parse_qs(form.body.decode()) == {"q": [text], "n": ["7"]}
    assert json.loads(posted.body) == {"q": [f"({text})"], "n": 7, "g": "{id}"}
    assert "-a n=7" in run.output


def test_a_list_that_only_a_header_names_still_gives_each_request(site):
    site.crawl("""
        start = { url = "http://site.test/", headers = { X-City = "{city}" } }
        [args]
        city = ["a", "b"]
        """)
    assert sorted(fetch.headers.text("X-City") for fetch in site.fetches[1:]) == ["a", "b"]


def test_a_query_goes_out_in_the_encoding_of_the_job(project, serve):
    server = serve({"*": page("x")})
    text = 'start = "SITE/{q}?q={q}"\nargs.q = "茶"\n[http]\nencoding = "gbk"\ndelay = 0'
    crawl(project, server, text)
    assert server.paths == ["/%E8%8C%B6?q=%B2%E8"]


@pytest.mark.parametrize(
    ("declared", "given", "value"),
    [
        ("a", ["007"], "007"),
        ("a", ["{1..3}", "x=y"], ["{1..3}", "x=y"]),
        (["a"], ["b"], ["b"]),
        (1, ["-2"], -2),
        (1, ["{1..3}"], "{1..3}"),
        (1.5, ["2"], 2.0),
        (True, ["False"], False),
        ("{today}", ["2024-02-29"], "2024-02-29"),
        ("2024-01-01", ["{2024-01-01..today}"], "{2024-01-01..today}"),
        ("{today:%Y%m}", ["202401"], "202401"),
    ],
)
def test_an_override_has_the_declared_type(declared, given, value):
    job = job_with({"x": declared})
    overridden = pickle.loads(pickle.dumps(job.with_arguments(f"x={one}" for one in given)))
    assert json.dumps(overridden.overrides) == json.dumps({"x": value})
    assert (overridden.crawl_hash, job.overrides) == (job.crawl_hash, {})


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("cty=x", "-a cty: the job has no such argument; did you mean 'city'?"),
        ("city", "write NAME=VALUE"),
        ("city=..", "cannot be a part of a URL's path"),
        ("n=many", "'many' is not a whole number"),
        ("n={today}", "is not a whole number"),
        ("n={1..999999}", "the limit is 100,000"),
        ("day=soon", "'soon' is not a date"),
        ("day=2024-02-30", "-a day: the day 2024-02-30 does not exist"),
    ],
)
def test_a_bad_override_is_one_clear_error(pair, cause):
    job = job_with({"city": "a", "n": 1, "day": "{today}"}, "http://a.test/{city}/")
    with pytest.raises(ConfigError) as error:
        job.with_arguments([pair])
    assert cause in str(error.value) and "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('start = "http://a/"\n[args]\ntoday = 1', "job.toml:3: args.today: this name is reserved"),
        ('start = "http://a/"\n[args]\nstate = 1', "args.state: this name is reserved"),
        ('start = "http://a/"\n[args]\n"a b" = 1', "only letters, digits and _"),
        ('start = "http://a/"\n[args]\nk = { env = "K" }', "a secret belongs in [http] params"),
        ('start = "http://a/{d}"\n[args]\nd = "{2024-13-01..today}"', ":3: args.d: {2024-13"),
        ('start = "http://a/{c:%Y}"\n[args]\nc = "x"', ":1: start: {c:%Y} needs a date"),
        ('start = "{base}/x"\n[args]\nbase = "a.test"', ":1: start: 'a.test/x' has no scheme"),
        ('start = "http://a/"\n[args]\nc = 1\nschedule = "@daily"', ":4: args.schedule: is a sett"),
    ],
)
def test_a_bad_declaration_is_one_error_at_its_line(project, text, cause):
    with pytest.raises(ConfigError) as error:
        load_job(project.write("job.toml", text))
    assert cause in str(error.value) and "\n" not in str(error.value)


def test_a_key_among_the_arguments_is_masked():
    job = job_with({"api_key": "declared9Key8Value7"}, "http://a.test/?k={api_key}")
    job = job.with_arguments(["api_key=given6Key5Value4abc"])
    assert "Key" not in job.to_toml() + job.secrets.mask_data("http://a/?k=given6Key5Value4abc")


def test_overrides_outlive_a_kill_and_end_with_their_run(site):
    seen = []

    class Shop(Spider):
        def __init__(self, city):
            self.start_urls = [f"http://site.test/{city}/{n}" for n in range(self.pages)]

        def parse(self, response):
            seen.append(self.city)

    job = 'args = { city = "a", pages = 1 }\n[http]\ndelay = 1'
    site.given = ["city=b", "pages=5"]
    site.start(job, Shop)
    site.until(lambda: len(seen) == 2)
    site.kill()
    site.given = ["city=c"]
    with pytest.raises(ConfigError, match="run 1 began with -a city=b -a pages=5, and is unfin"):
        site.start(job, Shop)
    site.given = []
    assert (site.crawl(job, Shop).number, site.paths[-1], set(seen)) == (1, "/b/4", {"b"})
    assert (site.crawl(job, Shop).number, site.paths) == (2, ["/a/0"])


def test_a_run_with_overrides_and_the_usual_runs_lose_nothing_of_each_other(site):
    beijing = [f"/b{n}" for n in range(30)]
    site.pages |= {"/beijing/": page("", *beijing), "/wuhan/": page("", "/w", "/b0")}
    site.crawl(CITIES)
    site.given = ["city=wuhan"]
    aside = site.crawl(CITIES + "[checks]\nmax_drop = 0.1")
    assert (aside.stats["health"], changes(site, aside)) == ("ok", [("new", "/w")])
    assert aside.kept["baseline"]["counts"] == [30]
    site.given, site.pages["/beijing/"] = [], page("", *beijing[1:])
    assert changes(site, site.crawl(CITIES)) == [("gone", "/b0")]


def test_a_row_that_an_override_also_saw_is_gone_when_the_usual_list_loses_it(site):
    job = """
        start = "http://site.test/{order}"
        emit = "changes"
        args.order = "name"
        pages.list = { each = "li", key = "title", fields.title = "b" }
        """
    site.pages["/name"] = site.pages["/price"] = "<li><b>a</b><li><b>b</b>"
    site.crawl(job)
    site.given = ["order=price"]
    site.crawl(job)
    site.given, site.pages["/name"] = [], "<li><b>a</b>"
    assert changes(site, site.crawl(job)) == [("gone", "b")]


def test_last_run_is_when_the_last_usual_run_that_finished_began(site):
    job = """
        start = "http://site.test/{last_run..today:%d}?t={last_run:%H%z}&{x}"
        timezone = "Asia/Shanghai"
        args.x = ""
        """
    days, fine = [], page("x")
    for given, reply in (([], fine), (["x=1"], fine), ([], Reply("", 500)), ([], fine)):
        site.given, site.pages["*"] = given, reply
        site.crawl(job + "[http]\nretries = 0\ndelay = 0")
        days.append(sorted({path[1:3] for path in site.paths}))
        site.clock.advance(DAY + 3600)
    assert days == [["15"], ["15", "16"], ["15", "16", "17"], ["15", "16", "17", "18"]]
    assert min(site.paths) == "/15?t=16%2B0800&"
    site.crawl(job)
    assert sorted(path[:8] for path in site.paths) == ["/18?t=19", "/19?t=19"]


def test_a_run_that_is_continued_tomorrow_keeps_its_days(site):
    job = 'start = "http://site.test/{d}/{1..900}"\nargs.d = "{today:%d}"\ntimezone = "UTC"'
    site.start(job)
    site.until(lambda: len(site.paths) > 3)
    site.kill()
    site.clock.advance(DAY)
    site.crawl(job)
    assert {path[:4] for path in site.paths} == {"/15/"} and "/15/900" in site.paths


def test_arguments_reach_the_rules_of_every_page_and_stay_out_of_items(site):
    site.write("a.csv", "id,Our Price,day\n1,5,2024-01-31\n2,50,\n")
    site.pages |= {"/1": "<b>a/b</b>", "/2": "<b>c</b>", "*": "<h1>10</h1><i>tea</i>"}
    run = site.crawl("""
        start = []
        start_file = { path = "a.csv", template = "{base}/{id}" }
        args = { base = "http://site.test", city = "a b", brands = ["tea"], price = "hidden" }
        [pages.list]
        follow = { css = "b", template = "{base}/{today:%Y/%m}/{city}/{}", kind = "item" }
        [pages.item]
        where = "brand in brands"
        [pages.item.fields]
        brand = { css = "i", keep = false }
        price = { css = "h1", type = "int" }
        ours = { template = "{our_price}", type = "int" }
        label = { expr = "city + '-' + id" }
        cheaper = { expr = "ours < price" }
        due = { template = "{day+1mo:%d.%m.}" }
        """)
    assert sorted(site.paths)[2:] == ["/2027/01/a%20b/a%2Fb", "/2027/01/a%20b/c"]
    items = [{k: v for k, v in item.items() if k[0] != "_"} for item in site.lines(run)]
    assert sorted(items, key=lambda item: item["ours"]) == [
        {"price": 10, "ours": 5, "label": "a b-1", "cheaper": True, "due": "29.02."},
        {"price": 10, "ours": 50, "label": "a b-2", "cheaper": False, "due": None},
    ]


def test_a_page_is_read_again_when_an_argument_of_its_fields_has_another_value(site):
    job = """
        args = { unit = "kg", other = 1 }
        pages.list.follow = { kind = "item" }
        pages.item.fields = { name = "h1", title = { template = "{unit}" } }
        """
    site.pages["/"] = page("", "/1")
    titles = []
    for site.given in ([], ["other=2"], ["unit=lb"], [], []):
        titles += site.titles(site.crawl(job))
    assert titles == ["kg", "lb", "kg"]


def test_a_page_that_is_tried_again_later_has_the_arguments_of_its_own_run(site):
    job = CITIES.replace('"h1"', '{ css = "h1", template = "{city}" }') + "[http]\nretries = 0"
    site.pages |= {"/wuhan/": page("", "/w"), "/w": Reply("", 500), "/beijing/": page("", "/b")}
    site.given = ["city=wuhan"]
    site.crawl(job)
    site.given, site.pages["/w"] = [], page("w")
    assert site.titles(site.crawl(job)) == ["beijing", "wuhan"]


@pytest.mark.parametrize("given", ["today", "2026-01-01..2026-01-03"])
def test_an_override_that_lacks_its_braces_is_shown_with_them(project, given):
    job = project.job('start = "http://127.0.0.1/{day}"\nargs.day = "2026-01-01"')
    assert f"as in {{{given}}}" in project.crawld("run", job, "-a", f"day={given}").stderr
