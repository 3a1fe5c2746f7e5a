"""Finds the job that a history command is about. Its file need not be valid, or even exist."""

import os
from dataclasses import dataclass
from pathlib import Path

from crawld.config import paths
from crawld.config.suggest import suggest
from crawld.exceptions import ConfigError


@dataclass(frozen=True)
class StoredJob:
    name: str
    file: Path | None
    state_dir: Path

    @property
    def directory(self) -> Path:
        return self.state_dir / "jobs" / self.name


def find_job(given: str, config: Path | None, state: Path | None) -> StoredJob:
    """`given` is a name, or the path of a job file."""
    config_dir = paths.config_dir(config)
    state_dir = paths.state_dir(state, config_dir)
    is_path = given.endswith(".toml") or "/" in given
    name = Path(given).stem if is_path else given
    try:
        paths.check_job_name(name)
    except ValueError as error:
        raise ConfigError(f"{given!r}: {error}") from None
    file = Path(given) if is_path else config_dir / f"{name}.toml"
    try:
        is_job_file = file.name != paths.SETTINGS_FILE and os.path.isfile(file)  # noqa: PTH113
        job = StoredJob(name, file if is_job_file else None, state_dir)
        if job.file or job.directory.is_dir():
            return job
        known = {path.name for path in state_dir.glob("jobs/*")}
    except OSError as error:
        raise ConfigError(f"{error.filename} cannot be read: {error.strerror}") from None
    known.update(path.stem for path in paths.job_files(config_dir))
    raise ConfigError(
        f"there is no job {name!r}: neither {file} nor {job.directory} exists"
        f"{suggest(name, sorted(known))}"
    )
