"""Spiders that a restart would break, unless more than their queue is kept."""

import asyncio
import threading

import scrapy

from teashop.items import TeaLoader


class Member(scrapy.Spider):
    """Logs in once, and hands a loader and a closure from page to page."""

    name = "member"

    async def start(self):
        yield scrapy.Request(f"{self.base}/login", self.log_in)

    def log_in(self, response):
        password = self.settings["SHOP_PASSWORD"]
        yield scrapy.FormRequest.from_response(response, formdata={"password": password})

    def parse(self, response):
        for row in response.css("li"):
            loader = TeaLoader(selector=row)
            loader.add_css("name", "a::text")
            yield response.follow(row.css("a")[0], lambda page, it=loader: self.order(page, it))

    def order(self, response, loader):
        loader.add_xpath("origin", "../@title")
        loader.add_value("price", response.css(".price::text").get())
        return loader.load_item()


class Counting(scrapy.Spider):
    """Keeps its place in attributes, of itself and of its class."""

    name = "counting"
    prices = []

    def __init__(self, **options):
        super().__init__(**options)
        self.number = 1

    async def start(self):
        self.lock = threading.Lock()
        yield {"started": True}
        yield scrapy.Request(f"{self.base}/tea/1")

    def parse(self, response):
        with self.lock:
            self.prices.append(float(response.css(".price::text").get()))
        self.crawler.stats.inc_value("teas")
        yield {"number": self.number, "total": sum(self.prices)}
        yield {"name": "always the same"}
        self.number += 1
        if self.number <= 6:
            yield scrapy.Request(f"{self.base}/tea/{self.number}")


class Worklist(scrapy.Spider):
    """Its start() uses up a list, so after a restart it does not give the same requests."""

    name = "worklist"

    def __init__(self, **options):
        super().__init__(**options)
        self.todo, self.waiting = [2, 3, 4, 5, 6], 0
        self.tickets = (number for number in range(9))

    async def start(self):
        yield scrapy.Request(f"{self.base}/page/a", self.log, dont_filter=True)
        while self.todo:
            while self.waiting:
                await asyncio.sleep(0.01)
            self.waiting += 1
            yield scrapy.Request(f"{self.base}/tea/{self.todo.pop(0)}", dont_filter=True)

    def parse(self, response):
        self.waiting -= 1
        yield {"name": response.css("h1::text").get()}
