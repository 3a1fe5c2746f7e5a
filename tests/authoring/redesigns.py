"""A shop, and redesigns of it that are drawn from a seed."""

import json
import random
import string
from dataclasses import dataclass, replace
from html import escape

FIELDS = ("title", "price", "author", "sku", "stock")
CHANGES = ("renamed", "hashed", "wrapped", "table", "linked data", "decoys", "removed")
PER_PAGE, LIST_PAGES, ITEM_PAGES = 8, 3, 12

_WORDS = {
    "en": "green tea river stone winter garden silent lamp paper road moon salt".split(),  # noqa: SIM905
    "zh": "绿茶 江河 石头 冬天 花园 安静 灯火 纸张 道路 月亮 海盐 山谷".split(),  # noqa: SIM905
}
_LABELS = {
    "en": dict(zip(FIELDS, ("Title", "Price", "Author", "SKU", "Stock"), strict=True)),
    "zh": dict(zip(FIELDS, ("书名", "价格", "作者", "编号", "库存"), strict=True)),
}
_OTHER_NAMES = {
    "row": ("card", "tile", "entry", "result"),
    "title": ("heading", "name", "lead", "product-label"),
    "price": ("amount", "cost", "money", "figure"),
    "author": ("byline", "creator", "who", "person"),
    "sku": ("ref", "item-no", "ident", "article-id"),
    "stock": ("avail", "supply", "inventory", "qty"),
    "next": ("forward", "more", "onward", "pager-next"),
}

JOB = """\
[pages.list]
each = ".row"  # one for each book
follow = [{ css = "a.next" }, { css = ".row .title a", kind = "book" }]

[pages.list.fields]
title = ".title"
price = { css = ".price", type = "float" }
author = ".author"

[pages.book.fields]
title = { css = "h1.title", required = true }
price = { css = ".price", type = "float" }  # with tax
author = ".author"
sku = { css = ".sku", re = 'No\\. (\\S+)' }
stock = { css = ".stock", type = "int" }
"""


@dataclass(frozen=True)
class Book:
    number: int
    title: str
    price: float
    author: str | None
    sku: str
    stock: int
    list_price: float  # often the price itself

    def item(self, names):
        return {name: getattr(self, name) for name in names}


