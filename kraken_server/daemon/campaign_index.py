"""Keeps a copy of each campaign's summary in memory and in daemon.db.

Each campaign's own database is the original. The copies let the daemon list campaigns without
opening their folders.
"""

import asyncio
import json
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kraken_server.daemon.bug_index import index_bugs
from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.events import append_events
from kraken_server.daemon.scope import WHOLE, Scope
from kraken_server.errors import KrakenError, NotFoundError
from kraken_server.models import Bug, State, Summary, now
from kraken_server.settings import DEFAULT_PROJECT
from kraken_server.store.campaign_reader import DATABASE, CampaignReader
from kraken_server.store.changes import Changes, NewEvent
from kraken_server.store.recorder import Listener
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_LOGGED = {
    "campaign.state": ("state", "error"),
    "bug.found": ("id", "title"),
    "bug.fixed": ("id", "title"),
    "build.failed": ("revision",),
    "worker.restarted": ("cause",),
}


class Listing(NamedTuple):
    """A campaign's entry in the index."""

    number: int  # Campaigns are numbered in order of creation.
    summary: Summary
    copied: int  # the number of the last event that was copied from the campaign's outbox
    db_stamp: str | None = None  # the `_db_stamp` of its database when all of that was copied


class CampaignTable:
    """The tables in daemon.db for campaigns, idempotency keys and used uploads. Methods block."""

    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def load(self) -> dict[str, Listing]:
        """Returns every campaign's listing, keyed by its id."""
        query = "SELECT id, number, summary, copied, mark FROM campaigns ORDER BY number"
        return {
            campaign: Listing(number, Summary.model_validate_json(body), copied, db_stamp)
            for campaign, number, body, copied, db_stamp in self._database.query(query)
        }

    def record(self, summary: Summary, outbox: dict[int, NewEvent], bugs: Iterable[Bug]) -> Listing:
        """Stores a campaign's summary, changed bugs and new events in one transaction.

        It also adds a `stats` event, which replaces the campaign's last one.
        """
        stats = NewEvent(now(), "stats", summary.model_dump(mode="json"))
        project = summary.project or DEFAULT_PROJECT
        with self._database.transaction() as db:
            db.execute(
                "INSERT INTO campaigns (id, summary, copied, project) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET summary = excluded.summary, mark = NULL, "
                "copied = max(copied, excluded.copied), project = excluded.project",
                (summary.id, summary.model_dump_json(), max(outbox, default=0), project),
            )
            ((number, copied),) = db.execute(
                "SELECT number, copied FROM campaigns WHERE id = ?", (summary.id,)
            ).fetchall()
            index_bugs(db, bugs)
            append_events(db, summary.id, [*outbox.values(), stats])
        return Listing(number, summary, copied)

    def set_db_stamp(self, campaign: str, db_stamp: str | None) -> None:
        """Stores the stamp that a campaign's database had when it was fully copied."""
        self._database.query("UPDATE campaigns SET mark = ? WHERE id = ?", db_stamp, campaign)

    def remove(self, campaign: str) -> None:
        """Deletes a campaign's rows, and adds a `campaign.deleted` event."""
        with self._database.transaction() as db:
            for table in ("bugs", "requests", "upload_uses"):
                db.execute(f"DELETE FROM {table} WHERE campaign = ?", (campaign,))
            if db.execute("SELECT 1 FROM campaigns WHERE id = ?", (campaign,)).fetchone():
                append_events(db, campaign, [NewEvent(now(), "campaign.deleted", {})])
                db.execute("DELETE FROM campaigns WHERE id = ?", (campaign,))

    def request(self, key: str) -> tuple[str, str] | None:
        """Returns the digest and the campaign of the request that had this idempotency key."""
        rows = self._database.query("SELECT digest, campaign FROM requests WHERE key = ?", key)
        return rows[0] if rows else None

    def set_request(self, key: str, digest: str, campaign: str) -> None:
        """Stores an idempotency key, with its request's digest and the campaign that it made."""
        self._database.query("REPLACE INTO requests VALUES (?, ?, ?)", key, digest, campaign)

    def use_uploads(self, campaign: str, uploads: Iterable[str]) -> None:
        """Records that a campaign uses these uploads, which keeps them from being removed."""
        for upload in uploads:
            self._database.query("REPLACE INTO upload_uses VALUES (?, ?)", upload, campaign)

    def keep_uploads(self, campaign: str, uploads: set[str]) -> set[str]:
        """Records that a campaign uses only these uploads. Returns those that it has given up."""
        self.use_uploads(campaign, uploads)
        unused = "upload_uses WHERE campaign = ? AND upload NOT IN (SELECT value FROM json_each(?))"
        values = (campaign, json.dumps(list(uploads)))
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT upload FROM {unused}", values).fetchall()
            db.execute(f"DELETE FROM {unused}", values)
        return {upload for (upload,) in rows}

    def uploads_folder(self) -> str | None:
        """Returns where the uploads were when the campaigns' paths were stored."""
        return next((path for (path,) in self._database.query("SELECT uploads FROM home")), None)

    def set_uploads_folder(self, uploads: str) -> None:
        """Stores the uploads folder that the campaigns' paths now refer to."""
        self._database.query("REPLACE INTO home VALUES (1, ?)", uploads)

    def used_uploads(self) -> dict[str, str]:
        """Maps each upload that is in use to one campaign that uses it."""
        query = "SELECT upload, id FROM upload_uses JOIN campaigns ON id = campaign"
        return dict(self._database.query(query))


