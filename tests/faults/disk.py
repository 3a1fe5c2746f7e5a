"""Follows what a process does to a directory, and knows what a power cut could leave of it.

It needs shim.c preloaded. Only what was synced is safe: a file's bytes by a sync of the file,
its name by a sync of its directory. As on Linux, a failed sync forgets the bytes that it missed.
"""

# Paths are strings: this runs at every system call, and pathlib is slow.
# ruff: noqa: PTH102, PTH112, PTH115, PTH116, PTH119, PTH120, PTH123, PTH211

import ctypes
import os
import shutil
import stat
from contextlib import contextmanager
from typing import NamedTuple

SECTOR = 512
_Hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.c_long, ctypes.c_long)


class Entry(NamedTuple):
    """One of: a directory (no more than a kind), a link (its target), a file (its inode)."""

    kind: str
    value: str | int = 0


class Disk:
    def __init__(self, home):
        self.root = home / "root"
        # A second link to each file lets an image bring it back with the same inode.
        self._vault = home / "vault"
        self._vault.mkdir(parents=True)
        self._kept = set()
        self.restore({})

    def restore(self, image):
        """As the machine finds it when the power is back."""
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir()
        self._names, self._bytes, self._dirty = {}, {}, {}
        for path, (entry, content, modified) in image.items():
            self._names.setdefault(os.path.dirname(path), {})[path] = entry
            if entry.kind == "directory":
                os.mkdir(path)
            elif entry.kind == "link":
                os.symlink(entry.value, path)
            else:
                os.link(f"{self._vault}/{entry.value}", path)
                with open(path, "wb") as file:
                    file.write(content)
                os.utime(path, ns=(modified, modified))
                self._bytes[entry.value] = content

    def image(self, chance=None):
        """What a power cut leaves: only what is safe, or with `chance`, some of the rest too."""
        found = {}

        def visit(directory):
            names = dict(self._names.get(directory, {}))
            if chance and os.path.isdir(directory):
                present = self._list(directory)
                for path in sorted({*names, *present}):
                    if chance.random() < 0.5:
                        names[path] = present.get(path)
            for path, entry in sorted(names.items()):
                if entry and entry.kind == "file":
                    found[path] = (entry, *self._remains(entry.value, chance))
                elif entry:
                    found[path] = (entry, b"", 0)
                    if entry.kind == "directory":
                        visit(path)

        visit(str(self.root))
        return found

    @contextmanager
    def watched(self, decide):
        """`decide(call, file_name)` comes before each call, and gives an errno or 0."""
        errors = []

        def hook(call, descriptor, offset, size):
            try:
                return self._before(decide, call.decode(), descriptor, offset, size)
            except BaseException as error:  # ctypes would swallow it
                errors.append(error)
                return 0

        callback, set_hook = _Hook(hook), ctypes.CDLL(None).set_hook
        self.alive = True
        set_hook(callback)
        try:
            yield
        finally:
            set_hook(None)
        if errors:
            raise errors[0]

    def _before(self, decide, call, descriptor, offset, size):
        if descriptor < 0:
            return decide(call, "")
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        if not path.startswith(str(self.root)):
            return 0
        error = decide(call, os.path.basename(path))
        if not self.alive:
            return error
        status = os.fstat(descriptor)
        inode = status.st_ino
        if stat.S_ISDIR(status.st_mode):
            if not error:
                self._names[path] = self._list(path)
            return error
        self._keep(path, inode)
        if call == "write" and not error:
            self._dirty.setdefault(inode, []).append((offset, size))
        elif call == "sync":
            if not error:
                now = self._read(inode)
                safe = bytearray(self._bytes.get(inode, b"")[: len(now)].ljust(len(now), b"\0"))
                for start, length in self._dirty.get(inode, []):
                    safe[start : start + length] = now[start : start + length]
                self._bytes[inode] = bytes(safe)
            self._dirty[inode] = []
        return error

    def _list(self, directory):
        entries = {}
        for found in os.scandir(directory):
            if found.is_symlink():
                entries[found.path] = Entry("link", os.readlink(found.path))
            elif found.is_dir():
                entries[found.path] = Entry("directory")
            else:
                inode = found.stat().st_ino
                self._keep(found.path, inode)
                entries[found.path] = Entry("file", inode)
        return entries

    def _keep(self, path, inode):
        if inode not in self._kept:
            os.link(path, f"{self._vault}/{inode}")
            self._kept.add(inode)

    def _read(self, inode):
        with open(f"{self._vault}/{inode}", "rb") as file:
            return file.read()

    def _remains(self, inode, chance):
        safe = self._bytes.get(inode, b"")
        modified = os.stat(f"{self._vault}/{inode}").st_mtime_ns
        if not chance or (now := self._read(inode)) == safe:
            return safe, modified
        sizes = sorted([len(safe), len(now)])
        size = chance.choice([*sizes, len(now), chance.randint(*sizes)])
        content = bytearray(safe[:size].ljust(size, b"\0"))
        share = chance.choice([0, 0.5, 0.95, 1])
        for start in range(0, min(size, len(now)), SECTOR):
            if chance.random() < share:
                end = min(start + SECTOR, size, len(now))
                content[start:end] = now[start:end]
        return bytes(content), modified
