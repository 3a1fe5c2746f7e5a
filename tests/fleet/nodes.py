"""Real daemons that share a database, and sites for them to crawl."""

import json
import textwrap
import threading
from contextlib import contextmanager

import psycopg

from tests.support.daemon import RunningDaemon
from tests.support.project import Project
from tests.support.site import Reply, page


class Nodes:
    def __init__(self, root, database):
        self.database = database
        self._root = root
        self._projects = []

    def start(self, lease="30s", database=None, files=(), **jobs):
        """One more daemon, with these jobs."""
        root = self._root / f"node{len(self._projects) + 1}"
        root.mkdir()
        self._projects.append(project := Project(root))
        for name, text in dict(files).items():
            project.write(name, text)
        for name, text in jobs.items():
            project.job(text, name)
        settings = f'[fleet]\ndatabase = "{database or self.database}"\nlease = "{lease}"'
        return RunningDaemon(project, settings)

    def close(self):
        for project in self._projects:
            project.close()


def fleet_job(sites, keys="", http="delay = 0"):
    start = json.dumps([f"{site.url}/0" for site in sites])
    return f"fleet = true\nstart = {start}\n{textwrap.dedent(keys)}\n[http]\n{http}\n"


def exported(daemon, name="job"):
    done = daemon.project.crawld("export", name)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def hosts_of(status):
    return sorted(node["hosts"] for node in status["nodes"])


@contextmanager
def frozen(daemon):
    processes = daemon.processes()
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


@contextmanager
def locked(database, table):
    """So that the database seems not to answer."""
    with psycopg.connect(database) as connection:
        connection.execute(f"LOCK TABLE {table}")
        yield


class Web:
    """Hosts whose numbered pages each link to the next two, and to the next host. They have no
    end until `finish`."""

    def __init__(self, serve, hosts, reply_seconds=0.05):
        self._reply_seconds = reply_seconds
        self._lock = threading.Lock()
        self._highest = 0
        self._length = None
        pages = {"*": self._page, "/robots.txt": ""}
        self.sites = [serve(pages, f"127.0.0.{number + 2}") for number in range(hosts)]

    @property
    def hits(self):
        return [hit for site in self.sites for hit in site.hits if hit.path != "/robots.txt"]

    def finish(self, length=0):
        """The URLs of all its pages."""
        with self._lock:
            self._length = max(length, self._highest + 3)
        return sorted(f"{site.url}/{n}" for site in self.sites for n in range(self._length))

    def _page(self, hit):
        number, urls = int(hit.path[1:]), [site.url for site in self.sites]
        with self._lock:
            self._highest = max(self._highest, number)
            onward = [n for n in (number + 1, number + 2) if n < (self._length or n + 1)]
        neighbour = urls[urls.index(f"http://{hit.headers['Host']}") - 1]
        links = [*(f"/{n}" for n in onward), f"{neighbour}/{number}"]
        return Reply(page(number, *links), delay=self._reply_seconds)
