"""A scratch PostgreSQL cluster on a loopback port."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.system import free_port, program, wait_until

PASSWORD = "s3cret-of-the-fleet"


def _server_program(name):
    # Debian keeps the server's programs off PATH.
    versions = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(versions, key=lambda path: float(path.parts[-3]), default=None) or program(name)


class Postgres:
    """`with Postgres() as cluster`. Unless it is `durable`, it does not wait for the disk."""

    def __init__(self, durable=False, standby_of=None):
        self._primary = standby_of
        self._initdb, self._postgres = map(_server_program, ("initdb", "postgres"))
        self._durable = durable
        self._numbers = itertools.count(1)
        self._account = {}
        self.process = None
        self.port = free_port()

    def __enter__(self):
        # Not under pytest's directory, which only its owner may enter.
        self._root = Path(tempfile.mkdtemp(prefix="crawld-postgres-", dir=self._place()))
        (self._root / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # as whom the server refuses to run
            owner = pwd.getpwnam("postgres")
            self._account = {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
            for path in (self._root, self._root / "password"):
                os.chown(path, owner.pw_uid, owner.pw_gid)
        try:
            assert self._spawn(*self._creation()).wait() == 0, self.log
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._root)

    def start(self):
        """Does nothing if it is running."""
        if self.process is None:
            self.process = self._spawn(
                self._postgres,
                *("-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""),
                f"--fsync={self._durable}",
            )
            wait_until(self._answers)

    def stop(self):
        """At once, as in a crash: the next start has to recover."""
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
            self.process = None

    def url(self, database="postgres"):
        return f"postgresql://crawld:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The URL of an empty one."""
        name = f"fleet{next(self._numbers)}"
        query(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    @property
    def log(self):
        return (self._root / "log").read_text()

    def _creation(self):
        if self._primary:
            options = "-D data --write-recovery-conf --checkpoint=fast --no-sync -d"
            return _server_program("pg_basebackup"), *options.split(), self._primary.url()
        options = "-D data -U crawld --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N"
        return self._initdb, *options.split()

    def _place(self):
        """Memory, if there is room: on a disk, removing its files can take longer than a test."""
        memory = Path("/dev/shm")
        has_room = memory.is_dir() and shutil.disk_usage(memory).free > 2**31
        return memory if has_room and not self._durable else None

    def _spawn(self, *command):
        with (self._root / "log").open("a") as log:
            return subprocess.Popen(
                command, cwd=self._root, stdout=log, stderr=log, **self._account
            )

    def _answers(self):
        assert self.process.poll() is None, self.log
        try:
            return query(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


def query(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None
