"""Who changed what.

An entry is stored before its request is carried out, so that no kill can leave a change without
one. Until the request ends, the entry has a negative number, which keeps it out of the list.
"""

import sqlite3

from kraken_server.resources import AuditEntry
from kraken_server.store.daemon.database import DaemonDatabase

_KEPT_ENTRIES = 100_000


class AuditTable:
    """The audit trail, in daemon.db."""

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
        """Replaces what `begin` stored with the entry, or with nothing if it was refused."""
        with self._database.transaction() as db:
            db.execute("DELETE FROM audit WHERE number = ?", (number,))
            if entry:
                _append(db, entry.model_dump_json())

    def recover(self) -> None:
        """Lists the entries of requests that were under way when the daemon last ended."""
        with self._database.transaction() as db:
            rows = db.execute("SELECT * FROM audit WHERE number < 0 ORDER BY number DESC")
            for number, body in rows.fetchall():
                db.execute("DELETE FROM audit WHERE number = ?", (number,))
                _append(db, body)

    def select(self, after: int, limit: int) -> dict[int, AuditEntry]:
        query = "SELECT * FROM audit WHERE number > ? ORDER BY number LIMIT ?"
        rows = self._database.query(query, after, limit)
        return {number: AuditEntry.model_validate_json(body) for number, body in rows}


def _append(db: sqlite3.Connection, body: str) -> None:
    row = db.execute("INSERT INTO audit VALUES (NULL, ?)", (body,))
    db.execute("DELETE FROM audit WHERE number BETWEEN 0 AND ? - ?", (row.lastrowid, _KEPT_ENTRIES))
