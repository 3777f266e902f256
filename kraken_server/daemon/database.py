"""The daemon's own SQLite database, daemon.db, and its schema."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kraken_server.errors import KrakenError
from kraken_server.store.database import lock_folder, open_for_writing
from kraken_server.store.files import CorruptDatabaseError, writing_to
from kraken_server.util.text import has_words

FILES = ["daemon.db", "daemon.db-wal", "daemon.db-shm"]

MIGRATIONS = [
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
    """,
    """
    ALTER TABLE tokens ADD role TEXT NOT NULL DEFAULT 'operator';
    ALTER TABLE campaigns ADD mark TEXT;  -- of its database, when all of that had been copied
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
    CREATE INDEX passing_events ON events (number)
        WHERE type IN ('parallelism.changed', 'worker.restarted');
    CREATE TABLE bugs (
        id TEXT NOT NULL, campaign TEXT NOT NULL, status TEXT NOT NULL,
        updated INTEGER NOT NULL,  -- by its campaign, in microseconds
        stamp INTEGER NOT NULL UNIQUE,  -- the same, but later than any before it
        body TEXT NOT NULL,
        PRIMARY KEY (id, campaign)
    );
    CREATE INDEX bugs_by_campaign ON bugs (campaign, stamp);
    CREATE TABLE requests (key TEXT PRIMARY KEY, digest TEXT NOT NULL, campaign TEXT NOT NULL);
    CREATE TABLE upload_uses (upload TEXT, campaign TEXT, PRIMARY KEY (upload, campaign));
    CREATE TABLE audit (number INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
    CREATE TABLE webhooks (
        id TEXT PRIMARY KEY, url TEXT NOT NULL, types TEXT NOT NULL, secret TEXT NOT NULL,
        enabled INTEGER NOT NULL, created_at TEXT NOT NULL
    );
    CREATE TABLE deliveries (
        webhook TEXT NOT NULL, event INTEGER NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL,
        state TEXT NOT NULL, attempts INTEGER NOT NULL, due REAL, outcome TEXT,
        PRIMARY KEY (webhook, event)
    );
    CREATE INDEX due_deliveries ON deliveries (webhook, due, event) WHERE due IS NOT NULL
    """,
    """
    CREATE INDEX bugs_by_fingerprint ON bugs (json_extract(body, '$.fingerprint'));
    -- Where the uploads were when the campaigns' paths were written.
    CREATE TABLE home (only INTEGER PRIMARY KEY, uploads TEXT NOT NULL)
    """,
    """
    -- Bugs are filtered and sorted by these, so that a list reads only the bodies that it shows.
    CREATE TABLE bug_facts (
        stamp INTEGER PRIMARY KEY,  -- of its row in `bugs`
        campaign TEXT NOT NULL, status TEXT NOT NULL, severity TEXT NOT NULL, kind TEXT NOT NULL,
        first_seen REAL NOT NULL,  -- as a Julian day
        duplicate_of TEXT, linked_to TEXT, words TEXT NOT NULL
    );
    INSERT INTO bug_facts SELECT stamp, campaign, status,
        coalesce(json_extract(body, '$.severity'), 'low'), json_extract(body, '$.kind'),
        julianday(json_extract(body, '$.first_seen_at')),
        json_extract(body, '$.duplicate_of'), json_extract(body, '$.linked_to'),
        (
            SELECT group_concat(atom, ' ') FROM json_tree(body) WHERE type = 'text'
            AND key IN ('id', 'kind', 'title', 'detail', 'function', 'file', 'note', 'external_ref')
        )
    FROM bugs;
    CREATE TRIGGER drop_bug_facts AFTER DELETE ON bugs BEGIN
        DELETE FROM bug_facts WHERE stamp = old.stamp;
    END
    """,
    """
    ALTER TABLE tokens ADD projects TEXT;  -- a JSON list, or null for all
    ALTER TABLE tokens ADD expires_at TEXT;
    ALTER TABLE webhooks ADD project TEXT;
    CREATE TABLE projects (name TEXT PRIMARY KEY, limits TEXT NOT NULL);
    -- An event keeps its project after its campaign is deleted.
    ALTER TABLE campaigns ADD project TEXT;
    UPDATE campaigns SET project = coalesce(json_extract(summary, '$.project'), 'default');
    CREATE INDEX campaigns_by_project ON campaigns (project, id);
    ALTER TABLE events ADD project TEXT;
    UPDATE events SET project = (SELECT project FROM campaigns WHERE id = campaign);
    CREATE INDEX events_by_project ON events (project, number)
    """,
]


class DaemonDatabase:
    """The connection to daemon.db, which any thread may use. Its methods block.

    While it is open, the folder is locked against other daemons.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._folder_lock = lock_folder(folder, 0o700)
        try:
            self._db = open_for_writing(folder / FILES[0], MIGRATIONS)
        except KrakenError:
            os.close(self._folder_lock)
            raise
        self.damage: str | None = None  # This is what SQLite has found wrong with the file.
        self._mutex = threading.Lock()
        self._db.create_function("has_words", 2, has_words, deterministic=True)

    def close(self) -> None:
        """Closes the database and unlocks its folder."""
        with self._mutex:
            self._db.close()
        os.close(self._folder_lock)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Yields the connection to one thread at a time. It commits unless the block raises."""
        try:
            with self._mutex, writing_to(self.folder), self._db:
                yield self._db
        except CorruptDatabaseError as error:
            self.damage = str(error)
            raise

    def query(self, statement: str, *values: object) -> list[Any]:
        """Runs one statement in a transaction of its own, and returns its rows."""
        with self.transaction() as db:
            return db.execute(statement, values).fetchall()
