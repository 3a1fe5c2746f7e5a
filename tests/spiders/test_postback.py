"""ASP.NET pagers of the usual makes, on a server whose view state is never the same twice."""

import itertools
import json
import logging
import tomllib
from urllib.parse import parse_qsl

import pytest

from crawld import Request
from crawld.config import job_from_dict
from crawld.extract.fields import Tally
from crawld.spider.kinds import Kind, Reading
from crawld.stats import Stats
from tests.extract.pages import URL, respond
from tests.spiders.crawling import crawl

RULES = r"""
each = "li"
fields.row = "b"
[[pages.list.follow]]
submit = "a"
each = "a[href*=PostBack]"
carry.target = { css = "a::attr(href)", re = "'(.+?)'" }
carry.argument = { css = "a::attr(href)", re = ",'(.+)'", default = "" }
post_form = { __EVENTTARGET = "{target}", __EVENTARGUMENT = "{argument}" }
"""

# A pager gives its links as (target, argument, text, the page that it leads to).


def window(page, last, size=5):
    low = (page - 1) // size * size + 1
    return range(low, min(low + size, last + 1))


def grid_view(page, last):
    shown = window(page, last)
    numbers = [n for n in range(shown[0] - 1, shown[-1] + 2) if n != page and 1 <= n <= last]
    links = [("m$grid", f"Page${n}", n if n in shown else "...", n) for n in numbers]
    return [("m$grid", "Page$First", "<<", 1), *links, ("m$grid", "Page$Last", ">>", last)]


def next_and_previous(page, last):
    back = [("grid", "Page$First", "a", 1), ("grid", "Page$Prev", "b", page - 1)]
    on = [("grid", "Page$Next", "c", page + 1), ("grid", "Page$Last", "d", last)]
    return back * (page > 1) + on * (page < last)


def buttons_that_are_never_disabled(page, last):
    steps = {"首页": 1, "上一页": max(page - 1, 1), "下一页": min(page + 1, last), "尾页": last}
    return [(f"LinkButton{n}", "", text, steps[text]) for n, text in enumerate(steps)]


def sliding_numbers(page, last):
    """It links to the page itself too."""
    numbers = [(n, n) for n in range(max(page - 2, 1), min(page + 2, last) + 1)]
    links = [("首页", 1), *numbers, ("下一页", min(page + 1, last)), ("尾页", last)]
    return [("anp", str(n), text, n) for text, n in links]


def data_grid(page, last, rows=("ctl14",)):
    """A link's name says only where in the pager it stands."""
    shown = window(page, last)
    numbers = [n for n in range(shown[0] - 1, shown[-1] + 2) if 1 <= n <= last]
    return [
        (f"dg${row}$ctl{place:02}", "", n if n in shown else "...", n)
        for row in rows
        for place, n in enumerate(numbers)
        if n != page
    ]


def data_grid_above_and_below(page, last):
    return data_grid(page, last, rows=("ctl01", f"ctl{page:03}9"))


def repeater(page, last):
    numbers = [(f"rpt$ctl{i:02}$lnk", "", f"[{n}]", n) for i, n in enumerate(window(page, last))]
    on = [("lnkNext", "", "", page + 1), ("lnkLast", "", "", last)]
    return [("btnPrevious", "", "", page - 1)] * (page > 1) + numbers + on * (page < last)


PAGERS = [
    grid_view,
    next_and_previous,
    buttons_that_are_never_disabled,
    sliding_numbers,
    data_grid,
    data_grid_above_and_below,
    repeater,
]


class Server:
    """Which list is shown, and which page of it, is in the view state alone."""

    def __init__(self, pager, last, first=1):
        self.pager, self.last, self.first = pager, last, first
        self.serial = itertools.count()

    def answer(self, path, body):
        shelf, page = path.rpartition("/")[2], self.first
        if sent := dict(parse_qsl(body.decode(), keep_blank_values=True)):
            shelf, page, _ = sent["__VIEWSTATE"].split()
            pages = {link[:2]: link[3] for link in self.pager(int(page), self.last)}
            page = pages[sent["__EVENTTARGET"], sent["__EVENTARGUMENT"]]
        links = "".join(
            f"""<a href="javascript:__doPostBack('{target}','{argument}')">"""
            f"{str(text).replace('<', '&lt;')}</a>"
            for target, argument, text, _ in self.pager(page, self.last)
        )
        return (
            "<form method=post action=/list.aspx>"
            f"<input type=hidden name=__VIEWSTATE value='{shelf} {page} {next(self.serial)}'>"
            f"<li><b>{shelf}/{page}</b></li>{links}</form>"
        )


