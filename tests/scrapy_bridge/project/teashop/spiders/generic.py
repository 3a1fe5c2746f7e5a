"""Scrapy's generic spiders, and spiders that are written for an older Scrapy."""

import scrapy
from scrapy.exceptions import CloseSpider
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, CSVFeedSpider, Rule, SitemapSpider, XMLFeedSpider


class StartsAt:
    def __init__(self, base, **options):
        self.start_urls = self.sitemap_urls = [base + self.path]
        super().__init__(base=base, **options)

    def tea(self, response):
        yield {"name": response.css("h1::text").get(), "price": response.css(".price::text").get()}


class Rules(StartsAt, CrawlSpider):
    name, path = "rules", "/list/1"
    rules = [
        Rule(LinkExtractor(allow="/list/"), "listing", follow=True),
        Rule(LinkExtractor(allow="/tea/"), "tea"),
    ]

    def listing(self, response):
        yield {"list": response.url.rpartition("/")[2]}


class Sitemap(StartsAt, SitemapSpider):
    name, path = "sitemap", "/sitemap.xml"
    sitemap_rules = [("/tea/", "tea")]


class Xml(StartsAt, XMLFeedSpider):
    name, path, itertag = "xml", "/feed.xml", "tea"

    def parse_node(self, response, node):
        return {"name": node.xpath("text()").get()}


class Csv(StartsAt, CSVFeedSpider):
    name, path = "csv", "/feed.csv"

    def parse_row(self, response, row):
        return row


class Languages(StartsAt, scrapy.Spider):
    name, path = "languages", "/list/1"

    def parse(self, response):
        for language in ("zh", "ja", "zh"):
            for query in ("a", "b"):
                headers = {"Accept-Language": language}
                yield response.follow(f"/echo?{query}", self.echo, headers=headers)

    def echo(self, response):
        yield {"path": response.json()["path"], "language": response.json()["language"]}


class Old(StartsAt, scrapy.Spider):
    name, path = "old", "/tea/1"
    custom_settings = {
        "SPIDER_MIDDLEWARES": {"teashop.components.OldStyle": 543},
        "ITEM_PIPELINES": {"teashop.components.OldPipeline": 1},
    }

    def start_requests(self):
        yield from super().start_requests()
        yield scrapy.Request(f"{self.base}/tea/2", self.later)

    def parse(self, response):
        return self.tea(response)

    async def later(self, response):
        for item in self.tea(response):
            yield item


class Newest(StartsAt, scrapy.Spider):
    name, path = "newest", "/list/1"
    custom_settings = {"CONCURRENT_REQUESTS": 1}

    def parse(self, response):
        yield from response.follow_all(css="a.next")
        yield {"list": response.url.rpartition("/")[2]}
        if response.url.endswith("/2"):
            raise CloseSpider("enough")
