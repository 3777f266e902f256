"""Safe writing: atomic files, scratch folders, and clear errors for a full disk.

A process holds a lock on its temporary file or folder. One that is unlocked was left by a process
that was killed, and can be removed.
"""

import errno
import fcntl
import glob
import os
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from kraken_server.errors import DiskFullError, KrakenError

# Campaigns pause with this much left, or a fiftieth of a small disk, so that they can say so.
_RESERVE_BYTES = 32 << 20


class CorruptDatabaseError(KrakenError):
    """Raised when SQLite finds that a database's file is damaged."""

    def __init__(self, place: Path, error: sqlite3.Error) -> None:
        super().__init__(f"The database at {place} is damaged: {error}.", "Restore a backup.")
        self.reason = str(error)


def _is_corrupt(error: OSError | sqlite3.Error) -> bool:
    """Says whether an error means that a database's file is damaged."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # A damaged row can pass SQLite's checks, and fail only when a query reads the JSON in it.
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error) == "malformed JSON"


def has_room(folder: Path, size: int = 0) -> bool:
    """Says whether `size` bytes fit on a folder's disk, with a reserve left over."""
    with suppress(OSError):
        total, _, free = shutil.disk_usage(folder)
        return not total or free - size > min(_RESERVE_BYTES, total // 50)
    return True


def is_full(folder: Path, error: OSError | sqlite3.Error) -> bool:
    """Says whether an error in writing to a folder means that its disk or quota is full."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    is_vague = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    return code == sqlite3.SQLITE_FULL or (is_vague and not has_room(folder))


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turns a failed write into a KrakenError, naming a full disk or damaged database as such."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if is_full(folder, error):
            raise DiskFullError(folder) from None
        if isinstance(error, sqlite3.Error) and _is_corrupt(error):
            raise CorruptDatabaseError(folder, error) from None
        raise KrakenError(f"Cannot write to {folder}: {error}.", "Check the folder.") from None


@contextmanager
def explain_os_errors(remedy: str, failure: str | None = None) -> Iterator[None]:
    """Turns an OSError into a KrakenError. By default, `failure` is that a file cannot be read."""
    try:
        yield
    except OSError as error:
        failure = failure or f"Cannot read {error.filename}"
        raise KrakenError(f"{failure}: {error.strerror}.", remedy) from None


def error_in_opening(path: Path, error: sqlite3.Error) -> KrakenError:
    """Returns the error for a database that cannot be opened, naming a full disk or damage."""
    if is_full(path.parent, error):
        return DiskFullError(path.parent)
    if _is_corrupt(error):
        return CorruptDatabaseError(path, error)
    return KrakenError(f"Cannot open {path}: {error}.", "Check its permissions, or restore it.")


def write_whole(temporary: str, path: Path | str, data: bytes, durable: bool) -> None:
    """Writes a file atomically, by renaming `temporary`. A durable one survives a power cut."""
    with open(temporary, "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(temporary, path)


def replace_text(path: Path, text: str) -> None:
    """Writes a user's file so that a kill or a full disk leaves either the old text or the new."""
    path = path.resolve()
    with PendingFile(path) as pending:
        pending.file.write(text.encode())
        pending.path.chmod(path.stat().st_mode if path.exists() else 0o644)
        pending.keep(path)


class PendingFile(AbstractContextManager["PendingFile"]):
    """A private file that gets its name only when it is kept, so a kill leaves no part of it."""

    def __init__(self, destination: Path) -> None:
        folder, prefix = destination.parent, f".{destination.name[:50]}"
        _remove_abandoned(folder.glob(f"{glob.escape(prefix)}.*partial"))
        self._hidden = folder / f"{prefix}.{secrets.token_hex(4)}.partial"
        try:
            descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
            self.path = Path(f"/proc/self/fd/{descriptor}")
        except OSError:  # Some file systems, such as NFS, have no files without names.
            descriptor = os.open(self._hidden, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
            self.path = self._hidden
        self.file = os.fdopen(descriptor, "wb")
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        self._hidden.unlink(missing_ok=True)
        with suppress(OSError):  # Whatever is still unwritten belongs to a file that was not kept.
            self.file.close()

    def keep(self, destination: Path) -> None:
        """Gives the file a name in its folder, in place of any file that has that name."""
        self.file.flush()
        os.fsync(self.file.fileno())
        if self.path != self._hidden:
            # Python follows the link in /proc only if it is given a descriptor, which is not used.
            os.link(self.path, self._hidden, src_dir_fd=self.file.fileno())
        self._hidden.replace(destination)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Makes a private folder in `parent`, and removes it afterwards."""
    parent.mkdir(0o700, exist_ok=True)
    clear_scratch_folders(parent)
    with _locked(parent):  # Nobody may clear the new folder before it is locked.
        folder = Path(tempfile.mkdtemp(dir=parent))
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def clear_scratch_folders(parent: Path) -> None:
    """Removes the scratch folders that killed processes have left in `parent`."""
    with suppress(FileNotFoundError), _locked(parent):
        _remove_abandoned(parent.glob("tmp*"))


def _remove_abandoned(paths: Iterable[Path]) -> None:
    for path in list(paths):
        with suppress(OSError), _locked(path, fcntl.LOCK_NB):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    # NFS locks a file only if it is open for writing.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
