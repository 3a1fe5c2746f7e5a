import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.farm import addresses, farm
from benchmarks.harness import CRAWLD, cpu_seconds, crawler, require, scratch, show
from crawld.daemon.client import NoDaemon, ask
from tests.support.postgres import Postgres, query

JOB = """
fleet = true
start_file = "urls.txt"
schedule = "0 0 1 1 *"
[http]
delay = 0
concurrency = {concurrency}
"""


@dataclass
class Workload:
    hosts: int
    pages_per_host: int
    reply_seconds: float
    concurrency: int

    def answer(self, host: str, path: str) -> tuple[float, bytes]:
        """A tree of pages, each with ten links to those that came before it."""
        if path == "/robots.txt":
            return 0, b""
        number = int(path[1:])
        children = range(4 * number + 1, min(4 * number + 5, self.pages_per_host))
        linked = (*children, *range(max(0, number - 10), number))
        links = "".join(f'<a href="/{n}">{n}</a>' for n in linked)
        return self.reply_seconds, f"<title>{number}</title>{links}<p>{'words ' * 300}".encode()


BOUND = Workload(hosts=120, pages_per_host=36, reply_seconds=0.25, concurrency=16)
FLAT_OUT = Workload(hosts=120, pages_per_host=150, reply_seconds=0.05, concurrency=128)


@dataclass
class Measure:
    pages: int
    seconds: float
    cpu_seconds: float  # the database's, as are the rest
    log_bytes: int
    stored_bytes: int
    commits: int
    busy_seconds: float  # in statements and transactions: at least as long as the job was locked


def main() -> None:
    with scratch() as directory, Postgres(durable=True) as cluster:
        one = measure(BOUND, 1, cluster, directory)
        show("One node, bound by its concurrency", f"{one.pages / one.seconds:,.0f} pages/s")
        three = measure(BOUND, 3, cluster, directory)
        show("Three nodes", f"{three.pages / three.seconds:,.0f} pages/s")
        show("Three against one", f"{one.seconds / three.seconds:.2f} times")
        show_cost("those three nodes", three, 3)
        # One, since nodes that share a core would hold the job's lock while they wait for it.
        show_cost("one node at full speed", measure(FLAT_OUT, 1, cluster, directory), 1)


def show_cost(load: str, cost: Measure, nodes: int) -> None:
    def capacity(seconds: float) -> str:
        return f"{cost.pages / seconds:,.0f} pages/s, or {nodes * cost.seconds / seconds:.0f} nodes"

    print(f"  The database, with {load} ({cost.pages / cost.seconds:,.0f} pages/s):")
    show("  Pages in a commit", f"{cost.pages / cost.commits:.0f}")
    show("  CPU for a page", f"{cost.cpu_seconds / cost.pages * 1000:.2f} ms")
    show("  Time in transactions for a page", f"{cost.busy_seconds / cost.pages * 1000:.2f} ms")
    show("  Write-ahead log for a page", f"{cost.log_bytes / cost.pages / 1000:.1f} kB")
    show("  Space for a page and its item", f"{cost.stored_bytes / cost.pages / 1000:.1f} kB")
    show("  So one of its cores carries", capacity(cost.cpu_seconds))
    show("  And one job's lock, at least", capacity(cost.busy_seconds))


def measure(workload: Workload, nodes: int, cluster: Postgres, directory: Path) -> Measure:
    """From `crawld start` until the run has ended, with the daemons and the database up."""
    url, hosts = cluster.new_database(), addresses(workload.hosts)
    with farm(hosts, workload.answer) as server, ExitStack() as stack:
        files = {
            "crawld.toml": f'[console]\nenabled = false\n[fleet]\ndatabase = "{url}"',
            "job.toml": JOB.format(concurrency=workload.concurrency),
            "urls.txt": "".join(f"http://{host}:{server.port}/0\n" for host in hosts),
        }
        homes = [directory / f"{url.rpartition('/')[2]}-{number}" for number in range(nodes)]
        state, *_ = [stack.enter_context(node(home, files)) for home in homes]
        while len((job := status(state)).get("nodes", ())) < nodes:
            require(not job["error"], job["error"])
            time.sleep(0.1)
        before = database_totals(cluster, url)
        began = time.monotonic()
        ask(state, "start", "job")
        while not (job := status(state))["outcome"]:
            require(not job["error"], job["error"])
            time.sleep(0.1)
        seconds = time.monotonic() - began
        after = database_totals(cluster, url)
    pages = workload.hosts * workload.pages_per_host
    require(job["items"] == job["pages"] == pages, f"expected {pages} pages: {job}")
    return Measure(pages, seconds, *(new - old for new, old in zip(after, before, strict=True)))


@contextmanager
def node(home: Path, files: dict[str, str]) -> Iterator[Path]:
    home.mkdir()
    for name, text in files.items():
        (home / name).write_text(text)
    with crawler([*CRAWLD, "daemon"], home) as process:
        while True:
            require(process.poll() is None, (home / "output").read_text())
            with suppress(NoDaemon):
                status(home / "state")
                break
            time.sleep(0.05)
        yield home / "state"


def status(state: Path) -> Any:
    return ask(state, "status")["jobs"][0]


def database_totals(cluster: Postgres, url: str) -> tuple[Any, ...]:
    ((schema,),) = query(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'head'")
    (figures,) = query(
        url,
        f"""SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint,
                   pg_database_size(datname), stamp, (active_time + idle_in_transaction_time) / 1000
            FROM {schema}.head, pg_stat_database WHERE datname = current_database()""",
    )
    return cpu_seconds(cluster.process.pid), *figures
