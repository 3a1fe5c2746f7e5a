from itertools import pairwise

from benchmarks.farm import addresses, farm
from benchmarks.harness import CRAWLD, scratch, show, timed

DELAY, SECONDS = 2, 90
JOB = f"""
start_file = "urls.txt"
[http]
delay = {DELAY}
concurrency = 1000
[limits]
time = {SECONDS}
"""


def main() -> None:
    hosts = addresses(2000)
    hanging = set(hosts[::10])

    def answer(host: str, path: str) -> tuple[float, bytes] | None:
        if host in hanging:
            return None
        if path == "/robots.txt":
            return 0.1, b""
        number = int(path[1:])
        links = "".join(f'<a href="/{n}">{n}</a>' for n in (0, 1, number + 1, number + 2))
        return 0.1, f"<title>{number}</title>{links}<p>{'words ' * 300}".encode()

    with scratch() as directory, farm(hosts, answer) as server:
        urls = (f"http://{host}:{server.port}/0\n" for host in hosts)
        (directory / "urls.txt").write_text("".join(urls))
        (directory / "job.toml").write_text(JOB)
        # Few descriptors to begin with: crawld must raise its own limit.
        cost = timed(["prlimit", "--nofile=1024:", *CRAWLD, "run", "job.toml"], directory)
    times = server.arrivals
    began = min(each[0] for each in times.values())
    healthy = set(hosts) - hanging
    made = sum(time < began + SECONDS for host in healthy for time in times[host])
    allowed = len(healthy) * SECONDS // DELAY
    gaps = [later - earlier for each in times.values() for earlier, later in pairwise(each)]
    show(f"Requests to healthy hosts in {SECONDS} s", f"{made:,}: {made / allowed:.1%} of allowed")
    show("Shortest gap on any host", f"{min(gaps):.4f} s")
    show("Gaps below the delay", f"{sum(gap < DELAY for gap in gaps):,} of {len(gaps):,}")
    show("Peak memory", f"{cost.peak_megabytes:.0f} MB")
