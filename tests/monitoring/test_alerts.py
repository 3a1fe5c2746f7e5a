"""A real daemon, telling a real mail server and a webhook."""

import email
import email.policy
import json
import socket

import pytest
from aiosmtpd.controller import Controller

from crawld.config import load_settings
from crawld.exceptions import ConfigError
from tests.daemon.test_resources import HOG
from tests.monitoring.helpers import TOKEN, WEB, Hook, Shop, metrics, run_again
from tests.support.system import free_port, wait_until

QUITTER = """
class Quitter:
    @classmethod
    def from_crawler(cls, crawler):
        cls.crawler = crawler
        return cls()

    def process_item(self, item):
        self.crawler.engine.fail(item["price"] + "\\r\\nBcc: other@example.org\\x1b[2J")
        return item
"""


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.append((envelope.rcpt_tos, message))
            return "250 OK"

    mailbox, port = Mailbox(), free_port()
    mailbox.url = f"mailto://127.0.0.1:{port}?from=crawld@example.org&to=ops@example.org"
    server = Controller(mailbox, hostname="127.0.0.1", port=port, ready_timeout=30)
    server.start()
    yield mailbox
    server.stop()


def stored(project):
    path = project.state / "alerts.json"
    return json.loads(path.read_text()) if path.exists() else {"troubles": [], "unsent": []}


def test_a_job_that_keeps_failing_alerts_once_even_across_a_restart(project, launch, serve, hook):
    shop = Shop(serve)
    project.job(shop.job, "书店")
    daemon = launch(hook.settings)
    alert = hook.wait_for("书店 failed")
    assert "Run 1 failed: price filled in 0% of 1 items, needs 90%" in alert["message"]
    assert alert["type"] == "failure"
    run_again(daemon, "书店")
    daemon.restart()
    assert run_again(daemon, "书店")["outcome"] == "failed"
    shop.price = "5"
    run_again(daemon, "书店")
    assert hook.wait_for("书店 has recovered")["type"] == "success"
    run_again(daemon, "书店")
    shop.price = ""
    run_again(daemon, "书店")
    assert daemon.stop() == 0
    wait_until(lambda: len(hook.titles) > 2)
    assert hook.titles == ["书店 failed", "书店 has recovered", "书店 failed"]
    assert stored(project)["version"] == 1


def test_scraped_text_stays_text_in_mail(project, launch, serve, mailbox):
    shop = Shop(serve, "&lt;img src=x&gt; 价格 @everyone http://me:hunter2@host/")
    project.write("quitter.py", QUITTER)
    project.job(f'pipelines = "quitter:Quitter"\n{shop.job}', "新闻")
    launch(f'[alerts]\nurls = ["{mailbox.url}&format=text", "{mailbox.url}&format=html"]')
    wait_until(lambda: len(mailbox) == 2)
    bodies = {}
    for recipients, message in mailbox:
        assert (recipients, message["Bcc"]) == (["ops@example.org"], None)
        assert message["Subject"] == "crawld: 新闻 failed"
        bodies[message.get_body().get_content_subtype()] = body = message.get_body().get_content()
        assert not [bad for bad in ("\x1b", "@everyone", "hunter2") if bad in body]
    assert "<img src=x> 价格" in bodies["plain"]
    assert "&lt;img" in bodies["html"] and "<img" not in bodies["html"]


def test_files_that_break_and_are_mended(project, launch, serve, hook):
    good = Shop(serve, "5").job
    project.job("strat = 1")
    daemon = launch(hook.settings)
    daemon.configure(f"max_runing = 1\n{hook.settings}")
    assert "job.toml:1: strat" in hook.wait_for("job.toml is invalid")["message"]
    assert "max_runing" in hook.wait_for("crawld.toml cannot be used")["message"]
    project.job("stort = 1")
    daemon.wait_for(error=lambda error: "stort" in error)
    project.job(good)
    daemon.configure(hook.settings)
    hook.wait_for("job.toml is valid again")
    hook.wait_for("crawld.toml is in force again")
    assert len(hook.titles) == 4


def test_a_job_whose_state_is_damaged(project, launch, serve, hook):
    project.job(Shop(serve, "5").job)
    project.directory().mkdir(parents=True)
    (database := project.directory() / "state.db").write_text("not a database" * 100)
    daemon = launch(hook.settings)
    assert "state.db is damaged" in hook.wait_for("job cannot run")["message"]
    database.unlink()
    daemon.ask("reload")
    hook.wait_for("job can run again")


def test_a_full_disk_makes_one_alert_for_all_jobs(project, launch, chain, hook, small_disk):
    for name in ("a", "b"):
        project.job(chain.job(), name)
    daemon = launch(hook.settings)
    daemon.wait_for("b", pages=bool)
    filler = project.state / "filler"
    with pytest.raises(OSError, match="No space"), filler.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert "cannot write" in hook.wait_for("jobs cannot write")["message"]
    filler.unlink()
    hook.wait_for("jobs can write again")
    assert len(hook.titles) == 2
    assert daemon.stop() == 0  # its workers would keep the disk from being unmounted


IMPATIENT = """
import sys

if "daemon" in sys.orig_argv:
    from crawld.daemon.alerts import findings

    findings.OUTPUT_SECONDS = 1
"""


