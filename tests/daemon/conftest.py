import pytest

from crawld.daemon import saved_state
from tests.daemon.simulated import SimulatedDaemon
from tests.support.daemon import Chain, RunningDaemon
from tests.support.simulation import _Worker


@pytest.fixture
def chain(serve):
    return Chain(serve)


@pytest.fixture
def launch(project):
    """Starts the daemon. Whatever the test does to it, it must not log a traceback."""
    started = []

    def start(settings=None, **options):
        started.append(RunningDaemon(project, settings, **options))
        return started[-1]

    yield start
    for daemon in started:
        assert "Traceback" not in daemon.output, daemon.output


@pytest.fixture
def daemon(sim, monkeypatch, caplog):
    """The daemon on the fake clock."""
    monkeypatch.setattr(saved_state, "BlockingThread", lambda clock, name: _Worker(clock))
    yield SimulatedDaemon(sim)
    assert [record for record in caplog.get_records("call") if record.exc_info] == []
