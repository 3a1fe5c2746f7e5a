"""The shop whose crawls are in fixtures/, and the program that made them.

Run it from this repository with the Python of a checkout of b22333d, the release of format 1:

    OLD/.venv/bin/python -m tests.recovery.format_1 OLD
"""

import gzip
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.recovery.shop import MAINTENANCE, Shop, job
from tests.support.site import Reply, Site, redirect

FIXTURES = Path(__file__).with_name("fixtures")
# Fingerprints hold the address, so each crawl has one that the tests can use again.
PORT = 18_764
HOSTS = {"killed": "127.0.84.1", "paused": "127.0.84.2", "fleet": "127.0.84.3"}
TOPS = {"killed": "checks.max_drop = 0.2", "paused": 'emit = "changes"', "fleet": "fleet = true"}
FIRST_BOOKS, BOOKS = 12, 40


def job_text(name, delay=0):
    text = job(f'start = "http://{HOSTS[name]}:{PORT}/"\n{TOPS[name]}', "retries = 0")
    return text.replace("delay = 0", f"delay = {delay}")


def pages_of(shop):
    return {"*": shop, "/robots.txt": "", "/maintenance": MAINTENANCE}


def _make(name, root, old):
    """A whole run in which three books have trouble; then, with more books, half a run."""
    from tests.support.daemon import RunningDaemon
    from tests.support.postgres import Postgres
    from tests.support.project import Project
    from tests.support.system import wait_until

    shop = Shop(FIRST_BOOKS, per_page=10)
    shop.faults = {"/b001": Reply("", 500), "/b002": redirect("/maintenance"), "/b003": MAINTENANCE}
    site, project = Site(pages_of(shop), HOSTS[name], PORT), Project(root)
    project.env["PYTHONPATH"] = old
    with Postgres() as cluster:
        project.job(job_text(name))
        daemon = RunningDaemon(project, f'[fleet]\ndatabase = "{cluster.url()}"')
        daemon.wait_for(outcome="finished")
        shop.prices = Shop(BOOKS).prices
        project.job(job_text(name, delay=0.1))
        daemon.ask("reload")
        daemon.ask("start", "job")
        daemon.wait_for(run=2, items=lambda items: items >= 8)
        if name == "paused":
            daemon.ask("pause", "job")
            wait_until(lambda: not daemon.stop())
        daemon.process.send_signal(signal.SIGKILL)
        daemon.process.wait()
        if name == "fleet":
            dump = subprocess.check_output(["pg_dump", "--no-owner", "--inserts", cluster.url()])
            lines = (line for line in dump.splitlines(True) if not line.startswith((b"\\", b"--")))
            (FIXTURES / "fleet.sql.gz").write_bytes(gzip.compress(b"".join(lines)))
        else:
            with tarfile.open(FIXTURES / f"{name}.tar.gz", "w:gz") as archive:
                archive.add(project.directory(), "jobs/job")
    site.close()


if __name__ == "__main__":
    for name in HOSTS:
        with tempfile.TemporaryDirectory() as directory:
            _make(name, Path(directory), sys.argv[1])
