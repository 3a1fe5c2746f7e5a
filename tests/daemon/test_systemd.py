"""The notification protocol, on a socket of our own. scripts/check-systemd uses a real systemd."""

import signal
import socket
import subprocess
from pathlib import Path

import pytest

from crawld.daemon.systemd import Notifier
from tests.support.system import program

UNIT = Path(__file__).parents[2] / "systemd" / "crawld.service"


@pytest.fixture
def manager(project):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # a free abstract name
        listener.settimeout(30)
        project.env["NOTIFY_SOCKET"] = "@" + listener.getsockname()[1:].decode()
        yield listener


def hear(manager, text):
    while text not in (message := manager.recv(4096).decode()):
        pass
    return message.splitlines()


def test_systemd_hears_of_readiness_progress_reloads_and_the_stop(project, launch, chain, manager):
    project.env["WATCHDOG_USEC"] = "1000000"
    project.job(chain.job(), "新闻")
    daemon = launch()
    assert any(line.startswith("STATUS=1 running") for line in hear(manager, "READY=1"))
    assert "WATCHDOG=1" in hear(manager, "新闻: ")
    daemon.configure("max_running = [")
    daemon.process.send_signal(signal.SIGHUP)
    hear(manager, "RELOADING=1")
    hear(manager, "READY=1")
    daemon.process.terminate()
    assert "STATUS=stopping" in hear(manager, "STOPPING=1")


def test_the_notifier_never_blocks_and_keeps_a_status_on_one_line(project, manager, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", project.env["NOTIFY_SOCKET"])
    notifier = Notifier()
    assert not all(notifier.send(STATUS="新\nREADY=1") for _ in range(100_000))
    assert hear(manager, "STATUS") == ["STATUS=新 READY=1"]
    assert notifier.send(READY=1)
    notifier.close()


def test_the_system_unit_is_rated_safe():
    rate = [program("systemd-analyze"), "security", "--offline=true", "--threshold=20", UNIT]
    rating = subprocess.run(rate, capture_output=True, text=True)
    assert rating.returncode == 0, rating.stdout + rating.stderr
