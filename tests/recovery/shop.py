"""A plain shop for `sim`, and what its runs leave behind."""

from contextlib import closing

from crawld.store.sqlite.maintenance import SqliteMaintenance
from tests.support.site import Reply

HOME = "http://site.test/"
DAY = 86_400
MAINTENANCE = "<p>Back soon</p>"
CAPTCHA = "<h1>Are you human?</h1>"
KINDS = """
[pages.list]
follow = [{ css = "a.next" }, { css = "a.book", kind = "book" }]
[pages.book.fields]
title = "h1"
price = { css = ".price", type = "int" }
"""


def job(top="", http="", kinds=KINDS):
    return f"{top}\n[http]\ndelay = 0\n{http}\n{kinds}"


class Shop:
    """`faults` maps a path, or "books" for all of those, to the reply that takes its place."""

    def __init__(self, books, per_page=1000):
        self.prices = {f"b{number:03}": 10 for number in range(books)}
        self.per_page = per_page
        self.faults = {}

    def __call__(self, fetch):
        name = fetch.path[1:]
        fault = self.faults.get(fetch.path, self.faults.get("books") if name[:1] == "b" else None)
        fault = fault(fetch) if callable(fault) else fault
        return self.page(name) if fault is None else fault

    def page(self, name):
        if name in self.prices:
            return f'<h1>{name}</h1><p class="price">{self.prices[name]}</p>'
        if not (name or "0").isdigit():
            return Reply("", 404)
        number = int(name or 0)
        books = list(self.prices)[number * self.per_page :]
        links = "".join(f'<a class="book" href="/{one}"></a>' for one in books[: self.per_page])
        return links + (f'<a class="next" href="/{number + 1}">' if books[self.per_page :] else "")

    def spoil(self, names, fault):
        self.faults |= {f"/{name}": fault for name in names}


def open_shop(sim, books, per_page=1000):
    sim.pages = {"*": Shop(books, per_page), "/maintenance": MAINTENANCE, "/captcha": CAPTCHA}
    return sim.pages["*"]


def store_of(sim):
    return closing(SqliteMaintenance(sim.directory / "job"))


def failed(sim):
    with store_of(sim) as store:
        return {page.url.removeprefix(HOME): page.cause for page in store.failures()}


def titles(sim, *runs):
    return sorted(item["title"] or "" for run in runs for item in sim.lines(run))


def codes(run):
    return [problem["code"] for problem in run.stats["problems"]]


def message(run, code):
    return next(one["message"] for one in run.stats["problems"] if one["code"] == code)
