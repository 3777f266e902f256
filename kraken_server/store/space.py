"""Tells a full disk, or a corrupt database, from other reasons that a write can fail."""

import errno
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kraken_server.errors import DiskFullError, KrakenError

# Campaigns pause with this much left, or a fiftieth of a small disk, so that they can say so.
_RESERVE_BYTES = 32 << 20


class CorruptDatabaseError(KrakenError):
    """SQLite has found that a database's file is not as it wrote it."""

    def __init__(self, place: Path, error: sqlite3.Error) -> None:
        super().__init__(f"The database at {place} is damaged: {error}.", "Restore a backup.")
        self.reason = str(error)


def is_corrupt(error: OSError | sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def has_room(folder: Path, size: int = 0) -> bool:
    with suppress(OSError):
        total, _, free = shutil.disk_usage(folder)
        return not total or free - size > min(_RESERVE_BYTES, total // 50)
    return True


def is_full(folder: Path, error: OSError | sqlite3.Error) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    vague = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    return code == sqlite3.SQLITE_FULL or (vague and not has_room(folder))


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if is_full(folder, error):
            raise DiskFullError(folder) from None
        if isinstance(error, sqlite3.Error) and is_corrupt(error):
            raise CorruptDatabaseError(folder, error) from None
        raise KrakenError(f"Cannot write to {folder}: {error}.", "Check the folder.") from None
