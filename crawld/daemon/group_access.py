"""`[control] group`: lets a Unix group reach the control socket, and nothing else of the state.

Directories get an entry in their access control list. Changing their group instead would take them
from the group that has them, and only works for a daemon that is a member of the new one.
"""

import errno
import grp
import os
import stat
import struct
from contextlib import suppress
from pathlib import Path

from crawld.daemon.context import log
from crawld.exceptions import CrawldError

# Linux keeps the list in this attribute: a version, then (tag, permissions, id) in sorted order.
_ATTRIBUTE = "system.posix_acl_access"
_VERSION = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")
_OWNER, _OWNING_GROUP, _GROUP, _MASK, _OTHERS = 0x01, 0x04, 0x08, 0x10, 0x20
_NO_ID = 0xFFFFFFFF
_PASS, _READ_WRITE = 0o1, 0o6

Acl = dict[tuple[int, int], int]  # permissions, by tag and id


class GroupAccess:
    """Opens the way to one socket for a group, and closes it again."""

    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self._opened: list[tuple[Path, int]] = []  # directories, each with the group's id

    def grant(self, group: str | None) -> None:
        """To this group alone, or to none. Raises CrawldError."""
        self.close_directories()
        try:
            with suppress(OSError):  # it has no list
                os.removexattr(self._socket, _ATTRIBUTE)
            self._socket.chmod(0o600)
            if group is not None:
                gid = grp.getgrnam(group).gr_gid
                self._open_way(group, gid)
                self._open_socket(gid)
        except KeyError:
            raise CrawldError(f"[control] group: there is no group {group!r}") from None
        except OSError as error:
            cause = error.strerror
            if error.errno == errno.EOPNOTSUPP:
                cause = "its file system has no access control lists; use chgrp and chmod g+x"
            raise CrawldError(
                f"[control] group: cannot open {error.filename} to {group}: {cause}"
            ) from None

    def close_directories(self) -> None:
        while self._opened:
            directory, gid = self._opened.pop()
            with suppress(OSError):  # it may have been deleted
                _set_entry(directory, gid, None)

    def _open_socket(self, gid: int) -> None:
        try:
            os.chown(self._socket, -1, gid)
        except PermissionError:  # the daemon is no member, or its systemd unit forbids chown
            _set_entry(self._socket, gid, _READ_WRITE)
        else:
            self._socket.chmod(0o660)

    def _open_way(self, group: str, gid: int) -> None:
        state = self._socket.parent.resolve()
        for directory in (state, *state.parents):
            acl = _read(directory)
            entry = acl.get((_GROUP, gid))
            is_left_over = directory == state and entry == _PASS  # by a daemon that was killed
            if not is_left_over and _lets_pass(acl, gid, directory.stat().st_gid):
                continue
            if directory != state and not _is_only_a_way(directory):
                log.warning(
                    "the group %s may not be able to reach the control socket, since %s is closed "
                    "to it; move state_dir, or allow it with `setfacl -m g:%s:x %s`",
                    *(group, directory) * 2,
                )
                continue
            # It may be this directory alone that kept the daemon's own group from the cookies.
            shut = stat.S_IRWXO | (0 if acl[_OWNING_GROUP, _NO_ID] & _PASS else stat.S_IRWXG)
            (jobs := state / "jobs").mkdir(exist_ok=True)
            jobs.chmod(jobs.stat().st_mode & ~shut)
            _set_entry(directory, gid, (entry or 0) | _PASS)
            if entry is None or is_left_over:
                self._opened.append((directory, gid))


def _is_only_a_way(directory: Path) -> bool:
    """One that holds other things too, such as a home directory, is not the daemon's to open."""
    with suppress(OSError):
        return directory.stat().st_uid == os.geteuid() and len(list(directory.iterdir())) == 1
    return False


def _lets_pass(acl: Acl, gid: int, owning_gid: int) -> bool:
    keys = [(_GROUP, gid), *([(_OWNING_GROUP, _NO_ID)] if gid == owning_gid else [])]
    if own := [acl[key] for key in keys if key in acl]:
        return any(rights & acl.get((_MASK, _NO_ID), _PASS) & _PASS for rights in own)
    return bool(acl[_OTHERS, _NO_ID] & _PASS)


def _read(path: Path) -> Acl:
    """A file that has no list has the three entries of its mode."""
    try:
        entries = _ENTRY.iter_unpack(os.getxattr(path, _ATTRIBUTE)[len(_VERSION) :])
    except OSError:
        mode, tags = path.stat().st_mode, (_OTHERS, _OWNING_GROUP, _OWNER)
        return {(tag, _NO_ID): mode >> 3 * place & 0o7 for place, tag in enumerate(tags)}
    return {(tag, number): rights for tag, rights, number in entries}


def _set_entry(path: Path, gid: int, rights: int | None) -> None:
    """Sets or removes a group's entry, and leaves everyone else the rights that they had."""
    acl = _read(path)
    mask = acl.pop((_MASK, _NO_ID), 0o7)
    acl.pop((_GROUP, gid), None)
    # The mask limits every entry but these two, so widening it would widen them all.
    masked = [key for key in acl if key[0] not in (_OWNER, _OTHERS)]
    acl |= {key: acl[key] & mask for key in masked}
    if rights is not None:
        acl[_GROUP, gid] = rights
    if any(number != _NO_ID for _, number in acl):
        acl[_MASK, _NO_ID] = rights or 0
        for key in masked:
            acl[_MASK, _NO_ID] |= acl[key]
    entries = (_ENTRY.pack(tag, acl[tag, number], number) for tag, number in sorted(acl))
    os.setxattr(path, _ATTRIBUTE, _VERSION + b"".join(entries))
