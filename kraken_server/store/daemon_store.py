"""daemon.db: tokens, the campaigns' summaries, and the one sequence of events."""

import json
import os
import threading
from pathlib import Path
from typing import Any

from kraken_server.errors import KrakenError
from kraken_server.models import Event, Summary, now
from kraken_server.store.changes import NewEvent
from kraken_server.store.database import lock_folder, open_for_writing

_MIGRATIONS = [
    """
    CREATE TABLE tokens (digest TEXT PRIMARY KEY, name TEXT NOT NULL, created_at TEXT NOT NULL);
    CREATE TABLE campaigns (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        summary TEXT NOT NULL,
        copied INTEGER NOT NULL  -- how far its outbox has been copied
    );
    CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        time TEXT NOT NULL, campaign TEXT NOT NULL, type TEXT NOT NULL, data TEXT NOT NULL
    );
    CREATE INDEX events_by_campaign ON events (campaign, number);
    CREATE INDEX stats_events ON events (campaign) WHERE type = 'stats'
    """
]


class DaemonStore:
    """Any thread may call it."""

    def __init__(self, folder: Path) -> None:
        self._lock = lock_folder(folder)
        try:
            self._db = open_for_writing(folder / "daemon.db", _MIGRATIONS)
        except KrakenError:
            os.close(self._lock)
            raise
        self._turn = threading.Lock()

    def close(self) -> None:
        with self._turn:
            self._db.close()
        os.close(self._lock)

    def token_digests(self) -> list[str]:
        return [digest for (digest,) in self._query("SELECT digest FROM tokens")]

    def add_token(self, digest: str, name: str) -> None:
        self._query("INSERT INTO tokens VALUES (?, ?, ?)", digest, name, now().isoformat())

    def summary(self, campaign: str) -> Summary | None:
        rows = self._query("SELECT summary FROM campaigns WHERE id = ?", campaign)
        return Summary.model_validate_json(rows[0][0]) if rows else None

    def summaries(self, after: int = 0, limit: int = -1) -> dict[int, Summary]:
        """In order of creation, by their numbers."""
        query = "SELECT number, summary FROM campaigns WHERE number > ? ORDER BY number LIMIT ?"
        rows = self._query(query, after, limit)
        return {number: Summary.model_validate_json(body) for number, body in rows}

    def copied(self, campaign: str) -> int:
        rows = self._query("SELECT copied FROM campaigns WHERE id = ?", campaign)
        return int(rows[0][0]) if rows else 0

    def record(self, summary: Summary, outbox: dict[int, NewEvent]) -> None:
        """Adds the events, and a `stats` event that replaces the campaign's last one."""
        events = [*outbox.values(), NewEvent(now(), "stats", summary.model_dump(mode="json"))]
        with self._turn, self._db:
            self._db.execute(
                "INSERT INTO campaigns (id, summary, copied) VALUES (?, ?, ?) ON CONFLICT (id) "
                "DO UPDATE SET summary = excluded.summary, copied = max(copied, excluded.copied)",
                (summary.id, summary.model_dump_json(), max(outbox, default=0)),
            )
            self._db.execute(
                "DELETE FROM events INDEXED BY stats_events WHERE campaign = ? AND type = 'stats'",
                (summary.id,),
            )
            self._db.executemany(
                "INSERT INTO events (time, campaign, type, data) VALUES (?, ?, ?, ?)",
                [(t.isoformat(), summary.id, kind, json.dumps(data)) for t, kind, data in events],
            )

    def last_event(self) -> int:
        return int(self._query("SELECT coalesce(max(number), 0) FROM events")[0][0])

    def events(self, after: int, campaign: str | None, limit: int) -> list[Event]:
        condition, values = ("AND campaign = ?", [campaign]) if campaign else ("", [])
        query = f"SELECT * FROM events WHERE number > ? {condition} ORDER BY number LIMIT ?"
        return [
            Event(cursor=str(number), time=time, campaign=owner, type=kind, data=json.loads(data))
            for number, time, owner, kind, data in self._query(query, after, *values, limit)
        ]

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._turn, self._db:
            return self._db.execute(statement, values).fetchall()
