"""A shop drawn from a seed, with a job for it and spells of trouble."""

import json
import zlib
from dataclasses import dataclass, field

from crawld import DownloadError
from tests.support.site import Reply, redirect

HOME = "http://site.test"
SHAPES = ["list", "chain", "tree", "sitemap", "rows", "paginate", "api"]
ROW_SHAPES = SHAPES[4:]
PER_PAGE = 5

MAINTENANCE = "<html><body><p>We will be back soon.</p></body></html>"
CAPTCHA = "<html><body><h1>请输入验证码</h1><form></form></body></html>"


class Shop:
    """Its products have a title and a price, and some have a note."""

    def __init__(self, chance):
        self.chance = chance
        self.shape = chance.choice(SHAPES)
        self.has_etags = chance.random() < 0.5
        self.is_newest_first = chance.random() < 0.5
        self.noted_share = chance.choice([0.2, 0.5, 0.95])
        self.dead_links = 0
        self.products = {}
        self.served = set()  # the products that a crawler has been shown as they are
        self._made = 0
        self.add(chance.randint(8, 36))
        self.products[0]["note"] = "signed"

    def add(self, count):
        for number in range(self._made, self._made + count):
            note = f"note {number}" if self.chance.random() < self.noted_share else None
            self.products[number] = {"title": f"书 {number}", "price": 10 + number, "note": note}
        self._made += count

    def drift(self, *, may_change, may_remove):
        """A day's ordinary business. On some days there is none."""
        chance = self.chance
        if chance.random() < 0.3:
            return
        self.add(chance.choice([0, 1, 1, 2, 6]))
        for number in chance.sample(sorted(self.products), 3 if may_change else 0):
            self.products[number]["price"] += 1
        if may_remove and len(self.products) > 10:
            for number in chance.sample(sorted(self.products), chance.choice([0, 1, 2])):
                del self.products[number]

    def is_product(self, path):
        return path.startswith("/p/")

    def __call__(self, fetch):
        body, shown = self.page(fetch.path)
        if body is None:
            return Reply("", 404)
        self.served.update(shown)
        headers = {"Content-Type": "application/json"} if self.shape == "api" else {}
        if self.has_etags:
            headers["ETag"] = etag = f'"{zlib.crc32(body.encode())}"'
            if fetch.headers.text("If-None-Match") == etag:
                return Reply("", 304, headers)
        return Reply(body, 200, headers)

    def page(self, path):
        """Its body, or None if there is no such page; and the products whose values it shows."""
        numbers = sorted(self.products, reverse=self.is_newest_first)
        if self.is_product(path):
            number = int(path[3:])
            return (self._html(number), [number]) if number in self.products else (None, [])
        place, _, query = path.partition("?page=")
        if self.shape == "sitemap":
            return self._sitemap(place, numbers), []
        if self.shape == "tree" and place == "/":
            return "".join(f'<a class="more" href="/c/{n}">c</a>' for n in range(3)), []
        if self.shape == "tree" and place.startswith("/c/"):
            numbers = [number for number in numbers if number % 3 == int(place[3:])]
        elif place != "/":
            return None, []
        page, size = int(query or 1), len(numbers) if self.shape == "list" else PER_PAGE
        here = numbers[(page - 1) * size : page * size]
        if self.shape == "api":
            return json.dumps({"rows": [self.products[number] for number in here]}), here
        has_next = numbers[page * size :] and self.shape != "paginate"
        pager = f'<a class="more" href="{place}?page={page + 1}">next</a>' if has_next else ""
        if self.shape in ROW_SHAPES:
            return "<ul>" + "".join(
                f"<li>{self._html(n)}</li>" for n in here
            ) + "</ul>" + pager, here
        dead = range(9000, 9000 + self.dead_links * (page == 1 and place in ("/", "/c/0")))
        links = "".join(f'<a class="product" href="/p/{n}">p</a>' for n in [*here, *dead])
        return f"<main>{links}</main>{pager}", []

    def _html(self, number):
        title, price, note = self.products[number].values()
        return f'<h1>{title}</h1><b class="price">{price}</b>' + (f"<i>{note}</i>" if note else "")

    def _sitemap(self, place, numbers):
        if place == "/":
            parts = "".join(f"<sitemap><loc>{HOME}/part{n}</loc></sitemap>" for n in range(2))
            return f"<sitemapindex>{parts}</sitemapindex>"
        if place not in ("/part0", "/part1"):
            return None
        listed = [
            n for n in [*numbers, *range(9000, 9000 + self.dead_links)] if n % 2 == int(place[5])
        ]
        # Some sites put a date in the future on every entry.
        entries = (
            f"<url><loc>{HOME}/p/{n}</loc><lastmod>{2020 if n % 7 else 2099}-01-01</lastmod></url>"
            for n in listed
        )
        return f"<urlset>{''.join(entries)}</urlset>"


