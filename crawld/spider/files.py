"""Downloads the files of `type = "file"` fields, and keeps them by content hash."""

from __future__ import annotations

import hashlib
import mimetypes
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from crawld import signals
from crawld.download.spool import FILE_TARGET, FileTarget, Spool
from crawld.exceptions import CrawldError, DownloadError, HttpError, IgnoreRequest, describe
from crawld.extract.convert import WantedFile
from crawld.http.request import Request
from crawld.http.response import Response
from crawld.http.sniffing import starts_as_html, starts_as_json
from crawld.util.threads import BlockingThread

if TYPE_CHECKING:
    from crawld.engine.component import Crawler

_SUFFIX = re.compile(r"(\.tar)?\.[a-z0-9]{1,5}$")
_SCRIPTS = (".php", ".asp", ".aspx", ".ashx", ".jsp", ".cgi", ".do")
_ATTACHMENT_NAME = re.compile(r"""filename\*?="?([^";]+)""", re.IGNORECASE)
_PAGE_SUFFIXES = (".htm", ".html", ".shtml", ".xhtml", ".mht")
_BINARY_SUFFIXES = frozenset(
    """.pdf .epub .mobi .djvu .caj .ofd .hwp .wps .rtf .doc .docx .xls .xlsx .xlsm .ppt .pptx .odt
    .ods .odp .dwg .jpg .jpeg .png .gif .webp .avif .heic .bmp .tif .tiff .ico .mp3 .mp4 .m4a .wav
    .flac .ogg .avi .mov .mkv .webm .flv .zip .rar .7z .tar .tgz .gz .bz2 .xz .zst .exe .msi .apk
    .dmg .iso .deb .rpm .jar .whl .woff .woff2 .ttf""".split()  # noqa: SIM905
)
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".xml", ".svg", ".ics", ".js", ".css")
_BINARY_TYPES = ("application/pdf", "application/zip", "image/", "audio/", "video/")
_SIGN_IN_PAGE_TEXT = 1000  # characters; an article with a sign-in box has more


class Files:
    """Fetches a page's files in turn. While the disk has no room for one, the crawl is held."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._worker: BlockingThread | None = None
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
            return await self._path_of(str(value), page)
        except (CrawldError, DownloadError, IgnoreRequest, OSError) as error:
            self._crawler.stats.inc_value("files/failed")
            failures.append(f"the file {value} was not stored: {describe(error)}")
            return None

    async def _path_of(self, url: str, page: Response) -> str:
        crawler = self._crawler
        shelf = crawler.shelf("files")
        # Within a run, a logo on every page is fetched once.
        if (known := await shelf.get(url)) and known["run"] == crawler.run.number:
            crawler.stats.inc_value("files/reused")
            return str(known["path"])
        request = Request(url, meta={"any_host": True, "referrer": page.url})
        target = FileTarget()
        if not crawler.needs_whole_bodies:
            request.meta[FILE_TARGET] = target
        response = await crawler.engine.download(request)
        if response.status != 200:
            raise HttpError(response)
        if stand_in := _stand_in(url, response):
            raise CrawldError(f"the site sent {stand_in} in its place")
        path = await self._store(target.spool or response.body, _suffix(response))
        shelf.put(url, {"run": crawler.run.number, "path": path})
        crawler.stats.inc_value("files/downloaded")
        crawler.stats.inc_value(
            "files/bytes", target.spool.size if target.spool else len(response.body)
        )
        return path

    async def _store(self, content: bytes | Spool, suffix: str) -> str:
        crawler = self._crawler
        worker = self._worker = self._worker or BlockingThread(crawler.reactor, "files")
        return await crawler.internals.full_disk.retry(
            lambda: worker.call(store, crawler.directory, content, suffix)
        )

    def _close(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None


def store(job_directory: Path, content: bytes | Spool, suffix: str) -> str:
    """Returns the path from the job's directory, once a power cut can no longer lose the file."""
    pieces = content.pieces if isinstance(content, Spool) else lambda: iter((content,))
    hashed, size = hashlib.sha256(), 0
    for piece in pieces():
        hashed.update(piece)
        size += len(piece)
    digest = hashed.hexdigest()
    root = job_directory / "files"
    path = root / digest[:2] / f"{digest}{suffix}"
    if not path.is_file() or path.stat().st_size != size:
        path.parent.mkdir(parents=True, exist_ok=True)
        # One name will do, as one thread writes; so crashes leave at most one behind.
        partial = root / ".partial"
        partial.unlink(missing_ok=True)
        try:
            if not (size and isinstance(content, Spool) and content.link(partial)):
                with partial.open("wb") as file:
                    file.writelines(pieces())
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


def _stand_in(url: str, response: Response) -> str | None:
    """What came instead of the file, such as a sign-in page, if that is plain from its content."""
    body, media_type, attached = response.body, response.media_type, _attached_name(response)
    suffix = _suffix_in(attached) or _suffix_in(url)
    is_binary = suffix in _BINARY_SUFFIXES or suffix.startswith(".tar.")
    is_binary = is_binary or media_type.startswith(_BINARY_TYPES)
    if is_binary and (not body or starts_as_json(body)):
        return "JSON" if body else "an empty body"
    if not starts_as_html(body) or suffix in _PAGE_SUFFIXES:
        return None
    if suffix in (".doc", ".xls") and (attached or not response.is_html):
        return None  # many sites export HTML under these names, and Office opens it
    if is_binary or (suffix in _TEXT_SUFFIXES and response.is_html):
        return "a web page"
    # The link does not say what it leads to, and a page may be what is wanted.
    if response.is_html and not attached and response.css("input[type=password i]"):
        is_short = len(response.selector.text) < _SIGN_IN_PAGE_TEXT
        is_elsewhere = urlsplit(response.url).path.rstrip("/") != urlsplit(url).path.rstrip("/")
        return "a sign-in page" if is_short or is_elsewhere else None
    return None


def _suffix(response: Response) -> str:
    found = _suffix_in(_attached_name(response) or response.url)
    return found or mimetypes.guess_extension(response.media_type) or ""


def _attached_name(response: Response) -> str:
    found = _ATTACHMENT_NAME.search(response.headers.text("Content-Disposition"))
    return found[1] if found else ""


def _suffix_in(name: str) -> str:
    path = re.split("[?#]|;jsessionid=", name.lower())[0] if "://" in name else name.lower()
    found = _SUFFIX.search(path)
    return found[0] if found and found[0] not in _SCRIPTS else ""
