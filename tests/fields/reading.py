"""Applies a kind to a body, with no crawl."""

import logging
import textwrap
import tomllib
from dataclasses import dataclass

from crawld.config import job_from_dict
from crawld.extract.fields import Tally
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.spider.kinds import Kind, Reading
from crawld.stats import Stats

URL = "http://127.0.0.1/shop/list"


@dataclass
class Read:
    items: list
    links: list
    stats: dict


def job_of(kind):
    text = f'start = "{URL}"\n[pages.page]\n{textwrap.dedent(kind)}'
    return job_from_dict(tomllib.loads(text), "job", "/")


def read(kind, body, media_type="text/html; charset=utf-8", **arguments):
    job, stats = job_of(kind), Stats()
    kind = Kind(job, "page", job.pages["page"], Tally(stats, logging.getLogger("test")))
    body = body.encode() if isinstance(body, str) else body
    response = Response(URL, 200, {"Content-Type": media_type}, body, Request(URL))
    reading = Reading(response, {}, arguments=arguments)
    list(kind.read(reading))
    links = [one.url for lead in reading.leads for one in lead.new_requests(list)]
    items = [kind.kept(item, reading) for item in reading.items]
    return Read(items, [link.removeprefix("http://127.0.0.1") for link in links], stats.get_stats())


def value(rule, body, media_type="text/html; charset=utf-8"):
    return read(f"fields.it = {rule}", body, media_type).items[0]["it"]