def test_an_output_that_keeps_failing(project, launch, chain, serve, hook):
    receiver = Hook(serve)
    receiver.status = 503
    output = f'outputs = {{ format = "webhook", url = "{receiver.site.url}/{TOKEN}" }}'
    (project.root / "sitecustomize.py").write_text(IMPATIENT)
    project.env["PYTHONPATH"] = str(project.root)
    project.job(chain.job(output))
    launch(hook.settings)
    message = hook.wait_for("job cannot deliver its items")["message"]
    assert "503" in message and TOKEN not in message
    receiver.status = 200
    hook.wait_for("job delivers its items again")


MEMORY = "[memory]\nwarn = '200MB'\nlimit = '210MB'\ninterval = '200ms'\n"


def test_memory_that_restarts_a_worker_and_then_pauses_its_job(project, launch, chain, hook):
    project.write("hog.py", HOG)
    project.job(chain.job('pipelines = "hog:Hog"'))
    daemon = launch(hook.settings + MEMORY + WEB)
    warning = hook.wait_for("memory is past its warning level")
    assert warning["type"] == "warning" and "No further run is admitted" in warning["message"]
    restart = hook.wait_for("memory reached its limit")["message"]
    assert "job is restarted" in restart and "past memory.limit (210MB)" in restart
    assert "job: it was restarted 3 times" in hook.wait_for("jobs are paused for memory")["message"]
    assert metrics(daemon)["job_restarts_total"] == daemon.jobs()["job"]["restarts"] == 3
    hook.wait_for("memory is back to normal")
    hook.wait_for("memory is back below its limit")
    daemon.restart()
    assert "no job is paused for memory" not in hook.titles
    daemon.ask("cancel", "job")
    hook.wait_for("no job is paused for memory")
    assert hook.titles.count("jobs are paused for memory") == 1


def test_a_receiver_that_is_away_gets_its_alerts_later(project, launch, serve, hook):
    shop, away = Shop(serve), Hook(serve)
    away.status = 503
    project.job(shop.job)
    daemon = launch(f'[alerts]\nurls = ["{hook.url}", "{away.url}"]')
    hook.wait_for("job failed")
    shop.price = "5"
    run_again(daemon)
    wait_until(lambda: [bool(one["taken_by"]) for one in stored(project)["unsent"]] == [True] * 2)
    wait_until(lambda: "alerts URL 2 (json): it answers HTTP 503" in daemon.output)
    assert TOKEN not in (project.state / "alerts.json").read_text()
    daemon.kill()
    tries = len(away.site.hits)
    daemon.start()
    wait_until(lambda: len(away.site.hits) > tries)
    away.status = 200
    away.wait_for("job has recovered")
    assert away.titles == hook.titles == ["job failed", "job has recovered"]
    assert TOKEN not in daemon.output


def test_a_receiver_that_hangs_holds_up_neither_another_nor_a_stop(project, launch, serve, hook):
    project.job(Shop(serve).job)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        url = f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=600"
        daemon = launch(f'[alerts]\nurls = ["{url}", "{hook.url}"]')
        with silent.accept()[0]:
            hook.wait_for("job failed")
            assert daemon.stop() == 0
    assert len(stored(project)["unsent"]) == 1


def test_urls_follow_the_file(project, launch, serve, hook):
    project.job(Shop(serve).job)
    daemon = launch()
    daemon.wait_for(state="failed")
    daemon.configure(f'[alerts]\nurls = "json://127.0.0.1:{free_port()}/{TOKEN}"')
    wait_until(lambda: "alerts URL 1 (json): the connection failed" in daemon.output)
    daemon.configure(hook.settings)
    hook.wait_for("job failed")
    assert TOKEN not in daemon.output


@pytest.mark.parametrize(
    "url", [f"nosuch://{TOKEN}", f"tgram://{TOKEN}", TOKEN, f"json://[{TOKEN}"]
)
def test_a_url_that_is_not_understood_is_refused_and_not_shown(project, url, caplog):
    project.write("crawld.toml", f'[alerts]\nurls = ["json://127.0.0.1/",\n"{url}"]')
    with caplog.at_level(1), pytest.raises(ConfigError) as caught:
        load_settings(project.etc)
    assert "alerts.urls[2]" in str(caught.value) and "apprise" in str(caught.value)
    assert TOKEN.lower() not in f"{caught.value}{caplog.text}".lower()


def test_a_damaged_file_is_begun_anew_and_a_newer_one_refused(project, launch, serve, hook):
    project.job(Shop(serve).job)
    project.state.mkdir()
    (path := project.state / "alerts.json").write_text('{"version": 1, "unsent": [{"title": 1}]}')
    daemon = launch(hook.settings)
    hook.wait_for("job failed")
    assert daemon.stop() == 0
    assert "alerts.json is damaged" in daemon.output
    path.write_text('{"version": 2}')
    assert "written by a newer crawld" in project.crawld("daemon").stderr
    assert path.read_text() == '{"version": 2}'


def test_a_daemon_that_wants_none_of_this_imports_none_of_it(project, launch):
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    daemon = launch()
    assert daemon.stop() == 0
    imported = {line.rpartition("|")[2].strip() for line in daemon.output.splitlines()}
    assert "crawld.daemon.supervisor" in imported
    assert not imported & {"apprise", "prometheus_client", "twisted.web.http"}
