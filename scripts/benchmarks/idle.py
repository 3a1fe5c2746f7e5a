import time

from benchmarks.daemons import daemon, processes_of, pss_megabytes, status_command_times
from benchmarks.harness import cpu_seconds, scratch, show, show_waits
from tests.support.site import Site

JOBS, SECONDS = 200, 40


def main() -> None:
    site = Site({})
    job = f'start = "{site.url}/"\nschedule = "0 0 1 1 *"'
    alerts = f'[alerts]\nurls = "json://127.0.0.1:{site.port}/"'
    with scratch() as directory, daemon(directory, [job] * JOBS, alerts) as process:
        time.sleep(5)
        before = cpu_seconds(process.pid)
        time.sleep(SECONDS)
        used = cpu_seconds(process.pid) - before
        processes = processes_of(process.pid)
        memory = pss_megabytes(processes)
        waits = status_command_times(directory)
    site.close()
    show(f"With alerts on, over {SECONDS} s", f"{used / SECONDS:.2%} of a core")
    show("Workers; memory (PSS)", f"{len(processes[2:])}; {memory:.0f} MB")
    show_waits("`crawld status`, whole process", waits)
