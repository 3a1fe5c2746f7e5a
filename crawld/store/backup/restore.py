"""Unpacks a backup into an empty state directory, all of it or nothing."""

import fcntl
import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson

from crawld.exceptions import ConfigError, StoreError
from crawld.store import layout
from crawld.store.backup.create import DAEMON_FILES, JOBS, MANIFEST, VERSION
from crawld.store.layout import close_job_directory
from crawld.store.sqlite.schema import connect, explained

# Files wait here until the whole backup has been read. A restore that was killed leaves it behind.
_STAGING = ".restoring"
_PIECE_BYTES = 2**20


def restore(path: Path, state_dir: Path) -> list[str]:
    """Returns the names of the jobs. After an exception, nothing of the backup is left."""
    try:
        with _empty_directory(state_dir):
            staging = state_dir / _STAGING
            try:
                staging.mkdir(0o700)
                _unpack(path, staging)
                jobs = sorted(staging.glob(f"{JOBS}/*"))
                for directory in jobs:
                    _complete(directory, path)
                os.sync()  # far quicker than one fsync for each of a million downloaded files
                for entry in sorted(staging.iterdir(), key=lambda entry: entry.name != JOBS):
                    entry.rename(state_dir / entry.name)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
            layout.sync_directory(state_dir)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise StoreError(f"nothing was restored: {where}{error.strerror}") from None
    for directory in jobs:
        close_job_directory(state_dir / JOBS / directory.name)
    return [directory.name for directory in jobs]


@contextmanager
def _empty_directory(directory: Path) -> Iterator[None]:
    """Holds the lock that a daemon would take. If it made the directory, a failure removes it."""
    made = [one for one in (directory, *directory.parents) if not one.exists()]
    layout.make_directory(directory)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(
                f"{directory} is in use by a daemon or another restore; stop that, and restore "
                "into an empty directory"
            ) from None
        if names := sorted({one.name for one in directory.iterdir()} - {_STAGING, "lost+found"}):
            raise StoreError(
                f"{directory} is not empty (it has {names[0]}), so nothing was restored. Move it "
                "away, or name another with --state"
            )
        if os.geteuid() == 0 and (owner := os.fstat(descriptor).st_uid):
            raise StoreError(
                f"{directory} belongs to user {owner}, who could not write the files that root "
                f"would leave there: run this with `sudo -u '#{owner}'`"
            )
        shutil.rmtree(directory / _STAGING, ignore_errors=True)
        yield
    except BaseException:
        with suppress(OSError):
            for one in made:
                one.rmdir()
        raise
    finally:
        os.close(descriptor)


def _unpack(path: Path, staging: Path) -> None:
    is_backup = False
    try:
        with gzip.open(path) as packed, tarfile.open(fileobj=packed, mode="r|") as archive:
            _check_manifest(archive, path)
            is_backup = True
            while member := archive.next():
                _extract(archive, member, staging, path)
                archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
            # gzip compares its checksum only at the very end.
            while rest := packed.read(_PIECE_BYTES):
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("it goes on after its last file")
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, ValueError) as error:
        if not is_backup:
            raise ConfigError(f"{path} is damaged, or is not a backup of crawld's") from None
        cause = "it is cut short" if isinstance(error, EOFError) else error
        raise StoreError(f"{path} is damaged ({cause}), so nothing was restored") from None


def _check_manifest(archive: tarfile.TarFile, path: Path) -> None:
    first = archive.next()
    if not (first and first.name == MANIFEST and first.isfile()):
        raise ValueError
    file = archive.extractfile(first)
    assert file is not None
    manifest = orjson.loads(file.read(_PIECE_BYTES))
    if not isinstance(manifest, dict) or type(version := manifest.get("version")) is not int:
        raise ValueError
    if version > VERSION:
        raise StoreError(
            f"{path} has format {version}, and this crawld reads up to {VERSION}: upgrade it"
        )


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, staging: Path, path: Path) -> None:
    """Only plain files are made, and no links, so no name can lead out of `staging`."""
    names = member.name.split("/")
    is_ours = member.name in DAEMON_FILES or (names[0] == JOBS and len(names) > 2)
    if not (is_ours and member.isfile()) or {"", ".", ".."} & set(names):
        raise StoreError(
            f"{path} is damaged: it holds {member.name!r}, which is no part of a state directory. "
            "Nothing was restored"
        )
    target, source = staging.joinpath(*names), archive.extractfile(member)
    assert source is not None
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as file:
        shutil.copyfileobj(source, file, _PIECE_BYTES)
    target.chmod(member.mode & 0o777 | 0o600)
    os.utime(target, (member.mtime, member.mtime))


def _complete(directory: Path, path: Path) -> None:
    """Checks that this release can open the job, and adds what a backup does not hold."""
    database = directory / layout.DATABASE
    try:
        with explained(database):
            if db := connect(database, write=False):
                db.close()
    except StoreError as error:
        cause = str(error).replace(str(database), f"the state of {directory.name}")
        raise StoreError(f"{path} was not restored: {cause}") from None
    if number := max(layout.run_numbers(directory), default=0):
        layout.open_run_directory(directory, number)
    for name in (layout.START_FILE_COPIES, layout.START_FROM_COPIES):
        with suppress(FileNotFoundError):
            (directory / name).chmod(0o700)  # its URLs may hold passwords
