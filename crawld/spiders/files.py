"""Downloads the files of `type = "file"` fields, and keeps them by content hash."""

from __future__ import annotations

import hashlib
import mimetypes
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crawld import signals
from crawld.exceptions import CrawldError, DownloadError, HttpError, IgnoreRequest, describe
from crawld.extract.convert import WantedFile
from crawld.request import Request
from crawld.response import Response
from crawld.worker import Worker

if TYPE_CHECKING:
    from crawld.crawler import Crawler

_SUFFIX = re.compile(r"(\.tar)?\.[a-z0-9]{1,5}$")
_SCRIPTS = (".php", ".asp", ".aspx", ".ashx", ".jsp", ".cgi", ".do")
_ATTACHMENT_NAME = re.compile(r"""filename\*?="?([^";]+)""", re.IGNORECASE)


class Files:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._worker: Worker | None = None
        crawler.signals.connect(self._close, signals.engine_stopped)

    async def fetch_into(self, value: Any, page: Response, failures: list[str]) -> Any:
        """The value with a path for each wanted file in it; None, and a failure, for a lost one."""
        if isinstance(value, dict):
            return {key: await self.fetch_into(one, page, failures) for key, one in value.items()}
        if isinstance(value, list):
            members = [(one, await self.fetch_into(one, page, failures)) for one in value]
            return [new for old, new in members if new is not None or old is None]
        if not isinstance(value, WantedFile):
            return value
        try:
            return await self._path_of(value.url, page)
        except (CrawldError, DownloadError, IgnoreRequest, OSError) as error:
            self._crawler.stats.inc_value("files/failed")
            failures.append(f"the file {value.url} was not stored: {describe(error)}")
            return None

    async def _path_of(self, url: str, page: Response) -> str:
        crawler = self._crawler
        shelf = crawler.shelf("files")
        # Within a run, a logo on every page is fetched once.
        if (known := await shelf.get(url)) and known["run"] == crawler.run.number:
            crawler.stats.inc_value("files/reused")
            return str(known["path"])
        request = Request(url, meta={"any_host": True, "referrer": page.url})
        response = await crawler.engine.download(request)
        if response.status != 200:
            raise HttpError(response)
        self._worker = self._worker or Worker(crawler.reactor, "files")
        path = await self._worker.call(store, crawler.directory, response.body, _suffix(response))
        shelf.put(url, {"run": crawler.run.number, "path": path})
        crawler.stats.inc_value("files/downloaded")
        crawler.stats.inc_value("files/bytes", len(response.body))
        return path

    def _close(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None


def store(job_directory: Path, content: bytes, suffix: str) -> str:
    """Returns the path from the job's directory, once a power cut can no longer lose the file."""
    digest = hashlib.sha256(content).hexdigest()
    root = job_directory / "files"
    path = root / digest[:2] / f"{digest}{suffix}"
    if not path.is_file() or path.stat().st_size != len(content):
        path.parent.mkdir(parents=True, exist_ok=True)
        # One name will do, as one thread writes; so crashes leave at most one behind.
        partial = root / ".partial"
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    for directory in (path.parent, root, job_directory):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return path.relative_to(job_directory).as_posix()


def _suffix(response: Response) -> str:
    attachment = _ATTACHMENT_NAME.search(response.headers.text("Content-Disposition"))
    name = attachment[1] if attachment else re.split("[?#]", response.url)[0]
    if (found := _SUFFIX.search(name.lower())) and found[0] not in _SCRIPTS:
        return found[0]
    return mimetypes.guess_extension(response.media_type) or ""
