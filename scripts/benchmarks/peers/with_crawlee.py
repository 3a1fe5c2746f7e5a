"""ParselCrawler, with its queue in memory. Arguments: connections, then start URLs."""

import asyncio
import json
import sys
from pathlib import Path

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient


async def main(items):
    connections = int(sys.argv[1])
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            connections, connections, desired_concurrency=connections
        ),
    )

    @crawler.router.default_handler
    async def handle(context):
        item = {
            "url": context.request.url.partition("#")[0],
            "title": context.selector.css("title::text").get(),
            "heading": context.selector.css("h1::text, h2::text").get(),
        }
        print(json.dumps(item), file=items)
        await context.enqueue_links(strategy="same-origin")

    await crawler.run(sys.argv[2:])


with Path("items.jsonl").open("w") as file:
    asyncio.run(main(file))
