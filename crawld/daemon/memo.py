"""What the daemon remembers between starts, in small JSON files."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

from crawld.daemon.job_states import State
from crawld.exceptions import StoreError
from crawld.store.layout import make_directory, replace_file

FILE_NAME = "daemon.json"
VERSION = 1


@dataclass(slots=True)
class SavedJobState:
    held: State | None = None
    reason: str = ""
    # A run is owed until one exists with a higher number, so no crash can lose or double it.
    owed_after: int | None = None
    crawl_hash: str = ""
    schedule: str = ""
    last_tick: float = 0


@dataclass(slots=True)
class DaemonMemo:
    memory_exits: list[float] = field(default_factory=list)


Memo = TypeVar("Memo", SavedJobState, DaemonMemo)


def read_memo(directory: Path, kind: type[Memo]) -> Memo:
    path = directory / FILE_NAME
    try:
        values = json.loads(path.read_bytes())
        if values.pop("version") > VERSION:
            raise StoreError(f"{path} was written by a newer crawld")
        return kind(**values)
    except FileNotFoundError:
        return kind()
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StoreError(f"{path} is damaged; delete it and reload") from None


def write_memo(directory: Path, memo: SavedJobState | DaemonMemo) -> None:
    make_directory(directory)
    content = json.dumps({"version": VERSION, **asdict(memo)}, indent=2)
    replace_file(directory / FILE_NAME, f"{content}\n".encode())
