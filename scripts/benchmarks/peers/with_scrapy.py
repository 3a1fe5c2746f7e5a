"""The usual LinkExtractor spider. Arguments: connections, then start URLs."""

import sys

from scrapy.crawler import CrawlerProcess
from scrapy.http import HtmlResponse
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule


class Everything(CrawlSpider):
    name = "everything"
    start_urls = sys.argv[2:]
    allowed_domains = ["127.0.0.1"]
    rules = [Rule(LinkExtractor(), callback="parse_start_url", follow=True)]

    def parse_start_url(self, response):
        if isinstance(response, HtmlResponse):
            yield {
                "url": response.url.partition("#")[0],
                "title": response.css("title::text").get(),
                "heading": response.css("h1::text, h2::text").get(),
            }


process = CrawlerProcess(
    {
        "CONCURRENT_REQUESTS": int(sys.argv[1]),
        "CONCURRENT_REQUESTS_PER_DOMAIN": int(sys.argv[1]),
        "DOWNLOAD_DELAY": 0,
        "FEEDS": {"items.jsonl": {"format": "jsonlines"}},
        "LOG_LEVEL": "INFO",
        "ROBOTSTXT_OBEY": True,
        "TELNETCONSOLE_ENABLED": False,
    }
)
process.crawl(Everything)
process.start()
