"""Who changed what."""

from kraken_server.resources import AuditEntry
from kraken_server.store.daemon.database import DaemonDatabase

_KEPT_ENTRIES = 100_000


class AuditTable:
    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def add(self, entry: AuditEntry) -> None:
        with self._database.transaction() as db:
            row = db.execute("INSERT INTO audit VALUES (NULL, ?)", (entry.model_dump_json(),))
            db.execute("DELETE FROM audit WHERE number <= ? - ?", (row.lastrowid, _KEPT_ENTRIES))

    def select(self, after: int, limit: int) -> dict[int, AuditEntry]:
        query = "SELECT * FROM audit WHERE number > ? ORDER BY number LIMIT ?"
        rows = self._database.query(query, after, limit)
        return {number: AuditEntry.model_validate_json(body) for number, body in rows}