def walk(server, tmp_path, pages=f"[pages.list]{RULES}"):
    """The pages whose rows became items, and the number of requests."""
    job = job_from_dict(tomllib.loads(f'start = "{URL}"\n{pages}'), "job", tmp_path)
    tally = Tally(Stats(), logging.getLogger())
    kinds = {name: Kind(job, name, rule, tally) for name, rule in job.pages.items()}
    queue, rows = [Request(URL, kind=next(iter(kinds)))], []
    for request in queue:
        assert len(queue) < 100
        request.meta = json.loads(json.dumps(request.meta))  # as it comes back from the queue
        reading = Reading(respond(server.answer(request.url, request.body), request=request), {})
        list(kinds[request.kind].read(reading))
        rows += [int(item["row"].partition("/")[2]) for item in reading.items]
        queue += {one.fingerprint: one for lead in reading.leads for one in lead.requests}.values()
    return sorted(rows), len(queue)


@pytest.mark.parametrize("pager", PAGERS)
@pytest.mark.parametrize(("first", "last"), [(1, 1), (1, 2), (1, 6), (1, 15), (1, 17), (3, 12)])
def test_each_page_is_read_once(pager, first, last, tmp_path):
    rows, requests = walk(Server(pager, last, first), tmp_path)
    assert rows == list(range(1, last + 1))
    assert requests <= last + 2


@pytest.mark.parametrize("pager", [grid_view, next_and_previous])
@pytest.mark.parametrize("first", [8, 17])
def test_a_list_that_opens_on_a_late_page_is_walked_both_ways(pager, first, tmp_path):
    assert walk(Server(pager, 17, first), tmp_path)[0] == list(range(1, 18))


def test_the_first_page_is_asked_for_if_another_kind_met_the_pager(tmp_path):
    follow = RULES[RULES.index("[[") :].replace("pages.list", "pages.home")
    pages = f'{follow}kind = "list"\n[pages.list]{RULES}'
    assert walk(Server(grid_view, 12), tmp_path, pages) == (list(range(1, 13)), 13)


def test_postbacks_that_turn_no_pages_are_all_followed(tmp_path):
    def archive(page, last):
        years = [("years", str(year), year, year) for year in (2019, 2021, 2024)]
        return [*years, ("grid", "Select$0", "2", 7), ("tabs", "5", "Maps", 5)] * (page == 1)

    assert walk(Server(archive, 1), tmp_path)[0] == [1, 5, 7, 2019, 2021, 2024]


def test_an_arrow_in_each_row_is_no_pager(tmp_path):
    def rows(page, last):
        return [(f"grid$ctl0{n}$open", "", ">", n) for n in (2, 3, 4)] * (page == 1)

    assert walk(Server(rows, 1), tmp_path)[0] == [1, 2, 3, 4]


def test_two_lists_behind_one_form_are_each_read_whole(project, serve):
    server = Server(grid_view, 12)
    site = serve({"/robots.txt": "", "*": lambda hit: server.answer(hit.path, hit.body)})
    run = crawl(project, site, f'start = ["SITE/tea", "SITE/rice"]\n[pages.list]{RULES}')
    rows = [f"{shelf}/{page}" for shelf in ("tea", "rice") for page in range(1, 13)]
    assert run.values("row") == sorted(rows)
    assert len(site.paths) == 24


def test_a_form_that_only_closes_a_dialog_is_not_sent(project, serve):
    forms = "<dialog><form method=dialog><input name=ok></form></dialog><form><input name=q>"
    site = serve({"/": forms})
    crawl(project, site, 'start = "SITE/"\n[pages.search]\nfollow = { submit = "form" }')
    assert site.paths == ["/", "/?q="]
