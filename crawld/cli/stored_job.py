"""Finds the job that a history command is about. Its file need not be valid, or even exist."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crawld.config import paths
from crawld.config.document import suggest
from crawld.config.extends import JobFile
from crawld.exceptions import ConfigError
from crawld.fleet.settings import address_of, fleet_settings
from crawld.store import job_file
from crawld.store.interface import Maintenance
from crawld.store.sqlite.maintenance import maintenance_of


@dataclass(frozen=True)
class StoredJob:
    """A job as a command finds it: its state, and its file if it still has one."""

    name: str
    file: Path | None
    state_dir: Path
    config_dir: Path

    @property
    def directory(self) -> Path:
        return self.state_dir / "jobs" / self.name

    def store(self) -> Maintenance:
        if not self._is_a_fleets():
            return maintenance_of(self.directory)
        address = address_of(self.name, fleet_settings(self.config_dir))
        from crawld.fleet.postgres.maintenance import PostgresMaintenance

        return PostgresMaintenance(address, self.directory)

    def _is_a_fleets(self) -> bool:
        """By its file if that can be read, else by the file that it last ran with."""
        for path in filter(None, (self.file, self.directory / "latest" / "job.toml")):
            with suppress(ConfigError):
                if (own := JobFile.read(path).data.get("fleet")) is not None:
                    return own is True
                defaults = paths.read_settings(self.config_dir).data.get("defaults")
                return isinstance(defaults, dict) and defaults.get("fleet") is True
        return False


def find_job(given: str, config: Path | None, state: Path | None) -> StoredJob:
    """`given` is a name, or the path of a job file."""
    config_dir = paths.config_dir(config)
    state_dir = paths.state_dir(state, config_dir)
    is_path = paths.is_path(given)
    name = Path(given).stem if is_path else given
    try:
        paths.check_job_name(name)
    except ValueError as error:
        raise ConfigError(f"{given!r}: {error}") from None
    file = Path(given) if is_path else config_dir / f"{name}.toml"
    try:
        is_job_file = file.name != paths.SETTINGS_FILE and os.path.isfile(file)  # noqa: PTH113
        job = StoredJob(name, file if is_job_file else None, state_dir, config_dir)
        if job.file and is_path:
            job_file.check(job.directory, paths.absolute(file))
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
