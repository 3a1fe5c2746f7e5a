"""A look at a job's stored state, from outside its crawl."""

from contextlib import closing
from pathlib import Path

from crawld.store.records import Run
from crawld.store.sqlite import SqliteStore


def last_run(job_directory: Path) -> Run | None:
    with closing(SqliteStore(job_directory)) as store:
        return store.last_run()
