import contextlib
import re
import socket
import stat

import pytest

from crawld.daemon.console.editor import MAX_LINE
from crawld.daemon.console.server import MAX_CONNECTIONS
from crawld.daemon.supervisor import Daemon
from crawld.embed.launcher import LocalLauncher
from crawld.engine.runtime import Runtime
from tests.support.daemon import PlainSocket, RunningDaemon, Telnet
from tests.support.project import Project
from tests.support.reactor import react
from tests.support.site import page
from tests.support.system import free_port, wait_until


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    """One daemon with no jobs, for the tests that only type at it."""
    project = Project(tmp_path_factory.mktemp("console"))
    daemon = RunningDaemon(project)
    yield daemon
    code = daemon.stop()
    assert (code, "Traceback" in daemon.output) == (0, False), daemon.output
    assert daemon.password not in daemon.output


def test_real_telnet_steers_a_dropped_job_to_its_end(project, launch, chain):
    daemon = launch()
    with Telnet(daemon.console_port) as telnet:
        telnet.log_in(daemon.password)
        assert daemon.password not in telnet.greeting
        assert telnet.run("engine") == "there are no jobs"
        project.job(chain.job(), "新闻")
        daemon.wait_for("新闻", pages=lambda pages: pages)
        assert re.search(r"新闻 +running +1 ", telnet.run("jobs()"))

        assert telnet.run("pause('新闻')") == "新闻: paused"
        wait_until(lambda: telnet.run("crawler.internals.in_flight") == "0")
        paused_at = len(chain.site.paths)
        assert "paused" in telnet.run("est()")
        assert telnet.run("stats.get_value('page_count')") == str(paused_at)
        assert telnet.run("resume()") == "新闻: running"
        wait_until(lambda: len(chain.site.paths) > paused_at)

        assert telnet.run("stop('新*')") == "新闻: stopped"
        assert telnet.run("engine") == "新闻 has no open run"
        assert telnet.run("start()") == "新闻: running"
        titles = chain.finish()
        daemon.wait_for("新闻", outcome="finished", run=1)
        assert telnet.run("stats.get_value('item_scraped_count')") == str(len(titles))
        telnet.send("shutdown()\r")
        assert daemon.process.wait(30) == 0
    assert daemon.titles("新闻") == titles
    assert len(chain.site.paths) == len(titles)
    assert daemon.actions("新闻") == [(a, "console") for a in ("pause", "resume", "stop", "start")]


def test_the_console_reaches_into_a_running_crawl(project, launch, chain):
    project.write(
        "plugin.py",
        """
        from crawld import signals
        class Names:
            @classmethod
            def from_crawler(cls, crawler):
                crawler.signals.connect(cls.add, signals.update_telnet_vars)
                return cls()
            @staticmethod
            def add(telnet_vars):
                telnet_vars["answer"] = 42
        """,
    )
    chain.site.pages["/extra"] = page("extra")
    project.job(chain.job('extensions = "plugin:Names"'), "a")
    project.job(chain.job(), "b")
    daemon = launch()
    daemon.wait_for("a", pages=lambda pages: pages)
    with PlainSocket(daemon.console_port) as console:
        run = console.log_in(daemon.password).run
        assert run("engine.pause()") == "which job? Select one, as in use('a')"
        assert run("use('a')") == "using a"
        assert run("answer, settings.name, crawler.spider is spider") == "(42, 'a', True)"
        assert "memusage/startup" in run("p(stats.get_stats())")
        assert re.search(r"Crawler +1", run("prefs()"))

        run("engine.pause()")
        assert daemon.jobs()["a"]["state"] == "paused"
        run("engine.unpause()")
        assert daemon.jobs()["a"]["state"] == "running"

        assert "delay = 0.01" in run("tune('*', delay='10ms')")
        assert re.search(r"delay +0.01\n", run("est()"))
        assert "per_host" in run("tune(per_host=0)")
        run(f"add('{chain.site.url}/extra')")
        wait_until(lambda: "extra" in daemon.titles("a"))
        assert run("add('http://')") == "'http://' is not a valid URL"
        for regex in ("(", "a{99999999999}"):
            assert "not a regular expression" in run(f"block('{regex}')")
        run(r"block('b', r'/\d+$')")
        daemon.wait_for("b", outcome="finished")

        run("engine.stop()")
        assert daemon.jobs()["a"]["state"] == "stopped"
        assert run("reload()") == "read 2 job files"
    assert [action for action, _ in daemon.actions("a")] == ["tune", "add"]


