"""Noticing changes in the config directory.

It is polled. Notifications miss a symlink's target, a network mount and a directory that is
swapped whole, and a look at a few hundred files costs about a millisecond.
"""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from crawld.config.paths import SETTINGS_FILE, job_files

Stamp: TypeAlias = tuple[int, ...]
Listing: TypeAlias = dict[Path, Stamp]


def look(config_dir: Path, bases: Mapping[Path, Sequence[Path]] = {}) -> Listing:
    """A stamp for each job file and crawld.toml, which differs once the file has been touched.

    That of a job file also differs once one of its `bases`, the files that it extends, has been.
    """
    listing = _look(config_dir)
    of_base = {base: _stamp(base) for base in set(chain(*bases.values()))}
    return listing | {
        path: (*listing[path], *chain(*(of_base[base] for base in bases[path])))
        for path in bases.keys() & listing.keys()
    }


def _look(config_dir: Path) -> Listing:
    try:
        names = os.listdir(config_dir)  # noqa: PTH208
    except OSError:
        return _listing.__wrapped__(config_dir, ())
    # The daemon's whole idle cost is here, and making a Path costs more than asking the kernel.
    folder = f"{config_dir}/"
    glance = [(name, _stamp(folder + name)) for name in names if name.endswith(".toml")]
    return _listing(config_dir, (_stamp(folder), *glance))


@lru_cache(maxsize=1)
def _listing(config_dir: Path, glance: tuple[object, ...]) -> Listing:
    listing = {path: _stamp(path) for path in job_files(config_dir)}
    if stamp := _stamp(config_dir / SETTINGS_FILE):
        listing[config_dir / SETTINGS_FILE] = stamp
    return listing


def _stamp(path: Path | str) -> Stamp:
    try:
        facts = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


class Changes:
    """Lets a change through once two looks agree on it.

    Between them a writer finishes its file, and an editor puts back the one it moved aside.
    """

    def __init__(self) -> None:
        self.accepted: Listing = {}
        self._previous: Listing = {}

    @property
    def unsettled(self) -> bool:
        return self._previous != self.accepted

    def settled_paths(self) -> set[Path]:
        return set(filter(self.is_settled, self.accepted))

    def is_settled(self, path: Path) -> bool:
        return path in self.accepted and self._previous.get(path) == self.accepted[path]

    def doubt(self, path: Path) -> None:
        """Has a file reported as changed, whether or not it is."""
        self.accepted[path] = (-1,)

    def accept(self, listing: Listing) -> set[Path]:
        """Takes everything as it is. Returns every path, old or new."""
        paths = self.accepted.keys() | listing.keys()
        self.accepted, self._previous = dict(listing), listing
        return paths

    def settle(self, listing: Listing) -> set[Path]:
        """The paths that have been added, changed or removed, and have stayed so."""
        previous, self._previous = self._previous, listing
        if listing == self.accepted:
            self.accepted = dict(listing)  # the very same keys are quicker to compare
            return set()
        settled = {
            path
            for path in self.accepted.keys() | listing.keys()
            if previous.get(path) == listing.get(path) != self.accepted.get(path)
        }
        for path in settled:
            if path in listing:
                self.accepted[path] = listing[path]
            else:
                del self.accepted[path]
        return settled
