"""crawld start"""

import glob
import time
from pathlib import Path

import click

from crawld.cli.control import NO_DAEMON, ask_daemon, echo_lines, find_daemon
from crawld.cli.options import argument_option, config_option, state_option
from crawld.daemon.client import NoAnswer, NoDaemon, ask

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


@click.command()
@click.argument("job")
@argument_option
@click.option("--fresh", is_flag=True, help="Drop the queue, and fetch everything again.")
@click.option("--wait", is_flag=True, help="Return when the run ends, and print its summary.")
@config_option
@state_option
def start(
    job: str,
    arguments: tuple[str, ...],
    fresh: bool,
    wait: bool,
    config: Path | None,
    state: Path | None,
) -> None:
    """Run a job now.

    A stopped or paused run is continued. JOB is a name or a glob. With --wait, it exits with 1 if
    a run fails, is stopped or cancelled, or leaves an output behind. Ctrl-C ends only the wait.

    \b
    Example:
      crawld start books -a city=wuhan --wait
    """
    options = {"arguments": arguments, "fresh": fresh}
    if not wait:
        echo_lines(ask_daemon(config, state, "start", job, **options))
        return
    started = ask_daemon(config, state, "start_runs", job, **options)
    echo_lines([line for line, _ in started.values()], err=True)
    state_dir, status = find_daemon(config, state)[0], 0
    for name, (line, number) in started.items():
        status = max(status, _wait(state_dir, name, number, line) if number else 1)
    raise SystemExit(status)


def _wait(state_dir: Path, job: str, number: int, said: str) -> int:
    """Prints how a run has ended, and until then each new reason why it is not running."""
    pause = _FIRST_PAUSE
    try:
        while True:
            line, outcome = ask(state_dir, "outcome", glob.escape(job), number=number)
            if outcome:
                text, status = outcome
                echo_lines([text])
                return int(status)
            if line and line != said:
                echo_lines([said := line], err=True)
            time.sleep(pause := min(1.5 * pause, _LONGEST_PAUSE))
    except (NoDaemon, NoAnswer):
        gone = f"{job}: the daemon has gone away before run {number} ended."
        echo_lines([f"{gone} The run goes on when the daemon is started again."], err=True)
        raise SystemExit(NO_DAEMON) from None
    except KeyboardInterrupt:
        echo_lines([f"{job}: run {number} goes on in the daemon."], err=True)
        raise SystemExit(130) from None
