import json
import re
from urllib.parse import parse_qsl

import pytest

from tests.spiders.crawling import api, crawl, fields
from tests.support.site import Reply, page


def test_rules_give_kinds_and_the_first_one_wins(project, serve):
    home = """<li class=next><a href=/p2>next</a></li><span class=next>Next</span>
        <a href=/book/1></a><a href=/book/2?print></a><a href=/about></a>"""
    site = serve({"/": home, "/p2": page("List", "/book/1", "/book/3"), "*": page("Book", "/x")})
    run = crawl(
        project,
        site,
        """
        start = "SITE/"
        [pages.list]
        follow = [".next", { allow = ["/book/", "/p2"], deny = "print", kind = "book" }]
        [pages.book.fields]
        title = "h1"
        """,
    )
    assert sorted(site.paths) == ["/", "/book/1", "/book/3", "/p2"]
    assert run.values("_kind") == ["book", "book"]


def test_a_higher_priority_goes_first(project, serve):
    site = serve({"/": page("Home", "/a", "/b", "/urgent"), "*": ""})
    job = """
        start = "SITE/"
        [pages.p]
        follow = [{ deny = "urgent" }, { allow = "urgent", priority = 5 }]
        [http]
        delay = 0
        per_host = 1
        """
    crawl(project, site, job)
    assert site.paths == ["/", "/urgent", "/a", "/b"]


def test_links_are_made_by_steps(project, serve):
    home = """<meta charset=gbk><i>a/b?中</i><b onclick="go('/js')"></b><a href=/m/1></a>"""
    headers = {"Content-Type": "text/html", "Link": '</h>; rel="next"'}
    site = serve({"/": Reply(home.encode("gbk"), headers=headers), "*": ""})
    crawl(
        project,
        site,
        """
        start = "SITE/"
        [pages.list]
        follow = [
          { css = "i", template = "/t/{}?q={}", kind = "end" },
          { css = "b::attr(onclick)", re = "'(.*)'", kind = "end" },
          { header = "Link", re = '<(.*)>; rel="next"', kind = "end" },
          { replace = ["/m/", "/www/"], kind = "end" },
          { from = "url", re = '^.*/', replace = ["http", "http"], kind = "end" },
        ]
        [pages.end]
        """,
    )
    made = ["/", "/h", "/js", "/t/a%2Fb%3F%E4%B8%AD?q=a%2Fb%3F%D6%D0", "/www/1"]
    assert sorted(site.paths) == made


def test_carried_fields_travel_until_they_reach_an_item(project, serve):
    site = serve(
        {
            "/": "<li><a href=/sf>SF</a>",
            "/sf": "<p><a href=/1></a><b>£5</b><p><a href=/2></a><b>£6</b><p><a href=/3></a>",
            "/1": "<h1>One</h1><a href=/related></a>",
            "/2": "<h1>Two</h1><b>£7</b>",
            "/related": "<h1>Related</h1>",
        }
    )
    run = crawl(
        project,
        site,
        """
        start = "SITE/"
        [pages.home]
        follow = { each = "li", kind = "list", carry = { shelf = "a" } }
        [[pages.list.follow]]
        each = "p"
        css = "a"
        kind = "book"
        carry.price = { css = "b", type = "int", required = true }
        [pages.book]
        follow = "a"
        fields = { title = "h1", price = { css = "b", type = "int" } }
        """,
    )
    assert fields(run) == [
        {"title": "One", "price": 5, "shelf": "SF"},
        {"title": "Two", "price": 7, "shelf": "SF"},
        {"title": "Related", "price": None},
    ]
    assert "/3" not in site.paths
    assert "no value for the required field 'price'" in run.log


def test_an_api_is_paged_by_link_and_its_rows_lead_to_details(project, serve):
    site = serve(
        {
            "/": api({"rows": [{"id": 1, "name": "a"}], "next": "/?after=1"}),
            "/?after=1": api({"rows": [{"id": 2, "name": "b"}], "next": None}),
            "*": lambda hit: api({"path": hit.path}),
        }
    )
    run = crawl(
        project,
        site,
        """
        start = "SITE/"
        [[pages.list.follow]]
        json = "next"
        [[pages.list.follow]]
        each = { json = "rows" }
        json = "id"
        template = "/{name}/{}"
        carry.name = { json = "name" }
        kind = "row"
        [pages.row.fields]
        path = { json = "path" }
        """,
    )
    assert fields(run) == [{"path": "/a/1", "name": "a"}, {"path": "/b/2", "name": "b"}]


def test_a_cursor_goes_into_a_body_and_a_header_as_text(project, serve):
    cursors = {None: 'x"\r\nEvil: 1', 'x"\r\nEvil: 1': 7, 7: None}
    site = serve({"/": lambda hit: api({"cursor": cursors[json.loads(hit.body).get("after")]})})
    crawl(
        project,
        site,
        """
        start = { url = "SITE/", post_json = { q = "{ books }" } }
        [[pages.list.follow]]
        json = "cursor"
        post_json = { q = "{ books }", after = "{}" }
        headers = { X-Cursor = "at {}" }
        """,
    )
    hits = [hit for hit in site.hits if hit.method == "POST"]
    assert [json.loads(hit.body).get("after") for hit in hits] == list(cursors)
    assert {json.loads(hit.body)["q"] for hit in hits} == {"{ books }"}
    assert [hit.headers["X-Cursor"] for hit in hits] == [None, 'at x" Evil: 1', "at 7"]
    assert {hit.headers["Content-Type"] for hit in hits} == {"application/json"}


