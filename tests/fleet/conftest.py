import pytest

from tests.fleet.nodes import Nodes
from tests.support.postgres import Postgres


@pytest.fixture(scope="package")
def cluster():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture
def database(cluster):
    """The URL of an empty database."""
    cluster.start()
    return cluster.new_database()


@pytest.fixture
def nodes(tmp_path, database):
    nodes = Nodes(tmp_path, database)
    yield nodes
    nodes.close()
