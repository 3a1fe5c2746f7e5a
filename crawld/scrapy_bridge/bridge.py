"""Gives a crawler what it is built from, when its job is a spider of a Scrapy project."""

import gc
from collections.abc import Mapping
from typing import Any

import scrapy

from crawld.config import Job
from crawld.engine.component import Crawler
from crawld.exceptions import ConfigError
from crawld.scrapy_bridge.project import Project, loading
from crawld.scrapy_bridge.scraper import stock_start_requests
from crawld.scrapy_bridge.spider import ScrapySpider


class Bridge:
    """A loaded project: the job with its settings, and the components that stand for it."""

    def __init__(self, job: Job, arguments: Mapping[str, Any], *, will_run: bool) -> None:
        assert job.scrapy is not None
        if not hasattr(scrapy.Spider, "start_requests"):
            scrapy.Spider.start_requests = stock_start_requests  # type: ignore[attr-defined]
        arguments = {**job.overrides, **arguments}  # -a may give those that [args] lacks
        try:
            with loading(job.scrapy.project, f"{job.name}: scrapy", will_run=will_run):
                project = Project(job, job.scrapy, arguments)
        except ConfigError as error:
            raise ConfigError(job.secrets.mask_message(str(error))) from None
        gc.collect()  # what the imports left behind, which start-up would otherwise keep for good
        self.job = project.job
        self.spider_class = type("ScrapySpider", (ScrapySpider,), {"project": project})
        self.pipelines: dict[str, type] = {"scrapy": _Lifecycle}

    def middlewares(self, built_in: Mapping[str, type]) -> dict[str, type]:
        """The project's, between those of crawld that have no twin in Scrapy."""
        scope, http = self.job.scope, self.job.http
        wanted = {
            "sources": "private" in scope.model_fields_set,
            "scope": bool(scope.hosts or scope.allow or scope.deny),
            "drop_params": bool(scope.drop_params),
            "robots": True,
            "default_headers": True,
            "auth": bool(
                http.auth or http.headers or isinstance(http.cookies, dict) or http.params
            ),
            "scrapy_spider": True,
            "scrapy": True,
            "dead_hosts": True,
            "blocked": True,
            "decompression": http.blocked is not None,  # or a ban page could not be read
            "params": True,
            "backoff": True,
            "autothrottle": True,
            "proxy": bool(http.proxy),
            "host_log": True,
            "stats": True,
            "cache": True,
            "warc": True,
        }
        classes = {**built_in, "scrapy": _Downloads, "scrapy_spider": _SpiderInput}
        return {name: classes[name] for name, is_on in wanted.items() if is_on and name in classes}


class _Downloads:
    """Puts the project's downloader middlewares in crawld's chain."""

    @staticmethod
    def from_crawler(crawler: Any) -> object:
        return crawler.spider.downloads


class _Lifecycle:
    """Puts the opening and closing of the project among crawld's pipelines."""

    @staticmethod
    def from_crawler(crawler: Any) -> object:
        return crawler.spider.lifecycle


class _SpiderInput:
    """Puts the project's spider middlewares in crawld's chain, so that a refused page fails."""

    def __init__(self, crawler: Any) -> None:
        self.process_spider_input = crawler.spider.pages.admit

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "_SpiderInput":
        return cls(crawler)
