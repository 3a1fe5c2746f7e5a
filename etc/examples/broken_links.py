"""Checks the links of one page, and reports those that answer 404 or 500."""

from crawld import Spider, signals


class BrokenLinks(Spider):
    start_urls = ["http://127.0.0.1:8023/links/"]
    handle_httpstatus_list = [404, 500]  # otherwise these never reach a callback

    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.report, signals.spider_closed)
        return spider

    def parse(self, response):
        for link in response.css("a::attr(href)").getall():
            yield response.follow(link, self.check, revisit="always")

    def check(self, response):
        if response.status in self.handle_httpstatus_list:
            # Unlike other attributes, `state` survives a restart.
            self.state.setdefault("broken", []).append(response.url)
            self.crawler.stats.inc_value("failed_url_count")
            yield {"status": response.status}

    def report(self, reason):
        broken = self.state.pop("broken", []) if reason == "finished" else []
        print(f"Closed: {reason}", *sorted(broken), sep="\n")
