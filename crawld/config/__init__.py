"""Typed models of the TOML files, and their error messages."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawld.config.job import Job
    from crawld.config.loading import job_from_dict, load_job, load_settings
    from crawld.config.secret import Secret
    from crawld.config.settings import DaemonSettings

__all__ = ["DaemonSettings", "Job", "Secret", "job_from_dict", "load_job", "load_settings"]

_MODULE_OF = {"DaemonSettings": "settings", "Job": "job", "Secret": "secret"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `crawld status` finds its socket without pydantic.
    if name in __all__:
        return getattr(import_module(f"crawld.config.{_MODULE_OF.get(name, 'loading')}"), name)
    raise AttributeError(f"module 'crawld.config' has no attribute {name!r}")
