"""Turns TOML files into models, or into one error that lists all that is wrong."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError

from crawld.config.cross_checks import COMPONENT_LISTS, check_job, check_settings
from crawld.config.document import Document, Problem
from crawld.config.job import Job, OwnKeys, SharedKeys
from crawld.config.messages import MISSING, explain, with_misplaced_keys
from crawld.config.paths import absolute, check_job_name, read_settings
from crawld.config.secret import is_reference, mask_text
from crawld.config.settings import DaemonSettings, Defaults
from crawld.config.table import Table
from crawld.exceptions import ConfigError
from crawld.util.text import printable

MAX_PROBLEMS = 100
_MAX_MESSAGE = 600

_Model = TypeVar("_Model", bound=Table)


def load_job(path: str | Path, defaults: Defaults | Mapping[str, Any] | None = None) -> Job:
    path = Path(path)
    job = _build_job(Document.read(path), path.stem, path.parent, defaults)
    job._file = absolute(path)
    return job


def job_from_dict(
    data: Mapping[str, Any],
    name: str,
    base_dir: str | Path,
    defaults: Defaults | Mapping[str, Any] | None = None,
) -> Job:
    return _build_job(Document(name, dict(data)), name, Path(base_dir), defaults)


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


def _build_job(
    document: Document, name: str, base_dir: Path, defaults: Defaults | Mapping[str, Any] | None
) -> Job:
    base_dir = absolute(base_dir)
    if not isinstance(defaults, Defaults):
        defaults = Defaults(Document("crawld.toml", {"defaults": dict(defaults or {})}), base_dir)
    inherited = _anchored(defaults.document.data["defaults"], defaults.base_dir)
    data = _merged(inherited, document.data)
    job, problems = _validate(Job, data, base_dir)
    problems += check_job(data)
    problems = with_misplaced_keys(problems, document, base_dir)
    try:
        check_job_name(name)
    except ValueError as error:
        problems.append(Problem((), str(error)))
    if job is None or problems:
        _refuse(_blame(problem, document, defaults.document) for problem in problems)
    job._name = name
    job._folders = tuple(dict.fromkeys((base_dir, defaults.base_dir)))
    _ = job.secrets  # found now, so that they are masked in whatever is said of the job
    return job


def _validate(
    model: type[_Model], data: Any, base_dir: Path
) -> tuple[_Model | None, list[Problem]]:
    try:
        return model.model_validate(data, context=base_dir), []
    except ValidationError as error:
        return None, list(explain(error, model))


def _anchored(value: Any, base_dir: Path, name: str = "") -> Any:
    """Defaults with their paths made absolute, since the job file may be somewhere else."""
    if is_reference(value) and "file" in value:
        return {"file": str(absolute(value["file"], base_dir))}
    if isinstance(value, dict):
        return {key: _anchored(member, base_dir, key) for key, member in value.items()}
    if isinstance(value, list):
        return [_anchored(member, base_dir) for member in value]
    if isinstance(value, str) and (name == "ca_file" or (name == "browser" and "/" in value)):
        return str(absolute(value, base_dir))
    return value


def _merged(default: Any, own: Any, name: str = "") -> Any:
    """Tables merge key by key. Lists, secrets and credentials are replaced whole."""
    whole = name in ("auth", "outputs", *COMPONENT_LISTS)
    if whole or not all(isinstance(x, dict) and not is_reference(x) for x in (default, own)):
        return own
    if name == "headers":
        overridden = {str(header).lower() for header in own}
        return {k: v for k, v in default.items() if k.lower() not in overridden} | own
    return default | {key: _merged(default.get(key), value, key) for key, value in own.items()}


def _blame(problem: Problem, job: Document, settings: Document) -> tuple[int, str]:
    """Places a problem in the file that holds more of its key."""
    inherited = Problem(("defaults", *problem.path), problem.message)
    in_job, missing = job.written(problem.path)
    in_defaults = settings.written(inherited.path)[0][1:]
    if missing and len(in_defaults) > len(in_job):
        return 0, f"{settings.place(inherited)[1]} (as a default for {job.label})"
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
