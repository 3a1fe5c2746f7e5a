"""Turns repairs into the new text of a job file, and proves that the text means just those."""

import os
import stat
import tempfile
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from tomlkit.exceptions import TOMLKitError

from crawld.authoring.extraction import Extraction, Rule
from crawld.authoring.toml_text import Edit, edited, plain
from crawld.config import Job
from crawld.exceptions import ConfigError, CrawldError
from crawld.masking import MASK

Loader = Callable[[dict[str, Any]], Job]


def patched(text: str, job: Job, kind: str, edits: Sequence[Edit], load: Loader) -> str:
    """Raises CrawldError, with the cause, if the file cannot be made to hold the kind's edits."""
    wanted = _applied(job.pages[kind].dump(), edits)
    cause = "the file that it extends would add keys that do not go with it; change the rule there"
    for attempt in (edits, _as_overrides(wanted, edits)):
        try:
            new_text = edited(text, attempt)
            loaded = load(tomllib.loads(new_text)).pages[kind]
            is_same = loaded.dump() == Extraction(job).page_rule(wanted).dump()
            if is_same and new_text.count(MASK) == text.count(MASK):
                return new_text
        except (ConfigError, TOMLKitError, LookupError, TypeError, ValueError) as error:
            if "extends" not in tomllib.loads(text):
                cause = f"the job would not be valid: {error}"
    raise CrawldError(cause)


def _applied(rules: Rule, edits: Sequence[Edit]) -> Rule:
    rules = deepcopy(rules)
    for (_, _, *way, last), old, new in edits:
        holder: Any = reduce(getitem, way, rules)  # type: ignore[arg-type]
        if isinstance(old, dict) and isinstance(new, dict):
            # Another edit may have changed other keys of the same rule, such as its `each`.
            kept = {name: one for name, one in holder[last].items() if name in new}
            new = new | kept | {name: one for name, one in new.items() if old.get(name) != one}
        holder[last] = new
    return rules


def _as_overrides(wanted: Rule, edits: Sequence[Edit]) -> list[Edit]:
    """For inherited rules. A table would be merged with the base's, and a list takes its place."""
    found = {}
    for path, _, _ in edits:
        if path[2] == "fields":
            rule = wanted["fields"][path[3]]
            found[path[:4]] = rule if isinstance(rule, list) else [plain(rule)]
        else:
            found[path[:3]] = wanted[str(path[2])]
    return [Edit(path, None, rule) for path, rule in found.items()]


def write(path: Path, old: bytes, new: bytes) -> None:
    """In one step, since a daemon may be reading. The file keeps its mode, owner and links."""
    target = path.resolve()
    draft = None
    try:
        if target.read_bytes() != old:
            raise CrawldError(f"{path} has been edited meanwhile, so nothing was changed")
        status = target.stat()
        descriptor, draft = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
        with os.fdopen(descriptor, "wb") as file:
            file.write(new)
            file.flush()
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
            with suppress(PermissionError):  # only root may give a file away
                os.fchown(descriptor, status.st_uid, status.st_gid)
            os.fsync(descriptor)
        Path(draft).replace(target)
    except OSError as error:
        if draft:
            Path(draft).unlink(missing_ok=True)
        raise CrawldError(f"cannot write {path}: {error.strerror}") from None
