"""The pages of the practice site, as plain functions. `ROUTES` says where each one is."""

import json
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from crawld.practice.catalogue import BOOKS, STORIES, Book

PAGE_SIZE = 10
USER, PASSWORD = "reader", "practice"

_FORM_TOKEN = secrets.token_hex(8)
_SESSION = secrets.token_hex(16)


@dataclass(frozen=True)
class Visit:
    """What a page may know of its request."""

    origin: str
    method: str
    arguments: dict[str, str]  # of the query and the form
    session: str


@dataclass(frozen=True)
class Reply:
    """What a page answers."""

    body: bytes = b""
    content_type: str = "text/html"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def html(title: str, content: str = "", status: int = 200, charset: str = "utf-8") -> Reply:
    text = (
        f'<!doctype html>\n<html><head><meta charset="{charset}"><title>{title}</title></head>\n'
        f"<body><h1>{title}</h1>\n{content}\n</body></html>\n"
    )
    return Reply(text.encode(charset), status=status)


def not_found() -> Reply:
    return html("No such page", status=404)


def _links(links: Iterable[tuple[str, str]]) -> str:
    rows = "".join(f'<li><a href="{path}">{text}</a></li>\n' for path, text in links)
    return f"<ul>\n{rows}</ul>"


def _shelf(number: int) -> list[Book]:
    return BOOKS[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]


def home(visit: Visit) -> Reply:
    sections = {
        "/shop/": "A shop, in pages",
        "/news/": "News in Chinese, encoded in GBK",
        "/api/books": "A JSON API",
        "/sitemap.xml": "A sitemap",
        "/account/": f"Orders, behind a login ({USER}, {PASSWORD})",
        "/reports/": "Files to download",
        "/app/": "A page that JavaScript fills in",
        "/links/": "Links, some of them broken",
    }
    return html("The crawld practice site", _links(sections.items()))


def robots(visit: Visit) -> Reply:
    rules = f"User-agent: *\nAllow: /\nSitemap: {visit.origin}/sitemap.xml\n"
    return Reply(rules.encode(), "text/plain")


def shop(visit: Visit, number: int = 1) -> Reply:
    if not (books := _shelf(number)):
        return not_found()
    content = "".join(
        f'<article><h3><a href="{book.path}">{book.title}</a></h3>'
        f'<p class="price">{book.price}</p></article>\n'
        for book in books
    )
    if _shelf(number + 1):
        content += f'<a class="next" href="/shop/page/{number + 1}">Next</a>'
    return html(f"Books, page {number}", content)


def shop_book(visit: Visit, number: int) -> Reply:
    if number > len(BOOKS):
        return not_found()
    book = BOOKS[number - 1]
    tags = " ".join(f'<span class="tag">{tag}</span>' for tag in book.tags)
    return html(
        book.title,
        f'<p class="price">{book.price}</p>\n<p class="stock">{book.stock} in stock</p>\n'
        f'<p>{tags}</p>\n<a href="/shop/">All books</a>',
    )


def news(visit: Visit) -> Reply:
    links = ((f"/news/{number}.html", story.headline) for number, story in enumerate(STORIES, 1))
    return html("小城新闻", _links(links), charset="gbk")


def news_story(visit: Visit, number: int) -> Reply:
    if number > len(STORIES):
        return not_found()
    story = STORIES[number - 1]
    content = f'<p class="date">2026年1月{story.day}日</p>\n<div class="text">{story.text}</div>'
    return html(story.headline, content, charset="gbk")


def api_books(visit: Visit) -> Reply:
    asked = visit.arguments.get("page", "1")
    if not (asked.isdecimal() and len(asked) < 6):
        return Reply(b'{"error": "page must be a number"}', "application/json", 400)
    number = int(asked)
    answer = {
        "books": [
            {"id": book.number, "title": book.title, "price": {"amount": book.pence / 100}}
            for book in _shelf(number)
        ],
        "next": f"/api/books?page={number + 1}" if _shelf(number + 1) else None,
    }
    return Reply(json.dumps(answer).encode(), "application/json")


def sitemap(visit: Visit) -> Reply:
    paths = ["/", "/shop/", "/news/", *(book.path for book in BOOKS)]
    entries = "".join(f"<url><loc>{visit.origin}{path}</loc></url>\n" for path in paths)
    text = f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n{entries}</urlset>\n'
    return Reply(text.encode(), "application/xml")


def login(visit: Visit) -> Reply:
    right = {"user": USER, "password": PASSWORD, "token": _FORM_TOKEN}
    if visit.method == "POST" and right.items() <= visit.arguments.items():
        cookie = f"session={_SESSION}; Path=/; HttpOnly"
        return Reply(status=303, headers={"Location": "/account/", "Set-Cookie": cookie})
    return html(
        "That was not right" if visit.method == "POST" else "Log in",
        '<form id="login" method="post" action="/login">\n'
        f'<input type="hidden" name="token" value="{_FORM_TOKEN}">\n'
        '<input name="user"> <input name="password" type="password"> <button>Log in</button>\n'
        "</form>",
    )


def account(visit: Visit) -> Reply:
    if visit.session != _SESSION:
        return Reply(status=302, headers={"Location": "/login"})
    rows = "".join(
        f'<tr class="order"><td>{number}</td><td>{book.title}</td><td>{book.price}</td></tr>\n'
        for number, book in enumerate(BOOKS[::20], 1001)
    )
    return html("Your orders", f'<p class="member">{USER}</p>\n<table>\n{rows}</table>')


def reports(visit: Visit) -> Reply:
    links = ((f"/reports/stock-{number}.csv", f"Stock of shelf {number}") for number in (1, 2, 3))
    return html("Reports", _links(links))


def report_file(visit: Visit, number: int) -> Reply:
    if not (books := _shelf(number)):
        return not_found()
    rows = "".join(f"{book.title},{book.stock}\r\n" for book in books)
    return Reply(f"title,stock\r\n{rows}".encode(), "text/csv")


def app(visit: Visit) -> Reply:
    return html("New this week", '<ul id="books"></ul>\n<script src="/app/main.js"></script>')


def app_script(visit: Visit) -> Reply:
    script = """\
fetch("/api/books").then(reply => reply.json()).then(({ books }) => {
  document.querySelector("#books").innerHTML = books
    .map(book => `<li class="book"><b>${book.title}</b> <i>£${book.price.amount}</i></li>`)
    .join("");
});
"""
    return Reply(script.encode(), "text/javascript; charset=utf-8")


def links(visit: Visit) -> Reply:
    paths = ("/shop/book/1", "/shop/book/999", "/links/moved-away", "/links/out-of-order")
    return html("Links", _links((path, path) for path in paths))


def out_of_order(visit: Visit) -> Reply:
    return html("Out of order", status=500)


# "#" stands for a number from 1 up, which is passed to the function.
ROUTES: dict[str, Callable[..., Reply]] = {
    "/": home,
    "/robots.txt": robots,
    "/shop/": shop,
    "/shop/page/#": shop,
    "/shop/book/#": shop_book,
    "/news/": news,
    "/news/#.html": news_story,
    "/api/books": api_books,
    "/sitemap.xml": sitemap,
    "/login": login,
    "/account/": account,
    "/reports/": reports,
    "/reports/stock-#.csv": report_file,
    "/app/": app,
    "/app/main.js": app_script,
    "/links/": links,
    "/links/out-of-order": out_of_order,
}
