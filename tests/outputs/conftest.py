import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="package")
def cluster():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture
def database(cluster):
    cluster.start()
    return cluster.new_database()
