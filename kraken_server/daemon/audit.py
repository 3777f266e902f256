"""The audit trail, which records each request that changes something, even on a full disk."""

import logging
import sqlite3
from collections import deque

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.scope import Scope
from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.resources import AuditEntry
from kraken_server.util.threads import in_thread

_KEPT_ENTRIES = 100_000

log = logging.getLogger(__name__)

# These go ahead on a full disk, since they are how an operator makes room or limits harm.
_URGENT = {"delete_campaign", "delete_upload", "stop_campaign", "pause_campaign"}


class AuditTable:
    """The audit trail's table in daemon.db. Its methods block.

    An entry is stored before its request is carried out, so that no kill can leave a change without
    one. Until the request ends, the entry has a negative number, which keeps it out of the list.
    """

    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def begin(self, entry: AuditEntry) -> int:
        """Stores the entry of a request that is about to be carried out. Returns its number."""
        body = entry.model_copy(update={"confirmed": False}).model_dump_json()
        with self._database.transaction() as db:
            (lowest,) = db.execute("SELECT coalesce(min(number), 0) FROM audit").fetchone()
            number: int = min(lowest, 0) - 1
            db.execute("INSERT INTO audit VALUES (?, ?)", (number, body))
        return number

    def end(self, number: int | None, entry: AuditEntry | None) -> None:
        """Replaces what `begin` stored with the entry, or removes it if the request was refused."""
        with self._database.transaction() as db:
            db.execute("DELETE FROM audit WHERE number = ?", (number,))
            if entry:
                _append(db, entry.model_dump_json())

    def recover(self) -> None:
        """Adds to the list the requests that were in progress when the daemon last ended."""
        with self._database.transaction() as db:
            rows = db.execute("SELECT * FROM audit WHERE number < 0 ORDER BY number DESC")
            for number, body in rows.fetchall():
                db.execute("DELETE FROM audit WHERE number = ?", (number,))
                _append(db, body)

    def select(self, after: int, limit: int, scope: Scope, latest: bool) -> dict[int, AuditEntry]:
        """Returns the first or the `latest` entries that are numbered above `after`, by number."""
        in_scope = "json_extract(body, '$.project') IN (SELECT value FROM json_each(?2))"
        query = (
            f"SELECT * FROM audit WHERE number > ?1 AND (?2 IS NULL OR {in_scope}) "
            f"ORDER BY number {'DESC' if latest else 'ASC'} LIMIT ?3"
        )
        rows = sorted(self._database.query(query, after, scope.key, limit))
        return {number: AuditEntry.model_validate_json(body) for number, body in rows}


def _append(db: sqlite3.Connection, body: str) -> None:
    row = db.execute("INSERT INTO audit VALUES (NULL, ?)", (body,))
    db.execute("DELETE FROM audit WHERE number BETWEEN 0 AND ? - ?", (row.lastrowid, _KEPT_ENTRIES))


class AuditTrail:
    """Stores audit entries from the event loop. Those that do not fit on the disk wait for room."""

    def __init__(self, table: AuditTable) -> None:
        self.table = table
        self._unstored: deque[tuple[int | None, AuditEntry | None]] = deque()

    async def begin(self, entry: AuditEntry) -> int | None:
        """Records a request before it is carried out, and raises if it must be refused.

        On a full disk, an urgent request is only logged, and gets no number.
        """
        try:
            return await in_thread(self.table.begin, entry)
        except DiskFullError:
            if entry.action not in _URGENT:
                raise
            log.warning("audit.unstored", extra={"entry": entry.model_dump(mode="json")})
            return None

    async def end(self, number: int | None, entry: AuditEntry | None) -> None:
        """Records how a request ended. `number` is from `begin`; a refusal has no `entry`."""
        try:
            await in_thread(self.table.end, number, entry)
        except KrakenError:
            self._unstored.append((number, entry))

    async def store_waiting(self) -> None:
        """Stores the entries that could not be stored earlier."""
        while self._unstored:
            await in_thread(self.table.end, *self._unstored[0])
            self._unstored.popleft()
