"""SQLite files with versioned schemas, and the lock that gives each folder one writer."""

import fcntl
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.store.files import error_in_opening, has_room, is_full, writing_to

COPIES = "copies"  # This folder, beside a database, holds copies of it.


def lock_folder(folder: Path, mode: int = 0o777) -> int:
    """Locks a folder, and returns a descriptor that holds the lock until it is closed.

    The lock also ends if the process dies. A folder that does not exist is made with `mode`.
    """
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        if is_full(folder, error):
            raise DiskFullError(folder) from None
        cause = f"Cannot use {folder} as a folder: {error.strerror}."
        raise KrakenError(cause, "Name a folder that you can write to.") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        cause = f"Another Kraken is using {folder}."
        raise KrakenError(cause, "Stop that one, or name another folder.") from None
    return descriptor


def make_private(path: Path) -> None:
    """Lets only its owner read a database, since it holds variables' values or webhooks' secrets.

    SQLite gives the files that it makes beside a database the same mode.
    """
    with suppress(OSError):  # Opening the database will report the error.
        # Closing a descriptor would drop the locks of this process's other connections to it.
        os.mknod(path, 0o600)
    for name in (path, f"{path}-wal", f"{path}-shm"):
        with suppress(OSError):
            os.chmod(name, 0o600)


def open_for_writing(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """Opens or creates a database and upgrades its schema, after saving a copy of an older one.

    Migration i takes the schema from version i to i + 1. A released one is never edited.
    """
    make_private(path)
    try:
        connection = sqlite3.connect(path, check_same_thread=False)
        version = _read_version(connection, path, len(migrations))
        if 0 < version < len(migrations):
            with writing_to(path.parent):
                (path.parent / COPIES).mkdir(0o700, exist_ok=True)
            copy_database(connection, path.parent / COPIES / f"{path.stem}-format-{version}.db")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        for number, script in enumerate(migrations[version:], version + 1):
            connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
    except sqlite3.Error as error:
        raise error_in_opening(path, error) from None
    return connection


def copy_database(connection: sqlite3.Connection, path: Path) -> None:
    """Copies a database as it is at one moment, even while another process writes to it."""
    with closing(sqlite3.connect(path)) as copy:
        connection.backup(copy)


def open_for_reading(
    path: Path, migrations: Sequence[str], leave_no_trace: bool = False
) -> sqlite3.Connection:
    """Opens a database without changing it. One with an older schema is upgraded in memory.

    With `leave_no_trace`, it avoids making SQLite's working files beside the database.
    """
    # WAL mode needs files beside the database, even to read it.
    can_write = not leave_no_trace and os.access(path.parent, os.W_OK) and has_room(path.parent)
    is_immutable = not can_write and not Path(f"{path}-wal").exists()
    address = f"{path.absolute().as_uri()}?{'immutable=1' if is_immutable else 'mode=ro'}"
    try:
        connection = sqlite3.connect(address, uri=True)
        if _read_version(connection, path, len(migrations)) == len(migrations):
            return connection
        copy = sqlite3.connect(":memory:")  # A reader must not upgrade the file itself.
        connection.backup(copy)
        connection.close()
        for script in migrations[_read_version(copy, path, len(migrations)) :]:
            copy.executescript(script)
    except sqlite3.Error as error:
        raise error_in_opening(path, error) from None
    return copy


def _read_version(connection: sqlite3.Connection, path: Path, newest: int) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        connection.close()
        raise KrakenError(
            f"{path} is from a newer Kraken (format {version}; this one knows up to {newest}).",
            "Upgrade Kraken.",
        )
    return version
