"""Turns TOML files into models, or into one error that lists all that is wrong."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError

from crawld.config.cross_checks import check_job, check_settings
from crawld.config.document import Document, Problem, Raw
from crawld.config.extends import JobFile, anchored, merged
from crawld.config.job import Job, OwnKeys, SharedKeys
from crawld.config.messages import MISSING, explain, with_misplaced_keys
from crawld.config.paths import absolute, check_job_name, read_settings
from crawld.config.secret import mask_text
from crawld.config.settings import DaemonSettings, Defaults
from crawld.config.sources import SourceChecks, origins_behind
from crawld.config.table import Table
from crawld.exceptions import ConfigError
from crawld.util.text import printable

MAX_PROBLEMS = 100
_MAX_MESSAGE = 600

_Model = TypeVar("_Model", bound=Table)


def load_job(path: str | Path, defaults: Defaults | Mapping[str, Any] | None = None) -> Job:
    path = Path(path)
    job = _build_job(JobFile.read(path), path.stem, defaults)
    job._file = absolute(path)
    return job


def job_from_dict(
    data: Mapping[str, Any],
    name: str,
    base_dir: str | Path,
    defaults: Defaults | Mapping[str, Any] | None = None,
) -> Job:
    file = JobFile.of(Document(name, dict(data)), absolute(base_dir) / "(no file)")
    return _build_job(file, name, defaults)


def load_settings(config_dir: str | Path) -> DaemonSettings:
    """The crawld.toml of a directory; all defaults if it has none."""
    document = read_settings(Path(config_dir))
    base_dir = absolute(config_dir)
    own = {name: value for name, value in document.data.items() if name != "defaults"}
    settings, problems = _validate(DaemonSettings, own, base_dir)
    problems += check_settings(own)
    if "defaults" in document.data:
        problems += _check_defaults(document.data["defaults"], base_dir)
    if settings is None or problems:
        _refuse(document.place(problem) for problem in problems)
    if "defaults" in document.data:
        settings._defaults = Defaults(document, base_dir)
    return settings


def _check_defaults(data: Any, base_dir: Path) -> Iterable[Problem]:
    for path, message in _validate(SharedKeys, data, base_dir)[1]:
        if path and path[0] in OwnKeys.model_fields:
            message = "cannot have a default; it belongs in a job file"
        # A job may supply the rest of a table, but not the rest of a list's member.
        if message != MISSING or isinstance(path[1], int):
            yield Problem(("defaults", *path), message)


def _build_job(file: JobFile, name: str, defaults: Defaults | Mapping[str, Any] | None) -> Job:
    base_dir = file.paths[0].parent
    if not isinstance(defaults, Defaults):
        defaults = Defaults(Document("crawld.toml", {"defaults": dict(defaults or {})}), base_dir)
    folders = tuple(dict.fromkeys([*(path.parent for path in file.paths), defaults.base_dir]))
    data = merged(anchored(defaults.document.data["defaults"], defaults.base_dir), file.data)
    job, problems = _validate(Job, data, base_dir)
    sources = SourceChecks(Raw(data), name, (base_dir, defaults.base_dir))
    problems += [*sources.problems, *check_job(data, sources.names)]
    for document, path in zip(file.documents, file.paths, strict=True):
        problems = with_misplaced_keys(problems, document, path.parent)
    try:
        check_job_name(name)
    except ValueError as error:
        problems.append(Problem((), str(error)))
    if job is None or problems:
        _refuse(_blame(problem, file, defaults.document) for problem in problems)
    job._name, job._folders, job._bases = name, folders, tuple(file.paths[1:])
    job._job_folders = (base_dir, defaults.base_dir)
    job._columns_read = tuple(sources.columns_read)
    if job.start_from:
        job._origins_behind = tuple(origins_behind(job.start_from.job, job._job_folders))
    _ = job.secrets  # found now, so that every later message can mask them
    return job


def _validate(
    model: type[_Model], data: Any, base_dir: Path
) -> tuple[_Model | None, list[Problem]]:
    try:
        return model.model_validate(data, context=base_dir), []
    except ValidationError as error:
        return None, list(explain(error, model))


def _blame(problem: Problem, job: JobFile, settings: Document) -> tuple[int, str]:
    """Places a problem in the file that holds the longer part of its key path."""
    inherited = Problem(("defaults", *problem.path), problem.message)
    in_job, missing = job.holder(problem).written(problem.path)
    in_defaults = settings.written(inherited.path)[0][1:]
    if missing and len(in_defaults) > len(in_job):
        return 0, f"{settings.place(inherited)[1]} (as a default for {job.documents[0].label})"
    return job.place(problem)


def _refuse(placed: Iterable[tuple[int, str]]) -> NoReturn:
    messages = [message for _, message in sorted(set(placed))]
    lines = [_one_line(mask_text(message)) for message in messages[:MAX_PROBLEMS]]
    if len(messages) > MAX_PROBLEMS:
        lines.append(f"and {len(messages) - MAX_PROBLEMS:,} more problems")
    raise ConfigError("\n".join(lines))


def _one_line(message: str) -> str:
    if len(message) > _MAX_MESSAGE:
        message = f"{message[: _MAX_MESSAGE // 2]} ... {message[-_MAX_MESSAGE // 2 :]}"
    return printable(message)