class CampaignIndex:
    """The summaries of all campaigns, in memory. `index[id]` raises if there is no such one."""

    def __init__(self, table: CampaignTable, on_events: Callable[[], None]) -> None:
        self.table = table
        self._on_events = on_events
        self._listings = table.load()
        self.behind: set[str] = set()  # campaigns whose last commit has not been copied
        self.deleted: set[str] = set()  # campaigns whose rows or files are yet to be removed
        self.on_bugs: Callable[[Iterable[Bug]], None] = lambda bugs: None

    def __contains__(self, campaign: str) -> bool:
        return campaign in self._listings

    def __getitem__(self, campaign: str) -> Summary:
        if listing := self._listings.get(campaign):
            return listing.summary
        raise NotFoundError(f"campaign {campaign}")

    def listings(self, scope: Scope = WHOLE) -> list[Listing]:
        """Returns the listings of the campaigns in a scope, oldest first."""
        found = [each for each in list(self._listings.values()) if each.summary.project in scope]
        return sorted(found, key=lambda listing: listing.number)

    def in_project(self, project: str) -> list[Summary]:
        """Returns a project's campaigns, oldest first, or raises NotFoundError if it has none."""
        if found := [each.summary for each in self.listings() if each.summary.project == project]:
            return found
        raise NotFoundError(f"project {project}")

    def named(self, project: str, name: str) -> Summary | None:
        """Returns the project's campaign of that name, if there is one."""
        summaries = (listing.summary for listing in list(self._listings.values()))
        return next((s for s in summaries if (s.project, s.name) == (project, name)), None)

    def listener(self, store: CampaignReader) -> Listener:
        """Returns a callback that copies each commit of a campaign to the index, in its thread."""
        loop = asyncio.get_running_loop()

        def on_commit(summary: Summary, changes: Changes) -> None:
            bugs = store.bugs() if summary.id in self.behind else list(changes.bugs.values())
            self._copy(store, summary, bugs)
            loop.call_soon_threadsafe(self.on_bugs, bugs)
            loop.call_soon_threadsafe(self._on_events)

        return on_commit

    def override(self, campaign: str, **fields: object) -> None:
        """Changes an idle campaign's summary in memory only, for when it cannot be stored."""
        if listing := self._listings.get(campaign):
            summary = listing.summary.model_copy(update=fields | {"degree": 0, "execs_per_s": 0})
            self._listings[campaign] = listing._replace(summary=summary)

    async def fail(self, campaign: str, error: str) -> None:
        """Lists a campaign as failed, when its own folder cannot record that."""
        if known := self._listings.get(campaign):
            if (known.summary.state, known.summary.error) == (State.FAILED, error):
                return
            self.override(campaign, state=State.FAILED, error=error, warnings=[])
            summary = self[campaign]
        else:
            summary = Summary(
                id=campaign, name=campaign, created_at=now(), state=State.FAILED, error=error
            )
        self.behind.discard(campaign)
        # This event does not come from the campaign's outbox, so it has no number there.
        events = {0: NewEvent(now(), "campaign.state", {"state": State.FAILED, "error": error})}
        with suppress(KrakenError):
            self._listings[campaign] = await in_thread(self.table.record, summary, events, [])
        self._on_events()

    async def catch_up(self, store: CampaignReader) -> None:
        """Copies to the index what a campaign committed while the daemon was not listening."""
        if summary := await in_thread(store.summary):
            bugs = await in_thread(store.bugs)
            await in_thread(self._copy, store, summary, bugs)
            self.on_bugs(bugs)
            self._on_events()

    def is_current(self, campaign: str, folder: Path) -> bool:
        """Returns whether a campaign's database is unchanged since it was copied. It blocks."""
        listing = self._listings.get(campaign)
        return bool(listing and listing.db_stamp and listing.db_stamp == _db_stamp(folder))

    def set_current(self, campaign: str, folder: Path) -> None:
        """Notes that a campaign that was just closed is fully copied, if it is. It blocks."""
        if campaign in self._listings and campaign not in self.behind:
            db_stamp = _db_stamp(folder)
            self._listings[campaign] = self._listings[campaign]._replace(db_stamp=db_stamp)
            with suppress(KrakenError):
                self.table.set_db_stamp(campaign, db_stamp)

    def hide(self, campaign: str) -> None:
        """Takes a campaign out of every response at once. This needs no room on the disk."""
        self._listings.pop(campaign, None)
        self.behind.discard(campaign)
        self.deleted.add(campaign)

    async def remove(self, campaign: str) -> None:
        """Deletes the rows of a hidden campaign from daemon.db."""
        await in_thread(self.table.remove, campaign)
        self._on_events()

    def _copy(self, store: CampaignReader, summary: Summary, bugs: Iterable[Bug]) -> None:
        known = self._listings.get(summary.id)
        outbox = store.outbox(after=known.copied if known else 0)
        try:
            self._listings[summary.id] = self.table.record(summary, outbox, bugs)
        except KrakenError:
            if not known:
                raise
            # The campaign's own database has the change, so it stands, and is copied later.
            self._listings[summary.id] = known._replace(summary=summary, db_stamp=None)
            self.behind.add(summary.id)
            return
        self.behind.discard(summary.id)
        for event in outbox.values():
            _log_event(summary.id, event)


def _log_event(campaign: str, event: NewEvent) -> None:
    if fields := _LOGGED.get(event.type):
        log.info(event.type, extra={"campaign": campaign} | {f: event.data[f] for f in fields})


def _db_stamp(folder: Path) -> str | None:
    """Returns a text that changes whenever the campaign's database does, or None if unsure."""
    with suppress(OSError):
        status = os.stat(folder / DATABASE)
        with suppress(FileNotFoundError):
            if os.path.getsize(folder / f"{DATABASE}-wal"):
                return None
        return f"{status.st_size}:{status.st_mtime_ns}"
    return None
