"""alerts.json: the troubles that have been told of, and the alerts that are still to be sent."""

import json
import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from crawld.exceptions import StoreError
from crawld.store.layout import close_to_others, replace_file

log = logging.getLogger("crawld.alerts")

FILE_NAME = "alerts.json"
VERSION = 1


@dataclass
class Alert:
    """One message, and who has had it."""

    title: str
    body: str
    level: str  # as apprise names them
    time: float
    taken_by: list[str] = field(default_factory=list)  # the digests of receivers' URLs


@dataclass
class Book:
    """What alerts.json holds."""

    troubles: list[str] = field(default_factory=list)  # "KIND", or "KIND/JOB"
    unsent: list[Alert] = field(default_factory=list)  # oldest first

    def as_bytes(self) -> bytes:
        return json.dumps({"version": VERSION, **asdict(self)}, indent=2).encode() + b"\n"


def read_book(state_dir: Path) -> Book:
    path = state_dir / FILE_NAME
    try:
        values = json.loads(path.read_bytes())
        if values["version"] > VERSION:
            raise StoreError(f"{path} was written by a newer crawld")
        return TypeAdapter(Book).validate_python(values)
    except FileNotFoundError:
        return Book()
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        log.warning("%s is damaged, so a trouble that was told of may be told of again", path)
        return Book()


def write_book(state_dir: Path, content: bytes) -> None:
    replace_file(state_dir / FILE_NAME, content)
    close_to_others(state_dir / FILE_NAME)
