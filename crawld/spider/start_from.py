"""`start_from`: a run's own copy of the values that it takes from another job's items."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from crawld import signals
from crawld.config import Job
from crawld.config.document import Document, Raw, listed, suggest
from crawld.config.extends import JobFile, merged
from crawld.config.paths import SETTINGS_FILE, read_settings
from crawld.config.sources import StartFrom, find_job_file, row_names
from crawld.engine.component import Crawler
from crawld.exceptions import CrawldError
from crawld.outputs.export import latest_items
from crawld.spider.base import PageError
from crawld.spider.start_rows import RowUrl, RowUrls
from crawld.store import layout
from crawld.store.interface import Maintenance
from crawld.store.sqlite.maintenance import maintenance_of


class OtherJobsItems:
    """The other job's items, read from a copy that is made when this run first opens."""

    def __init__(self, crawler: Crawler, source: StartFrom) -> None:
        self._crawler = crawler
        self._source = source
        self._names = row_names(source.field, source.template, crawler.settings.args)
        self._copies = crawler.directory / layout.START_FROM_COPIES
        self._error: CrawldError | None = None
        crawler.signals.connect(self._take_copy, signals.spider_opened)
        crawler.signals.connect(self._remove_copy, signals.spider_closed)

    @property
    def _copy(self) -> Path:
        return self._copies / f"{self._crawler.run.number}-{self._crawler.settings.crawl_hash}"

    def urls(self, maker: RowUrls) -> Iterator[RowUrl | PageError]:
        """Reads the copy from disk, so call it on a thread."""
        if self._error:
            raise self._error
        with self._copy.open("rb") as file:
            for base, row in map(orjson.loads, file):
                try:
                    yield from maker.of(row, self._source.field, base)
                except ValueError as error:
                    yield PageError(f"{self._source.job}'s item from {base}: {error}")

    async def _take_copy(self) -> None:
        worker = self._crawler._start_thread()
        try:
            await worker.call(self._write, self._copy)
        except (CrawldError, OSError) as error:
            # It is kept for the reader, which fails the run.
            self._error = CrawldError(f"cannot read the items of {self._source.job}: {error}")
        finally:
            worker.stop()

    def _write(self, copy: Path) -> None:
        if copy.exists():  # the run is being continued
            return
        shutil.rmtree(self._copies, ignore_errors=True)
        layout.make_directory(self._copies)
        draft = copy.with_suffix(".new")
        with draft.open("wb") as file:
            file.writelines(orjson.dumps(row) + b"\n" for row in self._rows())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(copy)

    def _rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        name, jobs = self._source.job, self._crawler.jobs_directory
        store, other = stored_job(name, self._crawler.settings, jobs)
        with closing(store):
            if store.last_run() is None:
                raise CrawldError("it has not run yet")
            if other["emit"].text == "changes":
                lines = store.current_items()
            else:
                pages = other["pages"].entries().items()
                lines = latest_items(store, {k: listed(p["key"].value or []) for k, p in pages})
            absent = self._names
            item: dict[str, Any] = {}
            for item in map(orjson.loads, lines):
                absent = [field for field in absent if field not in item]
                row = {field: item.get(field) for field in self._names}
                for field, value in row.items():
                    if isinstance(value, list):
                        row[field] = [one for one in value if one not in (None, "")]
                if all(value not in (None, "", []) for value in row.values()):
                    yield item.get("_url") or "", row
        if item and absent:
            raise CrawldError(f"none has the field {absent[0]!r}{suggest(absent[0], item)}")

    async def _remove_copy(self, reason: str) -> None:
        if reason not in ("shutdown", "stopped"):
            worker = self._crawler._start_thread()
            await worker.call(shutil.rmtree, self._copies, True)
            worker.stop()


def stored_job(name: str, beside: Job, jobs_directory: Path) -> tuple[Maintenance, Raw]:
    """A job's store, and its definition as written. Loading that would need its secrets."""
    directory, folders = jobs_directory / name, beside._job_folders
    config_dir = next((one for one in folders if (one / SETTINGS_FILE).exists()), folders[0])
    as_crawled = directory / "latest" / "job.toml"
    if file := find_job_file(name, folders):
        data = merged(read_settings(config_dir).data.get("defaults"), JobFile.read(file).data)
    elif as_crawled.exists():
        data = Document.read(as_crawled).data
    else:
        raise CrawldError(f"there is no such job in {folders[0]}")
    if data.get("fleet") is not True:
        if as_crawled.exists():  # an edit of `emit` counts only once the job has run again
            data = data | {"emit": Document.read(as_crawled).data.get("emit")}
        return maintenance_of(directory), Raw(data)
    from crawld.fleet.settings import address_of, fleet_settings

    address = address_of(name, fleet_settings(config_dir))
    from crawld.fleet.postgres.maintenance import PostgresMaintenance

    return PostgresMaintenance(address, directory), Raw(data)
