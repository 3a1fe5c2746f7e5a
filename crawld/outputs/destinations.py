"""What a job's outputs are called, and where they go."""

import hashlib
import os
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from crawld.config import Job
from crawld.config.paths import absolute
from crawld.config.results import Format, Output
from crawld.exceptions import ConfigError

_FORMAT_OF: dict[str, Format] = {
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


def format_of(path: str | Path) -> Format:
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


def for_file(job: Job, path: str | Path) -> Job:
    """The job, with one more output: a file that gets the items of the current run."""
    output = RunFile(format=format_of(path)).model_copy(update={"path": str(absolute(path))})
    return job.model_copy(update={"outputs": [*job.outputs, output]})


def location(output: Output, job: Job, job_directory: Path, run: int | None = None) -> Path:
    """With no run, `{run}` stays as it is."""
    assert output.path is not None
    if isinstance(output, RunFile):
        return Path(output.path)
    values = {"{job}": job.name, "{run}": "{run}" if run is None else f"{run:06}"}
    written = os.path.expanduser(output.path)  # noqa: PTH111 (Path's raises on "~name")
    return job_directory / re.sub(r"\{job\}|\{run\}", lambda found: values[found[0]], written)


def check(job: Job, job_directory: Path | None = None) -> None:
    """Raises ConfigError for outputs that would spoil each other, or the job's own files."""
    directory = job_directory or Path("/", "jobs", job.name)
    formats: dict[str, Format] = {}
    for output in job.outputs:
        if output.format == "webhook":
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
    for output in job.outputs:
        destination, label = _describe(output)
        identities.append(destination)
        labels.append(label)
        if (nth := identities.count(destination)) > 1:
            destination += f" {nth}"
        if (nth := labels.count(label)) > 1:
            label += f" ({nth})"
        digest = hashlib.blake2b(os.fsencode(destination), digest_size=8).hexdigest()
        yield f"{output.format}-{digest}", label, output


def _describe(output: Output) -> tuple[str, str]:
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
