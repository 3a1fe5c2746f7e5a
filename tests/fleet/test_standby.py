"""A URL that lists a primary and its standby."""

import pytest

from crawld.exceptions import StoreUnavailable
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.schema import Database
from tests.support.postgres import PASSWORD, Postgres, query
from tests.support.system import wait_until


def test_the_primary_is_found_wherever_it_is_listed_and_after_a_failover(cluster, database):
    with Postgres(standby_of=cluster) as standby:
        url = database.replace("@", f"@127.0.0.1:{standby.port},")
        db = Database(Address(url, 60), "job")
        db.execute("CREATE TABLE written AS SELECT 1 AS n")
        assert db.value("SELECT inet_server_port()") == cluster.port
        copy = standby.url(database.rpartition("/")[2])
        wait_until(lambda: query(copy, "SELECT 1 FROM pg_tables WHERE tablename = 'written'"))

        cluster.stop()
        db.close()
        with pytest.raises(StoreUnavailable) as raised:
            db.value("SELECT 1")
        assert "standby" in str(raised.value)
        assert "refused" in str(raised.value)
        assert PASSWORD not in str(raised.value)

        query(copy, "SELECT pg_promote()")
        assert db.value("UPDATE written SET n = n + 1 RETURNING n") == 2
        db.close()