class Shop:
    """With no `changes`, it is the shop that JOB was written for."""

    def __init__(self, seed, changes=()):
        draw = random.Random(seed)
        self.language = draw.choice(["en", "zh"])
        self.books = [self._book(draw, number) for number in range(PER_PAGE * LIST_PAGES + 2)]
        self.had_list_price = draw.random() < 0.4
        self.changes, self.seed = set(changes), seed
        self.names = {name: name for name in _OTHER_NAMES}
        self.removed, self.moved, self.before = None, (), {}
        self._draw = draw = random.Random(f"{seed} again")
        self.before = {book.number: book.price for book in self.books}
        if not changes:
            self.books = self.books[2:]
            return
        # Time has passed too: two books are new, and some prices and stocks are not what they were.
        for place in draw.sample(range(len(self.books)), 6):
            book = self.books[place]
            self.books[place] = replace(book, price=round(book.price * draw.uniform(0.7, 0.95), 2))
        for place in draw.sample(range(len(self.books)), 3):
            self.books[place] = replace(self.books[place], stock=draw.randint(1, 300))
        if "renamed" in changes:
            self.names = {name: draw.choice(others) for name, others in _OTHER_NAMES.items()}
        if "hashed" in changes:
            self.names = {name: self._hashed(name) for name in self.names}
        if "removed" in changes:
            self.removed = draw.choice(FIELDS[1:])
        if "linked data" in changes:
            self.moved = draw.sample(["price", "author", "sku"], 2)
        self._order = draw.sample(FIELDS[1:], 4)
        self._decoys = draw.sample(["struck", "was", "shipping", "related", "translator", "ad"], 3)
        self._decoy_names = {name: self._hashed(name) for name in self._decoys}

    def _book(self, draw, number):
        words, joint = _WORDS[self.language], " " * (self.language == "en")
        title = f"{joint.join(draw.sample(words, 3)).title()}{joint}{number}"
        author = joint.join(draw.sample(words, 2)).title() if number % 7 != 5 else None
        price = round(draw.uniform(5, 1500), 2)
        listed = price if draw.random() < 0.7 else round(price * 1.2, 2)
        sku = f"B{draw.randint(10000, 99999)}"
        return Book(number, title, price, author, sku, draw.randint(1, 300), listed)

    def _hashed(self, name):
        noise = "".join(self._draw.choices(string.ascii_letters + string.digits, k=6))
        return random.Random(self.seed).choice([f"css-{noise}", f"_{noise}", f"S_{name}__{noise}"])

    def _has(self, decoy):
        return "decoys" in self.changes and decoy in self._decoys

    def _money(self, price):
        return f"${price:,.2f}" if self.language == "en" else f"<i>¥</i>{price:.2f}"

    def _value(self, book, name):
        value = getattr(book, name)
        if name == "price":
            return self._money(value)
        return f"No. {value}" if name == "sku" else escape(str(value))

    def _part(self, book, name, tag="span"):
        if name == self.removed or getattr(book, name) is None:
            return self._beside(book, name)
        part = f"<{tag} class='{self.names[name]}'>{self._value(book, name)}</{tag}>"
        if "wrapped" in self.changes:
            part = f"<div class=box><div>{part}</div></div>"
        return self._beside(book, name) + part

    def _beside(self, book, name):
        def decoy(kind, text):
            own = self._decoy_names[kind] if "hashed" in self.changes else kind
            return f"<span class='{own}'>{text}</span>"

        found = ""
        if name == "price" and self.had_list_price:
            own = "rrp" if not self.changes & {"renamed", "hashed"} else "other"
            found += f"<span class={own}>{self._money(book.list_price)}</span>"
        if name == "price" and self._has("struck"):
            found += f"<del>{self._money(self.before[book.number])}</del>"
        if name == "price" and self._has("was"):
            word = "Was" if self.language == "en" else "原价"
            found += decoy("was", f"{word} {self._money(self.before[book.number])}")
        if name == "price" and self._has("shipping"):
            found += decoy("shipping", self._money(4 + book.number % 3))
        if name == "author" and self._has("translator"):
            found += decoy("translator", book.author if book.number % 4 == 0 else "Lin Shu")
        return found

    def _related(self, book):
        if not self._has("related"):
            return ""
        others = random.Random(book.number).sample(self.books, 3)
        cards = "".join(
            f"<div class=mini><a href=/book/{one.number}>{one.title}</a>"
            f"{self._part(one, 'price')}</div>"
            for one in others
        )
        return f"<aside>{cards}</aside>"

    def _page(self, title, head, body):
        nav = "<nav><a href=/>Home</a> <a href=/about>About</a></nav>"
        return f"<title>{title} | Shop</title>{head}{nav}{body}<footer>© 2026</footer>"

    def book_page(self, book):
        names = [one for one in getattr(self, "_order", FIELDS[1:]) if one not in self.moved]
        if "table" in self.changes:
            labels = _LABELS[self.language]
            shown = [n for n in names if n != self.removed and getattr(book, n) is not None]
            rows = (f"<tr><th>{labels[n]}<td>{self._value(book, n)}" for n in shown)
            facts = f"{self._beside(book, 'price')}<table>{''.join(rows)}</table>"
        else:
            facts = "".join(self._part(book, name, "p") for name in names)
        head = ""
        if self.moved:
            data = {"@context": "https://schema.org", "@type": "Product", "name": book.title}
            moved = [name for name in self.moved if name != self.removed]
            if "price" in moved:
                data["offers"] = {"@type": "Offer", "price": f"{book.price:.2f}"}
            if "author" in moved and book.author:
                data["author"] = {"@type": "Person", "name": book.author}
            if "sku" in moved:
                data["sku"] = book.sku
            head = f"<script type=application/ld+json>{json.dumps(data)}</script>"
        main = f"<main>{self._part(book, 'title', 'h1')}{facts}</main>"
        return self._page(book.title, head, self._related(book) + main)

    def on_page(self, number):
        return self.books[(number - 1) * PER_PAGE : number * PER_PAGE]

    def has_next(self, number):
        return bool(self.on_page(number + 1))

    def list_page(self, number):
        names, books = self.names, self.on_page(number)
        columns = [one for one in getattr(self, "_order", FIELDS) if one in ("price", "author")]
        links = [f"<a href=/book/{book.number}>{book.title}</a>" for book in books]
        if "table" in self.changes:
            columns = [one for one in columns if one != self.removed]
            head = "".join(f"<th>{_LABELS[self.language][one]}" for one in ["title", *columns])
            rows = [
                f"<tr><td>{link}"
                + "".join(f"<td>{self._value(b, c) if getattr(b, c) else ''}" for c in columns)
                for b, link in zip(books, links, strict=True)
            ]
            listing = f"<table><thead><tr>{head}<tbody>{''.join(rows)}</table>"
        else:
            rows = [
                f"<li class='{names['row']}'><h3 class='{names['title']}'>{link}</h3>"
                f"{''.join(self._part(book, name) for name in columns)}</li>"
                for book, link in zip(books, links, strict=True)
            ]
            if self._has("ad"):
                rows.insert(2, "<li class=promo><a href=/club>Join the club</a></li>")
            listing = f"<ul>{''.join(rows)}</ul>"
        pager = "".join(f"<a href=/list/{one}>{one}</a>" for one in range(1, LIST_PAGES + 1))
        if self.has_next(number):
            word = "Next" if self.language == "en" else "下一页"
            pager += f"<a class='{names['next']}' href=/list/{number + 1}>{word}</a>"
        body = f"{self._related(books[0])}<main>{listing}<div>{pager}</div></main>"
        return self._page(f"Page {number}", "", body)

    def pages(self):
        numbers = [one for one in range(1, LIST_PAGES + 2) if self.on_page(one)]
        lists = {f"/list/{number}": self.list_page(number) for number in numbers}
        return lists | {f"/book/{book.number}": self.book_page(book) for book in self.books}


def draw_changes(seed):
    """At least one breaks the job."""
    draw = random.Random(f"{seed} changes")
    breaking = draw.choice(["renamed", "hashed", "table", "linked data", "removed"])
    return {breaking, *draw.sample(CHANGES, draw.randint(0, 3))}
