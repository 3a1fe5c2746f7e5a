"""Runs a job on the real engine, inside the test's process."""

import json
import textwrap

from crawld.config import load_job
from crawld.crawler import Crawler
from crawld.engine.runtime import Runtime
from tests.support.project import Finished
from tests.support.reactor import react
from tests.support.site import Reply


def crawl(project, site, text, name="job"):
    """SITE in the job's text stands for the site's URL."""
    job = load_job(project.job(textwrap.dedent(text).replace("SITE", site.url), name))
    getattr(site, "hits", []).clear()
    run = react(lambda reactor: Crawler(job, Runtime(reactor), project.directory(name)).crawl())
    latest = (project.directory(name) / "latest").resolve()
    return Finished(int(run.status == "failed"), run.error or "", latest)


def fields(run):
    """The items without the engine's own keys, in the order of their URLs."""
    items = sorted(run.items, key=lambda item: item["_url"])
    return [{name: item[name] for name in item if name[0] != "_"} for item in items]


def api(data, **headers):
    return Reply(json.dumps(data), headers={"Content-Type": "application/json", **headers})
