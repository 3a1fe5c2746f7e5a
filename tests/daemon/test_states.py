"""Every command from every state, on one daemon that holds a job for each pair."""

import pytest

from crawld.exceptions import CrawldError
from tests.support.daemon import Chain
from tests.support.site import page
from tests.support.system import free_port, wait_until

STATES = ("idle", "waiting", "running", "paused", "stopped", "failed", "invalid", "disabled")
COMMANDS = ("pause", "stop", "cancel", "shutdown")
AFTER = {
    "pause": "paused paused paused paused stopped paused invalid disabled",
    "stop": "stopped stopped stopped stopped stopped stopped invalid disabled",
    "cancel": "idle idle idle idle idle idle invalid disabled",
    "shutdown": " ".join(STATES),
}


def states(daemon, command):
    jobs = daemon.jobs()
    return " ".join(jobs[f"{state}-{command}"]["state"] for state in STATES)


def test_each_command_works_from_each_state_and_holds_over_a_restart(project, launch, serve, chain):
    once = f'start = "{serve({"/": page("once")}).url}/"'
    dead = (
        f'start = "http://127.0.0.1:{free_port()}/"\n[http]\ndelay = 0\nretries = 0\nrobots = false'
    )
    texts = {"idle": once, "failed": dead, "invalid": "?", "disabled": f"enabled = false\n{once}"}
    texts |= dict.fromkeys(("paused", "stopped"), chain.job())

    def add(texts):
        for state, text in texts.items():
            for command in COMMANDS:
                project.job(text, f"{state}-{command}")

    add(texts)
    daemon = launch("max_running = 32")
    for command in COMMANDS:
        daemon.wait_for(f"idle-{command}", outcome="finished")
        daemon.wait_for(f"failed-{command}", state="failed")
    daemon.ask("pause", "paused-*")
    daemon.ask("stop", "stopped-*")
    add(dict.fromkeys(("running", "waiting"), chain.job()))
    daemon.configure("max_running = 4")
    daemon.ask("reload")
    for command in COMMANDS:
        assert states(daemon, command) == " ".join(STATES)

    daemon.configure("max_running = 1")  # so that no waiting job takes a place that is left
    daemon.ask("reload")
    for command in COMMANDS[:-1]:
        daemon.ask(command, f"*-{command}")
        assert states(daemon, command) == AFTER[command]
    for state in ("running", "paused", "stopped"):
        assert daemon.jobs()[f"{state}-cancel"]["outcome"] == "cancelled"

    daemon.ask("shutdown")
    assert daemon.process.wait(30) == 0
    daemon.start()
    for command in ("pause", "stop", "shutdown"):
        assert states(daemon, command) == AFTER[command]
    assert daemon.jobs()["waiting-cancel"]["state"] == "idle"


def test_a_job_waits_for_its_turn_and_names_the_job_that_slows_it(project, launch, serve, chain):
    project.job(chain.job().replace("30ms", "200ms"), "a-polite")
    project.job(chain.job(), "b-quick")
    project.job(Chain(serve, "127.0.0.2").job(), "c-late")
    daemon = launch("max_running = 2")
    assert daemon.wait_for("c-late", state="waiting")["reason"] == "max_running is 2"
    daemon.wait_for("b-quick", slowed_by=["a-polite"])
    daemon.ask("pause", "a-polite")
    daemon.wait_for("c-late", state="running")
    assert daemon.ask("resume", "a-polite") == ["a-polite: waiting (max_running is 2)"]
    daemon.ask("cancel", "c-late")
    daemon.wait_for("a-polite", state="running")


def test_cancel_drops_the_queue_and_start_begins_a_new_run(project, launch, chain):
    project.job(chain.job())
    project.job(chain.job("enabled = false"), "parked")
    daemon = launch()
    daemon.wait_for(pages=lambda pages: pages)
    daemon.ask("stop", "job")
    daemon.ask("cancel", "job")
    daemon.wait_for(state="idle", outcome="cancelled", queued=0, run=1)
    assert daemon.actions() == [("stop", "command"), ("cancel", "command")]
    daemon.ask("start", "job")
    daemon.wait_for(state="running", run=2)
    with pytest.raises(CrawldError, match="parked is disabled"):
        daemon.ask("start", "parked")


def test_a_job_that_another_process_has_open_waits_for_it(project, launch, chain):
    other = project.start("run", project.job(chain.job()))
    wait_until(lambda: chain.site.paths)
    daemon = launch()
    daemon.wait_for(state="waiting", error=lambda error: "another process" in (error or ""))
    other.kill()
    titles = chain.finish()
    daemon.wait_for(outcome="finished", run=1, state="idle")
    assert daemon.titles() == titles


def test_a_memo_from_a_newer_crawld_is_refused_untouched(project, launch, chain):
    project.job(chain.job())
    memo = project.directory() / "daemon.json"
    memo.parent.mkdir(parents=True)
    memo.write_text('{"version": 3}')
    daemon = launch()
    assert "newer crawld" in daemon.wait_for(state="failed")["error"]
    with pytest.raises(CrawldError, match="newer crawld"):
        daemon.ask("pause", "job")
    assert (memo.read_text(), chain.site.hits) == ('{"version": 3}', [])
    memo.unlink()
    daemon.ask("reload")
    daemon.wait_for(state="running")


def test_a_damaged_database_is_the_trouble_of_its_job_alone(project, launch, chain):
    project.job(chain.job(), "damaged")
    project.job(chain.job())
    database = project.directory("damaged") / "state.db"
    database.parent.mkdir(parents=True)
    database.write_bytes(b"not a database" * 1000)
    daemon = launch()
    assert "state.db" in daemon.wait_for("damaged", state="failed")["error"]
    daemon.wait_for(pages=lambda pages: pages)
    assert database.read_bytes() == b"not a database" * 1000