class Job:
    """A job file that suits a shop."""

    def __init__(self, chance, shop):
        self.shape = shop.shape
        self.emit = chance.choice(["all", "changes"])
        self.revisit = chance.choice(["auto", "auto", "always"])
        self.has_key = shop.shape in ROW_SHAPES or chance.random() < 0.5
        self.retries = chance.choice([0, 3])
        self.keep_runs = chance.choice([2, 100])
        self.per_host = chance.choice([1, 4])

    @property
    def rereads_products(self):
        return self.emit == "changes" or self.revisit == "always" or self.shape in ROW_SHAPES

    def text(self, pages=None, *, is_draft=False):
        """A draft is the job as its author first wrote it, with a rule and a field to come."""
        fields = {"title": '"h1"', "price": '{ css = ".price", type = "int" }', "note": '"i"'}
        if self.shape == "api":
            fields = {name: f'{{ json = "{name}" }}' for name in fields}
        if is_draft:
            del fields["note"]
        item = 'key = "title"\n' * self.has_key
        item += "".join(f"fields.{name} = {rule}\n" for name, rule in fields.items())
        more = "" if is_draft else '{ css = "a.more" }, '
        kinds = {
            "sitemap": "[pages.product]",
            "rows": f'[pages.list]\neach = "li"\nfollow = [{more}]',
            "paginate": '[pages.list]\neach = "li"\npaginate = "page"',
            "api": '[pages.list]\neach = { json = "rows" }\npaginate = "page"',
        }
        usual = f'[pages.list]\nfollow = [{more}{{ css = "a.product", kind = "product" }}]\n'
        return "\n".join(
            [
                f'start = []\nsitemaps = "{HOME}/"' if self.shape == "sitemap" else "",
                f'emit = "{self.emit}"\nrevisit = "{self.revisit}"\nkeep_runs = {self.keep_runs}',
                f"[http]\ndelay = 0\nretries = {self.retries}\nper_host = {self.per_host}",
                f"[limits]\npages = {pages}" if pages else "",
                kinds.get(self.shape, usual + "[pages.product]"),
                item,
            ]
        )


# What a troubled site answers. From "missing" on, nothing in the answer says that it is trouble.
ANSWERS = {
    **{str(status): Reply("", status) for status in (403, 429, 500, 502, 503, 504)},
    "silence": DownloadError("timed out", "timeout", retryable=True),
    **{f"empty {status}": Reply("", status) for status in (200, 202, 204)},
    "to an error": redirect("/down"),
    "missing": Reply("", 404),
    "to maintenance": redirect("/maintenance"),
    "to a captcha": redirect("/captcha"),
    "to another site": redirect("http://elsewhere.test/"),
    "to the home page": redirect("/"),
    "maintenance": MAINTENANCE,
    "captcha": CAPTCHA,
    "repeat": None,
    "redesign": None,
}
PLAIN = list(ANSWERS)[: list(ANSWERS).index("missing")]
_STAND_INS = {"/down": Reply("", 503), "/maintenance": MAINTENANCE, "/captcha": CAPTCHA}


@dataclass
class Trouble:
    """One run's trouble. It begins after some requests, and lasts some seconds or the whole run."""

    shop: Shop
    answer: str
    pages: str  # "all", "products", "some" or "a list"
    after: int
    seconds: float | None
    salt: int
    began: float | None = None
    requests: int = 0
    hit: set = field(default_factory=set)

    @classmethod
    def draw(cls, chance, shop, answers):
        answer, pages = chance.choice(answers), chance.choice(["all", "products", "some", "a list"])
        if answer in ("missing", "repeat") or (pages == "products" and shop.shape in ROW_SHAPES):
            pages = "a list"  # a product's own 404 is, rightly, taken at its word
        after, seconds = chance.choice([0, 0, 1, 3, 8]), chance.choice([None, None, 40])
        if answer == "redesign":  # on a few pages alone, it is what selling out looks like
            pages, after, seconds = chance.choice(["all", "products"]), 0, None
        return cls(shop, answer, pages, after, seconds, chance.randrange(1000))

    @property
    def is_plain(self):
        """Whether the answer says that it is trouble. Some series do end with an empty page."""
        may_be_the_end = self.shop.shape in ("paginate", "api") and "empty" in self.answer
        return self.answer in PLAIN and not may_be_the_end

    def __call__(self, fetch):
        if fetch.path in _STAND_INS:
            return _STAND_INS[fetch.path]
        self.requests += 1
        if self.requests <= self.after or not self._hits(fetch.path):
            return self.shop(fetch)
        self.began = fetch.time if self.began is None else self.began
        if self.seconds and fetch.time > self.began + self.seconds:
            return self.shop(fetch)
        self.hit.add(fetch.path)
        if self.answer == "repeat":
            return self.shop.page(fetch.path.partition("?")[0].replace("part1", "part0"))[0]
        if self.answer == "redesign":
            body = self.shop.page(fetch.path)[0]
            if body is None:
                return Reply("", 404)
            for old, new in (('class="', 'class="x-'), ('"rows"', '"data"'), ("urlset", "html")):
                body = body.replace(old, new)
            return body
        return ANSWERS[self.answer]

    def _hits(self, path):
        if self.answer == "redesign":
            return self.pages != "products" or self.shop.is_product(path)
        return {
            "all": path != "/" or self.answer != "to the home page",
            "products": self.shop.is_product(path),
            "some": path != "/" and zlib.crc32(f"{self.salt}{path}".encode()) % 3 == 0,
            "a list": path.endswith(("page=2", "part1")),
        }[self.pages]
