"""Copies of what the campaigns' own folders hold, so that none need be opened to list them."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from kraken_server.models import Bug, Summary, now
from kraken_server.store.changes import NewEvent
from kraken_server.store.daemon.bugs import index_bugs
from kraken_server.store.daemon.database import DaemonDatabase
from kraken_server.store.daemon.events import append_events


class Listing(NamedTuple):
    number: int  # in order of creation
    summary: Summary
    copied: int  # how far its outbox has been
    mark: str | None = None


class CampaignTable:
    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def load(self) -> dict[str, Listing]:
        query = "SELECT id, number, summary, copied, mark FROM campaigns ORDER BY number"
        return {
            campaign: Listing(number, Summary.model_validate_json(body), copied, mark)
            for campaign, number, body, copied, mark in self._database.query(query)
        }

    def record(self, summary: Summary, outbox: dict[int, NewEvent], bugs: Iterable[Bug]) -> Listing:
        """Adds the events, and a `stats` event that replaces the campaign's last one."""
        stats = NewEvent(now(), "stats", summary.model_dump(mode="json"))
        with self._database.transaction() as db:
            db.execute(
                "INSERT INTO campaigns (id, summary, copied) VALUES (?, ?, ?) ON CONFLICT (id) DO "
                "UPDATE SET summary = excluded.summary, copied = max(copied, excluded.copied), "
                "mark = NULL",
                (summary.id, summary.model_dump_json(), max(outbox, default=0)),
            )
            ((number, copied),) = db.execute(
                "SELECT number, copied FROM campaigns WHERE id = ?", (summary.id,)
            ).fetchall()
            index_bugs(db, bugs)
            append_events(db, summary.id, [*outbox.values(), stats])
        return Listing(number, summary, copied)

    def announce(self, summary: Summary, kind: str, data: dict[str, Any]) -> Listing:
        """Records the summary with an event that is in no outbox."""
        return self.record(summary, {0: NewEvent(now(), kind, data)}, [])

    def set_mark(self, campaign: str, mark: str | None) -> None:
        self._database.query("UPDATE campaigns SET mark = ? WHERE id = ?", mark, campaign)

    def remove(self, campaign: str) -> None:
        with self._database.transaction() as db:
            for table in ("bugs", "requests", "upload_uses"):
                db.execute(f"DELETE FROM {table} WHERE campaign = ?", (campaign,))
            if db.execute("DELETE FROM campaigns WHERE id = ?", (campaign,)).rowcount:
                append_events(db, campaign, [NewEvent(now(), "campaign.deleted", {})])

    def request(self, key: str) -> tuple[str, str] | None:
        """The digest of the request that had this idempotency key, and its campaign."""
        rows = self._database.query("SELECT digest, campaign FROM requests WHERE key = ?", key)
        return rows[0] if rows else None

    def set_request(self, key: str, digest: str, campaign: str) -> None:
        self._database.query("REPLACE INTO requests VALUES (?, ?, ?)", key, digest, campaign)

    def use_uploads(self, campaign: str, uploads: Iterable[str]) -> None:
        for upload in uploads:
            self._database.query("REPLACE INTO upload_uses VALUES (?, ?)", upload, campaign)

    def keep_uploads(self, campaign: str, uploads: set[str]) -> set[str]:
        """It uses these and no others. Returns those that it has given up."""
        self.use_uploads(campaign, uploads)
        unused = "upload_uses WHERE campaign = ? AND upload NOT IN (SELECT value FROM json_each(?))"
        values = (campaign, json.dumps(list(uploads)))
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT upload FROM {unused}", values).fetchall()
            db.execute(f"DELETE FROM {unused}", values)
        return {upload for (upload,) in rows}

    def home(self) -> str | None:
        return next((home for (home,) in self._database.query("SELECT uploads FROM home")), None)

    def set_home(self, uploads: str) -> None:
        self._database.query("REPLACE INTO home VALUES (1, ?)", uploads)

    def used_uploads(self) -> dict[str, str]:
        """Each with a campaign that uses it."""
        query = "SELECT upload, id FROM upload_uses JOIN campaigns ON id = campaign"
        return dict(self._database.query(query))
