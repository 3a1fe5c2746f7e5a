"""Joins a Scrapy project to a crawler."""

from collections.abc import Mapping
from typing import Any

from crawld.config import Job
from crawld.exceptions import ConfigError
from crawld.spider.base import Spider


class Bridge:
    """What a crawler is built from, when its job is a Scrapy project's spider."""

    job: Job
    spider_class: type[Spider]
    pipelines: dict[str, type]

    def __init__(self, job: Job, arguments: Mapping[str, Any]) -> None:
        raise ConfigError(f"{job.name}: [scrapy] cannot be run by this version")

    def middlewares(self, built_in: Mapping[str, type]) -> dict[str, type]:
        return dict(built_in)