@pytest.mark.parametrize("client", [Telnet, PlainSocket])
def test_ordinary_typing_does_no_harm(empty, client):
    with client(empty.console_port) as console:
        run = console.log_in(empty.password).run
        assert run("'a新闻b'") == "'a新闻b'"
        assert "SyntaxError" in run("1 +* 2")
        assert "SyntaxError" in run("jobs（）")
        assert run("1 / 0").endswith("ZeroDivisionError: division by zero")
        assert "EOFError" in run("input()")
        assert "KeyboardInterrupt" in run("raise KeyboardInterrupt")
        assert "pause(job)" in run("help")
        assert run("help()") == run("help")
        assert "Queues a URL" in run("help(add)")
        assert "no job matches 'x'" in run("pause('x')")
        assert [run("for n in 1, 2:"), run("    print(n)"), run("")] == ["", "", "1\n2"]
        assert [run("if 1:"), run("    pass")] == ["", ""]
        assert "IndentationError" in run("  pass")

        run("from crawld.util.clock import sleep")
        assert run("await sleep(daemon.reactor, 0); print('slept')") == "slept"
        for keys in ("half a line", f"sleep(daemon.reactor, 999){console.enter}"):
            console.send(keys)
            if client is Telnet:
                console.read_until("line|999")
            console.send("\x03")
            console.read_until(r"KeyboardInterrupt\s+>>> ")
        assert run("6 * 7") == "42"


@pytest.mark.parametrize("keys", ["exit()\r", "quit()\r", "\x04", "raise SystemExit\r"])
def test_leaving_closes_only_the_connection(empty, keys):
    with Telnet(empty.console_port) as telnet:
        telnet.log_in(empty.password).send(keys)
        assert "Connection closed" in telnet.read_until(None)


def test_a_script_may_send_everything_at_once(empty):
    with PlainSocket(empty.console_port) as console:
        console.send(f"crawld\r\n{empty.password}\r\nreload()\r\n6 * 7\r\n")
        console.socket.shutdown(socket.SHUT_WR)
        assert "read 0 job files\r\n>>> 42" in console.read_until(None)


def test_three_wrong_logins_end_the_connection(empty):
    with PlainSocket(empty.console_port) as console:
        console.send(f"crawld\n密码\nroot\n{empty.password}\n\n\ncrawld\n{empty.password}\n")
        said = console.read_until(None)
    assert (said.count("Authentication failed"), ">>>" in said) == (3, False)
    assert stat.S_IMODE((empty.project.state / "console.password").stat().st_mode) == 0o600


def test_an_overlong_line_is_refused(empty):
    with PlainSocket(empty.console_port) as console:
        console.send("x" * (MAX_LINE + 1))
        assert "at most 16,384 characters" in console.read_until(None)


def test_connections_are_limited(empty):
    with contextlib.ExitStack() as stack:
        port = empty.console_port
        consoles = [stack.enter_context(PlainSocket(port)) for _ in range(MAX_CONNECTIONS + 1)]
        assert "Too many connections" in consoles[-1].read_until(None)


def test_a_login_that_takes_too_long_is_ended(project, monkeypatch):
    monkeypatch.setattr("crawld.daemon.console.session.LOGIN_SECONDS", 0.05)
    project.write("crawld.toml", "[console]\nport = 0")

    async def main(reactor):
        daemon = Daemon(reactor, project.etc, project.state, LocalLauncher(Runtime(reactor)))
        await daemon.start()
        with PlainSocket(daemon.console.address[1]) as console:
            said = await daemon.context.reader.call(console.read_until, None)
        await daemon.stop()
        return said

    assert "Login timed out" in react(main)


def test_a_reload_moves_the_console_and_changes_its_password(launch):
    daemon, port = launch(), free_port()
    daemon.configure(f"[console]\nport = {port}\nuser = 'ops'\npassword = '口令'")
    daemon.ask("reload")
    with PlainSocket(port) as console:
        assert console.log_in("口令", "ops").run("1") == "1"
    wait_until(lambda: f"console listening on 127.0.0.1:{port}" in daemon.output)
    assert "口令" not in daemon.output
