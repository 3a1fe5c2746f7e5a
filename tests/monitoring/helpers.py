"""A receiver of alerts, a shop that can rot, and a client of the status page."""

import json
import re
from base64 import b64encode
from http.client import HTTPConnection
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from tests.support.site import Reply, page
from tests.support.system import wait_until

TOKEN = "s3cretT0ken"
WEB = "[web]\nport = 0\n"
CONTROL = f"{WEB}control = true\n"
BOOKS = '书店 "#1" & 50%?<i>'
MARKUP = "<img src=x onerror=alert(1)>"


class Hook:
    def __init__(self, serve):
        self.status = 200
        self.alerts = []
        self.site = serve({"*": self._take})
        self.url = f"json://127.0.0.1:{self.site.port}/{TOKEN}"
        self.settings = f'[alerts]\nurls = "{self.url}"\n'

    @property
    def titles(self):
        return [alert["title"].removeprefix("crawld: ") for alert in self.alerts]

    def wait_for(self, title):
        wait_until(lambda: title in self.titles)
        return self.alerts[self.titles.index(title)]

    def _take(self, hit):
        if (status := self.status) == 200:
            self.alerts.append(json.loads(hit.body))
        return Reply(status=status)


class Shop:
    """One page, whose job fails its checks while it has no price."""

    def __init__(self, serve, price=""):
        self.price = price
        self.site = serve({"/": lambda hit: f"{page('书')}<b>{self.price}</b>"})
        self.job = f"""
            start = "{self.site.url}/"
            [pages.book.fields]
            price = "b"
            [checks]
            min_fill.price = 0.9
        """


def run_again(daemon, name="job"):
    number = daemon.jobs()[name]["run"] + 1
    daemon.ask("start", name)
    return daemon.wait_for(name, run=number, ended=bool)


def port_of(daemon):
    return int(wait_until(lambda: re.findall(r"status page at .*:(\d+)/", daemon.output))[-1])


def get(port, path, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def basic(user, password):
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def read(daemon, path, **headers):
    """As `get`, signed in."""
    return get(port_of(daemon), path, Authorization=basic("crawld", daemon.password), **headers)


def details(daemon, name="job"):
    view = json.loads(read(daemon, f"/api/job?{urlencode({'name': name})}").text)
    return view | (view["records"] or {})


def metrics(daemon, name="job"):
    """A job's samples and the daemon's, as in {"pages_total": 3, "runs_total/failed": 1}."""
    found = {}
    for family in text_string_to_metric_families(get(port_of(daemon), "/metrics").text):
        for sample in family.samples:
            if sample.labels.pop("name", name) == name:
                key = [sample.name.removeprefix("crawld_"), *sample.labels.values()]
                found["/".join(key)] = sample.value
    return found
