"""The two usual ways to follow every link. `start_at` is the start URLs, between spaces."""

import scrapy
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule


class Manual:
    allowed_domains = ["127.0.0.1"]

    async def start(self):
        for url in self.start_at.split():
            yield scrapy.Request(url)

    def item(self, response):
        return {
            "url": response.url.partition("#")[0],
            "title": response.css("title::text").get(),
            "heading": response.css("h1::text, h2::text").get(),
        }


class WithRules(Manual, CrawlSpider):
    name = "rules"
    rules = [Rule(LinkExtractor(), callback="parse_start_url", follow=True)]

    def parse_start_url(self, response):
        if isinstance(response, HtmlResponse):
            yield self.item(response)


class WithFollow(Manual, scrapy.Spider):
    name = "follow"

    def parse(self, response):
        if isinstance(response, HtmlResponse):
            yield self.item(response)
            for link in response.css("a::attr(href)").getall():
                if ":" not in link:
                    yield response.follow(link)
