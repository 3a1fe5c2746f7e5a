import pytest

from tests.download.wire import Wire


@pytest.fixture
def wire():
    """Starts a Wire for the length of the test."""
    servers = []

    def start(reply, **options):
        servers.append(Wire(reply, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
