"""Lets clients follow the stored sequence of events, each at its own pace.

Those that keep up are served from memory, so the database is read once however many there are.
"""

import asyncio
import json
import sqlite3
import time
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.webhooks import queue_deliveries
from kraken_server.store.changes import NewEvent

KEPT_EVENTS = 1_000_000
KEPT_PASSING_EVENTS = 50_000
_PASSING = "type IN ('parallelism.changed', 'worker.restarted')"  # as in their index
_PRUNED_AT_ONCE = 2000
_EVENTS_SINCE_A_BACKUP = 10**12  # at most, if the clock cannot be trusted


_RECENT = 1000
PAGE = 200


class StoredEvent(NamedTuple):
    """The one sequence of events."""

    number: int
    campaign: str
    type: str
    json: str  # as it is sent


def append_events(db: sqlite3.Connection, campaign: str, events: Iterable[NewEvent]) -> None:
    db.execute(
        "DELETE FROM events INDEXED BY stats_events WHERE campaign = ? AND type = 'stats'",
        (campaign,),
    )
    for event in events:
        row = (event.time.isoformat(), campaign, event.type, json.dumps(event.data))
        cursor = db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", row)
        if event.type != "stats":
            queue_deliveries(db, cursor.lastrowid or 0, campaign, event)


class EventTable:
    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def last(self) -> int:
        rows = self._database.query("SELECT seq FROM sqlite_sequence WHERE name = 'events'")
        return int(rows[0][0]) if rows else 0

    def horizon(self) -> int:
        """The latest lasting event that has been dropped."""
        rows = self._database.query("SELECT value FROM counters WHERE name = 'horizon'")
        return int(rows[0][0]) if rows else 0

    def select(self, after: int, campaign: str | None, limit: int) -> list[StoredEvent]:
        condition, values = ("AND campaign = ?", [campaign]) if campaign else ("", [])
        query = f"SELECT * FROM events WHERE number > ? {condition} ORDER BY number LIMIT ?"
        return [_render(*row) for row in self._database.query(query, after, *values, limit)]

    def latest(self, after: int, campaign: str | None, count: int) -> list[StoredEvent]:
        """Returns the last so many, oldest first."""
        condition, values = ("AND campaign = ?", [campaign]) if campaign else ("", [])
        query = f"SELECT * FROM events WHERE number > ? {condition} ORDER BY number DESC LIMIT ?"
        return [_render(*row) for row in self._database.query(query, after, *values, count)][::-1]

    def degree_changes(self, count: int) -> list[tuple[str, str, int]]:
        """The latest, oldest first: each with its time and campaign."""
        query = (
            f"SELECT time, campaign, json_extract(data, '$.degree') AS degree FROM events "
            f"WHERE {_PASSING} AND degree IS NOT NULL ORDER BY number DESC LIMIT ?"
        )
        return self._database.query(query, count)[::-1]

    def renumber(self) -> None:
        """After a restore: to above any cursor that was ever given, so that all are refused."""
        horizon = max(time.time_ns() // 1000, self.last() + _EVENTS_SINCE_A_BACKUP)
        with self._database.transaction() as db:
            (first,) = db.execute("SELECT coalesce(min(number), 1) FROM events").fetchone()
            db.execute("UPDATE events SET number = number + ?", (horizon + 1 - first,))
            (last,) = db.execute(
                "SELECT coalesce(max(number), ?) FROM events", (horizon,)
            ).fetchone()
            db.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
            db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", (last,))
            db.execute("REPLACE INTO counters VALUES ('horizon', ?)", (horizon,))

    def prune(self, kept: int = KEPT_EVENTS, kept_passing: int = KEPT_PASSING_EVENTS) -> None:
        """A little at a time, so that others get their turn at the database."""
        for condition, most in ((_PASSING, kept_passing), ("true", kept)):
            ((count,),) = self._database.query(f"SELECT count(*) FROM events WHERE {condition}")
            for excess in range(count - most, 0, -_PRUNED_AT_ONCE):
                with self._database.transaction() as db:
                    dropped = db.execute(
                        f"SELECT number FROM events WHERE {condition} ORDER BY number LIMIT ?",
                        (min(excess, _PRUNED_AT_ONCE),),
                    ).fetchall()
                    db.executemany("DELETE FROM events WHERE number = ?", dropped)
                    if dropped and condition != _PASSING:
                        db.execute("REPLACE INTO counters VALUES ('horizon', ?)", max(dropped))


def _render(number: int, time: str, campaign: str, kind: str, data: str) -> StoredEvent:
    time = time.replace("+00:00", "Z")
    head = json.dumps({"cursor": str(number), "time": time, "campaign": campaign, "type": kind})
    return StoredEvent(number, campaign, kind, f'{head[:-1]}, "data": {data}}}')


class EventFeed:
    def __init__(self, table: EventTable) -> None:
        self.table = table
        self.last = self._floor = table.last()  # all after the floor are in `_recent`
        self._recent: list[StoredEvent] = []
        self._is_stale = asyncio.Event()
        self._news = asyncio.Event()

    def notify(self) -> None:
        self._is_stale.set()

    async def run(self) -> None:
        self._is_stale.set()  # this may be a restart
        while await self._is_stale.wait():
            self._is_stale.clear()
            events = await asyncio.to_thread(self.table.select, self.last, None, PAGE)
            if len(events) == PAGE:
                self._is_stale.set()
            # As in the table, any event of a campaign replaces its last `stats` event.
            active = {event.campaign for event in events}
            kept = (e for e in self._recent if e.type != "stats" or e.campaign not in active)
            self._recent = [*kept, *events]
            self.last = events[-1].number if events else self.last
            if len(self._recent) > 2 * _RECENT:
                self._floor = self._recent[-_RECENT - 1].number
                del self._recent[:-_RECENT]
            self._news.set()
            self._news = asyncio.Event()

    async def catch_up(self) -> int:
        """Returns the number of the last event that is stored, once that can be read."""
        last = await asyncio.to_thread(self.table.last)
        while self.last < last:
            self.notify()
            await self._news.wait()
        return last

    async def latest(
        self, after: int, campaign: str | None, count: int
    ) -> tuple[list[StoredEvent], int]:
        """Like `read`, but skips all but the last so many."""
        last = self.last
        events = await asyncio.to_thread(self.table.latest, after, campaign, count)
        return events, max(last, events[-1].number if events else after)

    async def wait(self, after: int) -> None:
        """Until there may be events after that one, or the next `notify`."""
        if after >= self.last:
            await self._news.wait()

    async def read(
        self, after: int, campaign: str | None, limit: int = PAGE
    ) -> tuple[list[StoredEvent], int]:
        """Also returns the number to go on from."""
        last = self.last
        if after < self._floor:
            events = await asyncio.to_thread(self.table.select, after, campaign, limit)
        else:
            later = self._recent[bisect_right(self._recent, after, key=lambda e: e.number) :]
            events = [event for event in later if campaign in (None, event.campaign)][:limit]
        reached = events[-1].number if events else after
        return events, reached if len(events) == limit else max(reached, last)
