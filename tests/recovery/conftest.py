from tests.daemon.conftest import chain, launch
from tests.fleet.conftest import cluster, database, nodes

__all__ = ["chain", "cluster", "database", "launch", "nodes"]
