"""What projects commonly do that Scrapy's tutorial does not show."""

import asyncio
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import scrapy
from scrapy.exceptions import CloseSpider
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet import threads


@dataclass
class Priced:
    price: float = field(metadata={"serializer": "¥{:.2f}".format})


class Habits(scrapy.Spider):
    name = "habits"
    custom_settings = {"ITEM_PIPELINES": {"teashop.components.Sieve": 1}, "LOG_LEVEL": "ERROR"}

    def __init__(self, start=None, parse=None, **options):
        super().__init__(**options)
        self.given = [start, parse]
        print("loading")

    async def start(self):
        yield scrapy.Request(f"{self.base}/page/a#top", meta={"n": 0})

    def parse(self, response):
        print("parsing")
        yield {"given": self.given, "slot": response.meta["download_slot"]}
        yield {"url": response.url.rpartition("/")[2], "asked": response.request.url[-5:]}
        yield {"sieve": "out"}
        yield {"set": {1}, "decimal": Decimal("1.10"), "keys": {1: 2}}
        yield Priced(3)
        for path in ("/to-a-part", "/empty", "/echo?q=绿 茶|a&b=%e7%ba%a2&c='[1]'", "/echo?"):
            yield response.follow(path, self.seen)
        yield response.follow("/moved", self.seen, meta={"handle_httpstatus_list": [301]})
        yield response.follow("/page/b", self.seen, method="HEAD")
        yield response.follow("/echo?gbk=龙井", self.seen, encoding="gbk")
        yield response.follow("/page/c", self.in_a_thread)
        for jar in ("a", "b"):
            yield response.follow(f"/cookie?{jar}", self.with_cookie, meta={"cookiejar": jar})
        yield response.follow("/poll", self.poll, meta=response.meta, dont_filter=True)

    def seen(self, response):
        is_echo = "/echo" in response.url
        yield {
            "url": response.url.split("/", 3)[3],
            "status": response.status,
            "text": response.json()["path"] if is_echo else response.text,
        }

    async def in_a_thread(self, response):
        yield {"length": await maybe_deferred_to_future(threads.deferToThread(len, response.text))}

    def with_cookie(self, response):
        if sent := response.text:
            yield {"jar": response.meta["cookiejar"], "sent": sent}
        else:
            yield response.request.replace(dont_filter=True)

    def poll(self, response):
        yield {"poll": (number := response.meta["n"])}
        if number < 2:
            yield response.request.replace(meta={"n": number + 1})


class Enough(scrapy.Spider):
    """Stops by Scrapy's count of items, which must be up to date."""

    name = "enough"

    async def start(self):
        yield scrapy.Request(f"{self.base}/tea/1")

    def parse(self, response):
        for number in range(9):
            if self.crawler.stats.get_value("item_scraped_count", 0) >= 3:
                raise CloseSpider("enough")
            yield {"number": number}


class Scribe(scrapy.Spider):
    """Opens a file as it is built and never closes it, and waits with asyncio."""

    name = "scribe"
    custom_settings = {"TWISTED_REACTOR": "twisted.internet.asyncioreactor.AsyncioSelectorReactor"}

    def __init__(self, last=6, **options):
        super().__init__(**options)
        self.last, self.names = int(last), []
        self.file = Path("scribe.txt").open("w")  # noqa: SIM115

    async def start(self):
        yield scrapy.Request(f"{self.base}/tea/1")

    async def parse(self, response):
        await asyncio.sleep(0.01)
        self.names.append(name := response.css("h1::text").get())
        print(name, file=self.file)
        yield {"name": name, "count": len(self.names), "bot": self.settings["BOT_NAME"]}
        if len(self.names) < self.last:
            yield response.follow(f"/tea/{len(self.names) + 1}")