def test_a_form_is_submitted_for_as_long_as_the_page_names_a_next_one(project, serve):
    def answer(hit):
        number = int(dict(parse_qsl(hit.body.decode())).get("page", 1))
        more = f"<b>{number + 1}</b>" if number < 3 else ""
        return f"<form method=post><input type=hidden name=state value=s{number}></form>{more}"

    site = serve({"/": answer})
    rule = '{ submit = "form", css = "b", post_form = { page = "{}" } }'
    crawl(project, site, f'start = "SITE/"\n[pages.list]\nfollow = {rule}')
    bodies = [hit.body for hit in site.hits if hit.method == "POST"]
    assert bodies == [b"state=s1&page=2", b"state=s2&page=3"]


def rows(number):
    return f"<p>{number}a<p>{number}b"


PAST_THE_END = {
    "empty": lambda: "<h1>No results</h1>",
    "not found": lambda: Reply("", 404),
    "the last page again": lambda: rows(3),
    "the first page again": lambda: rows(1),
}


@pytest.mark.parametrize("ending", PAST_THE_END)
def test_paginate_stops_at_the_end_and_repeats_no_row(project, serve, ending):
    def answer(hit):
        number = int(dict(parse_qsl(hit.path.partition("?")[2])).get("p", 1))
        return rows(number) if number <= 3 else PAST_THE_END[ending]()

    site = serve({"/": answer})
    job = """
        start = "SITE/?z=%2F&a"
        [pages.list]
        paginate = "p"
        each = "p"
        fields = { text = "p", source = { from = "url" } }
        """
    run = crawl(project, site, job)
    assert run.values("text") == ["1a", "1b", "2a", "2b", "3a", "3b"]
    assert site.paths == ["/?z=%2F&a", *(f"/?z=%2F&a&p={number}" for number in (2, 3, 4))]
    assert "request_failed_count" not in run.stats


def test_paginate_goes_past_links_that_another_list_had_and_does_so_in_every_run(project, serve):
    lists = {"/a?p=1": ["/1"], "/b?p=1": ["/1"], "/b?p=2": ["/2"]}
    site = serve({"*": lambda hit: page(hit.path, "/help", *lists.get(hit.path, []))})
    job = """
        start = ["SITE/a?p=1", "SITE/b?p=1"]
        [pages.list]
        paginate = { param = "p" }
        follow = { kind = "book" }
        [pages.book.fields]
        title = "h1"
        """
    assert crawl(project, site, job).values("title") == ["/1", "/2", "/help"]
    assert sorted(path for path in site.paths if "?" in path) == sorted(
        [*lists, "/a?p=2", "/b?p=3"]
    )
    lists["/b?p=3"] = ["/3"]
    assert crawl(project, site, job).values("title") == ["/3"]


@pytest.mark.parametrize(
    ("body", "param", "sent"),
    [
        ("post_form = { q = 'x y' }", "at", ["q=x+y", "q=x+y&at=20", "q=x+y&at=40"]),
        ("post_json = { v = { at = 0 } }", "v.at", [f'{{"v":{{"at":{n}}}}}' for n in (0, 20, 40)]),
    ],
)
def test_paginate_counts_in_a_body(project, serve, body, param, sent):
    site = serve({"/": lambda hit: api([] if b"40" in hit.body else [hit.body.decode()])})
    job = f"""
        start = {{ url = "SITE/", {body} }}
        [pages.list]
        paginate = {{ param = "{param}", start = 0, step = 20 }}
        each = {{ json = "@" }}
        fields.sent = {{ re = ".+" }}
        """
    assert [item["sent"] for item in crawl(project, site, job).items] == sent[:2]
    assert [hit.body.decode() for hit in site.hits if hit.method == "POST"] == sent


def test_a_cursor_of_false_is_the_end_and_one_of_zero_is_not(project, serve):
    site = serve({"/": api({"more": True, "at": 0}), "/?at=0": api({"more": False, "at": 9})})
    job = """
        start = "SITE/"
        pages.api.follow = { json = "more && at", template = "?at={}" }
        """
    crawl(project, site, job)
    assert site.paths == ["/", "/?at=0"]


@pytest.mark.parametrize("inputs", ["<input name=p value=1>", "<input name=q>"])
def test_paginate_counts_in_a_multipart_form(project, serve, inputs):
    def results(hit):
        numbers = re.findall(rb'name="p"\r\n\r\n(\d+)\r\n--', hit.body) or [b"1"]
        return b"<li>%b</li>" % b"+".join(numbers) if numbers != [b"4"] else ""

    form = f"<form method=post action=/find enctype=multipart/form-data>{inputs}</form>"
    site = serve({"/": form, "/find": results})
    job = """
        start = "SITE/"
        pages.search.follow = { submit = "form", kind = "results" }
        pages.results = { each = "li", paginate = "p", fields.page = "li" }
        """
    assert crawl(project, site, job).values("page") == ["1", "2", "3"]
