import asyncio
import io
import json
from collections import Counter
from pathlib import Path

from itemadapter import ItemAdapter
from scrapy import Request, signals
from scrapy.dupefilters import RFPDupeFilter
from scrapy.exceptions import DropItem, IgnoreRequest
from scrapy.http import HtmlResponse
from scrapy.utils.request import fingerprint


class Signing:
    def process_request(self, request, spider):
        request.headers["X-Signed"] = spider.name
        if request.url.endswith("/canned"):
            return HtmlResponse(request.url, body=b"<h1>from a middleware</h1>")
        if request.url.endswith("/unwanted"):
            raise IgnoreRequest("not wanted")
        return None

    async def process_response(self, request, response):
        if response.status == 418:
            await asyncio.sleep(0)
            return request.replace(url=response.urljoin("/echo?after=418"))
        return response


class Rescuing:
    async def process_spider_output(self, response, result):
        async for output in result:
            if isinstance(output, Request):
                output.meta["from"] = response.url.rpartition("/")[2]
            yield output

    def process_spider_exception(self, response, exception):
        return [{"rescued": str(exception)}] if isinstance(exception, LookupError) else None


class OldStyle:
    def process_start_requests(self, start_requests, spider):
        for request in start_requests:
            yield request.replace(meta={"mark": spider.name})

    def process_spider_output(self, response, result, spider):
        for output in result:
            yield output | {"mark": response.meta["mark"]}


class OldPipeline:
    def __init__(self, name):
        self.name = name

    @classmethod
    def from_settings(cls, settings):
        return cls(settings["BOT_NAME"])

    def process_item(self, item, spider):
        item["bot"] = self.name  # and it forgets to return the item


class Unique:
    def __init__(self):
        self.names = set()

    def process_item(self, item):
        if (name := ItemAdapter(item).get("name")) in self.names:
            raise DropItem(f"{name} again")
        if name:
            self.names.add(name)
        return item


class Ledger:
    def open_spider(self, spider):
        self.file = Path("ledger.jsonl").open("w")  # noqa: SIM115

    def process_item(self, item, spider):
        self.file.write(json.dumps(ItemAdapter(item).asdict(), default=str) + "\n")
        return item

    def close_spider(self, spider):
        self.file.close()


class Diary:
    """Writes down how often each signal came."""

    NAMES = ("spider_opened", "item_scraped", "item_dropped", "spider_error", "response_received")

    @classmethod
    def from_crawler(cls, crawler):
        diary = cls()
        diary.counts, diary.stats = Counter(), crawler.stats
        for name in cls.NAMES:
            crawler.signals.connect(diary.count, getattr(signals, name))
        crawler.signals.connect(diary.closed, signals.spider_closed)
        return diary

    def count(self, signal):
        self.counts[next(name for name in self.NAMES if getattr(signals, name) is signal)] += 1

    def closed(self, reason):
        stats = {key: self.stats.get_value(key) for key in ("item_scraped_count", "teas")}
        Path("diary.json").write_text(json.dumps({"reason": reason, **self.counts, "stats": stats}))


class ByLanguage:
    def fingerprint(self, request):
        return fingerprint(request, include_headers=["Accept-Language"])


class ByPath(RFPDupeFilter):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.paths = set()

    def request_seen(self, request):
        path = request.url.partition("?")[0]
        is_seen = path in self.paths
        self.paths.add(path)
        return is_seen


class Sieve:
    def process_item(self, item):
        return None if "sieve" in ItemAdapter(item) else item


class FullStorage:
    """A remote storage for feeds, which refuses the upload."""

    def __init__(self, uri, *, feed_options=None):
        pass

    def open(self, spider):
        return io.BytesIO()

    def store(self, file):
        raise OSError("no room")


class Sources:
    """Writes down the page that each item came from."""

    @classmethod
    def from_crawler(cls, crawler):
        sources = cls()
        sources.file = Path("sources.txt").open("w")  # noqa: SIM115
        crawler.signals.connect(sources.note, signals.item_scraped)
        return sources

    def note(self, response):
        print(response.status, response.url, file=self.file)
