import pytest

from tests.support.daemon import Chain, RunningDaemon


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
