"""How far an output has got, and which node may move it on."""

from contextlib import suppress

from crawld.exceptions import StoreError
from crawld.fleet.postgres.address import Address
from crawld.fleet.postgres.leases import LIVING
from crawld.fleet.postgres.schema import NOW, Database
from crawld.fleet.sharing import LeaseLost


class CursorRow:
    """One output's cursor in the database, which one node at a time may hold."""

    def __init__(self, address: Address, job: str, name: str) -> None:
        self._db = Database(address, job)
        self._name = name
        self._holder: str | None = None

    def acquire(self, node: str, run: int) -> bool:
        """The row stays the node's until it is released, or the node is buried.

        It is refused once a later `run` exists, whose position would look like a reset to the node.
        """
        self._holder = self._db.value(
            f"""INSERT INTO cursors (name, node) SELECT :name, :node
                WHERE NOT EXISTS (SELECT FROM runs WHERE number > :run)
                ON CONFLICT (name) DO UPDATE SET node = :node
                WHERE cursors.node IS NULL OR cursors.node = :node OR cursors.node NOT IN {LIVING}
                RETURNING node""",
            name=self._name,
            node=node,
            run=run,
        )
        return self._holder is not None

    def release(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            with suppress(StoreError):
                sql = "UPDATE cursors SET node = NULL WHERE name = :name AND node = :node"
                self._db.value(sql, name=self._name, node=holder)

    def read(self) -> bytes | None:
        sql = "SELECT content FROM cursors WHERE name = :name"
        content: bytes | None = self._db.value(sql, name=self._name)
        return content

    def write(self, content: bytes) -> None:
        if not self._db.value(
            f"""UPDATE cursors SET content = :content WHERE name = :name AND node = :node
                AND node IN (SELECT id FROM crawld.nodes WHERE expires > {NOW}) RETURNING true""",
            content=content,
            name=self._name,
            node=self._holder,
        ):
            raise LeaseLost

    def close(self) -> None:
        self._db.close()
