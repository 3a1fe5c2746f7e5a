import pytest

from tests.daemon.conftest import chain, launch
from tests.monitoring.helpers import Hook

__all__ = ["chain", "launch"]


@pytest.fixture
def hook(serve):
    return Hook(serve)
