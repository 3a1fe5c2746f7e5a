"""Finds a fleet job's database. psycopg is imported only once there is one."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from crawld.exceptions import ConfigError
from crawld.fleet.postgres.address import Address

if TYPE_CHECKING:
    from crawld.config import DaemonSettings, Job
    from crawld.config.settings import Fleet

# A daemon is heard from about once a second.
SHORTEST_LEASE = 2


def address_of(name: str, fleet: Fleet) -> Address:
    """For a job that has `fleet = true`."""
    if fleet.database is None:
        raise ConfigError(
            f'{name}: fleet = true needs [fleet] database = "postgresql://..." in crawld.toml'
        )
    if fleet.lease < SHORTEST_LEASE:
        raise ConfigError(f"{name}: [fleet] lease must be at least {SHORTEST_LEASE} s")
    try:
        import_module("psycopg")
    except ImportError:  # psycopg raises it too, if it finds no libpq
        raise ConfigError(
            f"{name}: fleet = true needs an extra: pip install '.[fleet]' in crawld's source folder"
        ) from None
    return Address(fleet.database.reveal(), fleet.lease)


def address_for(job: Job, settings: DaemonSettings) -> Address | None:
    """None for a local job. Raises ConfigError for one that a fleet cannot crawl."""
    if not job.fleet:
        return None
    if any(output.format == "warc" for output in job.outputs):
        raise ConfigError(
            f'{job.name}: format = "warc" cannot be used with fleet = true, since responses are '
            "not kept in the fleet's database"
        )
    return address_of(job.name, settings.fleet)


def fleet_settings(config_dir: Path) -> Fleet:
    """[fleet] alone, since the other tables' secrets may be only in the daemon's environment."""
    from pydantic import ValidationError

    from crawld.config import load_settings, paths
    from crawld.config.settings import Fleet

    table = paths.read_settings(config_dir).data.get("fleet", {})
    try:
        return Fleet.model_validate(table, context=config_dir)
    except ValidationError:
        return load_settings(config_dir).fleet  # which raises, and says what is wrong
