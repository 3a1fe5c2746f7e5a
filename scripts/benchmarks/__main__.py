import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

WORKLOADS = {
    "manual": "five copies of the PostgreSQL manual, beside Scrapy, Crawlee and wget; also HTTPS",
    "dense": "the Python manual, whose pages are large and dense with links, beside Scrapy",
    "bridge": "an unedited Scrapy project on the PostgreSQL manuals, under Scrapy and crawld",
    "hosts": "2,000 hosts with a delay of 2 s, a tenth of them hanging",
    "memory": "peak memory on heavy sites: large pages and files, unclosed tags, a million URLs",
    "scale": "10 million URLs queued and seen, then SIGKILL (up to 40 minutes, and 5 GB of disk)",
    "workers": "two busy jobs on two cores, 16 slow ones, and one job beside `crawld run`",
    "busy": "how soon the console and `status` answer while 20 jobs run",
    "idle": "200 scheduled jobs at rest: the daemon's CPU, and how long `crawld status` takes",
    "endurance": "memory, descriptors and threads over 2,000 scheduled runs",
    "authoring": "`crawld new` on pages of 1 MB, and what keeping samples costs a crawl",
    "fleet": "three daemons against one, through PostgreSQL",
    "outputs": "a million items into PostgreSQL, exported to files, backed up and restored",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"  {name:10} {what}" for name, what in WORKLOADS.items()),
    )
    parser.add_argument("workloads", nargs="*", default=["manual"], help="or all (default: manual)")
    parser.add_argument(
        "--against",
        metavar="VERSION",
        help="run manual or dense beside another checkout or commit of crawld, not the peers",
    )
    arguments = parser.parse_args()
    names, version = arguments.workloads, arguments.against
    names = list(WORKLOADS) if names == ["all"] else names
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if version and not set(names) <= {"manual", "dense"}:
        parser.error("--against is for the workloads manual and dense")
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].split("\n")[0].strip(":\t ")
    print(f"{cpu}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in names:
        print(f"\n{name}: {WORKLOADS[name]}", flush=True)
        workload = import_module(f"benchmarks.{name}")
        if version:
            workload.against(version)
        else:
            workload.main()


main()
