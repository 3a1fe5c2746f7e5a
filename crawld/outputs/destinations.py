"""What a job's outputs are called, and where they go."""

import hashlib
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, TypeAlias
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from crawld.config import Job, database_url
from crawld.config.alert_url import scheme_of
from crawld.config.outputs import PLACEHOLDER, Format, Output
from crawld.config.paths import absolute
from crawld.exceptions import ConfigError

FileFormat: TypeAlias = Format | Literal["xlsx"]

_FORMAT_OF: dict[str, FileFormat] = {
    ".jsonl": "jsonl",
    ".jl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".jsonl.gz": "jsonl",
    ".jl.gz": "jsonl",
    ".ndjson.gz": "jsonl",
    ".json.gz": "json",
    ".csv.gz": "csv",
    ".sqlite": "sqlite",
    ".sqlite3": "sqlite",
    ".db": "sqlite",
    ".xlsx": "xlsx",
    ".warc": "warc",
    ".warc.gz": "warc",
}
_JOB_FILES = re.compile(
    r"state\.db(-\w+)?|requests\.seen|runs|latest|daemon\.json|\.job_file\.json"
    r"|\.(outputs|start_file|start_from)(/.*)?|(runs/(\{run\}|\d+)|latest)"
    r"(/((items|events|stats)\.jsonl|stats\.json|crawl\.log|job\.toml|warc\.spool))?"
)


class RunFile(Output):
    """The file of `crawld run -o`: it holds one run, and its path is taken literally."""


def format_of(path: str | Path) -> FileFormat:
    """The format that a file's name asks for. Raises ConfigError if it cannot be written."""
    name = Path(path).name.lower()
    format = next((format for end, format in _FORMAT_OF.items() if name.endswith(end)), None)
    if re.match(r"[A-Za-z][\w+.-]+:/", str(path)):  # a Path has dropped the second slash
        raise ConfigError(f"{path}: only a local file can be written, not a URL")
    if format is None:
        raise ConfigError(f"{path}: the name must end in one of {', '.join(_FORMAT_OF)}")
    if os.path.isdir(absolute(path)):  # noqa: PTH112 (never raises)
        raise ConfigError(f"{path} is a directory")
    if format == "warc" and not find_spec("warcio"):
        raise ConfigError(
            f"{path}: WARC needs an extra: pip install '.[warc]' in crawld's source folder"
        )
    return format


def is_gzip_name(path: str | Path | None) -> bool:
    return str(path).lower().endswith(".gz")


def check_file(job: Job, path: str | Path, job_directory: Path) -> None:
    """Raises ConfigError if the file of `-o` would spoil an output, or the job's own files."""
    check(_with_file(job, path, "jsonl"), job_directory)


def with_warc_file(job: Job, path: str | Path) -> Job:
    """The job, with one more output: a WARC file that gets the pages of the current run."""
    return _with_file(job, path, "warc")


def _with_file(job: Job, path: str | Path, format: Format) -> Job:
    if format_of(path) == "sqlite":  # which may share its file with an output's table
        format = "sqlite"
    output = RunFile(format=format).model_copy(update={"path": str(absolute(path))})
    return job.model_copy(update={"outputs": [*job.outputs, output]})


def fill_in(text: str, job: Job, run: tuple[int, float] | None, items: str = "") -> str:
    """`run` is its number and the time at which it began. Without it, only `{job}` is filled in."""

    def value(found: re.Match[str]) -> str:
        name, days, date_format = found.groups()
        if name == "job" or run is None:
            return job.name if name == "job" else found[0]
        if name:
            return items if name == "items" else f"{run[0]:06}"
        began = datetime.fromtimestamp(run[1], ZoneInfo(job.timezone) if job.timezone else None)
        return (began + timedelta(int(days or 0))).strftime(date_format or "%Y-%m-%d")

    return PLACEHOLDER.sub(value, text)


def location(
    output: Output, job: Job, job_directory: Path, run: tuple[int, float] | None = None
) -> Path:
    assert output.path is not None
    if isinstance(output, RunFile):
        return Path(output.path)
    written = os.path.expanduser(output.path)  # noqa: PTH111 (Path's raises on "~name")
    return job_directory / fill_in(written, job, run)


def check(job: Job, job_directory: Path | None = None) -> None:
    """Raises ConfigError for outputs that would spoil each other, or the job's own files."""
    directory = job_directory or Path("/", "jobs", job.name)
    formats: dict[str, Format] = {}
    for output in job.outputs:
        if output.path is None:
            continue
        path = os.path.normpath(location(output, job, directory))
        where = f"{job.name}: outputs: {output.path}"
        if _JOB_FILES.fullmatch(os.path.relpath(path, directory)):
            raise ConfigError(f"{where} is one of the job's own files; choose another name")
        if path in formats and {formats[path], output.format} != {"sqlite"}:
            raise ConfigError(f"{where} is the path of two outputs")
        formats[path] = output.format


def named(job: Job) -> Iterator[tuple[str, str, Output]]:
    """Each output with its id, under which its cursor is kept, and its label, for people."""
    identities: list[str] = []
    labels: list[str] = []
    for output in (one for given in job.outputs for one in _split(given)):
        destination, label = _describe(output)
        identities.append(destination)
        labels.append(label)
        if (nth := identities.count(destination)) > 1:
            destination += f" {nth}"
        if (nth := labels.count(label)) > 1:
            label += f" ({nth})"
        digest = hashlib.blake2b(os.fsencode(destination), digest_size=8).hexdigest()
        yield f"{output.format}-{digest}", label, output


def _split(output: Output) -> list[Output]:
    """Each URL of a notice is fed by itself."""
    return [output.model_copy(update={"urls": [url]}) for url in output.urls] or [output]


def _describe(output: Output) -> tuple[str, str]:
    """What makes it the same output after an edit of the job, and its label."""
    if output.format == "command":
        return "\0".join(output.run), f"command {Path(output.run[0]).name}"
    if output.format == "notify":
        # The rest of the URL is a secret, and mending it must not lose the notices that wait.
        scheme = scheme_of(output.urls[0])
        return scheme, f"notify {scheme}"
    if output.format == "postgres" and output.url:
        # Without the server, whose name may differ between the nodes of a fleet. If it is another
        # server, the table's receipt shows that.
        options = database_url.parts_of(output.url.reveal())
        database = options.get("dbname") or options.get("user")
        return f"{database} {output.table}", f"postgres table {output.table}"
    if url := output.url:
        # A token in the query, or behind a reference, can be renewed without sending all again.
        parts = urlsplit(url.reveal())
        host = parts.netloc.rpartition("@")[2]
        if isinstance(url.shown, dict):
            return str(url.shown), f"webhook {next(iter(url.shown.values()))}"
        return host + parts.path, f"webhook {host}"
    assert output.path is not None
    label = os.fsencode(output.path).decode(errors="replace")
    if isinstance(output, RunFile):
        return f"-o {output.path}", label
    if output.format == "sqlite":
        return f"{Path(output.path)} {output.table}", f"{label}, table {output.table}"
    return str(Path(output.path)), label
