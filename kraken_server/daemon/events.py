"""Stores all campaigns' events in one sequence, which each client follows at its own pace.

Clients that keep up are served from memory, so the database is read once however many there are.
"""

import asyncio
import json
import sqlite3
import time
from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.scope import WHOLE, Scope
from kraken_server.daemon.webhooks import queue_deliveries
from kraken_server.store.changes import NewEvent
from kraken_server.util.threads import in_thread

KEPT_EVENTS = 1_000_000
KEPT_PASSING_EVENTS = 50_000
# Passing events are frequent and soon out of date. This must match the index `passing_events`.
_PASSING = "type IN ('parallelism.changed', 'worker.restarted')"
_IN_SCOPE = "project IN (SELECT value FROM json_each(?))"
_PRUNED_AT_ONCE = 2000
_EVENTS_SINCE_A_BACKUP = 10**12  # This is an upper bound, in case the clock is wrong.
_RECENT = 1000  # At least this many of the latest events are kept in memory.
PAGE = 200
NO_END = 2**63 - 1  # No event's number is this large.


class StoredEvent(NamedTuple):
    """An event with its number in the daemon's sequence, which clients use as a cursor."""

    number: int
    campaign: str
    type: str
    json: str  # the whole event, as it is sent to clients
    project: str | None  # A campaign that was deleted before projects were stored has none.


class EventFilter(NamedTuple):
    """The events that a client gets: those in a scope, of one campaign or of all."""

    scope: Scope = WHOLE
    campaign: str | None = None

    def passes(self, event: StoredEvent) -> bool:
        """Says whether the client gets an event."""
        is_visible = self.scope.is_whole or bool(event.project and event.project in self.scope)
        return is_visible and self.campaign in (None, event.campaign)

    def conditions(self) -> tuple[str, list[str]]:
        """Returns the same test in SQL, with the values for its placeholders."""
        tests = {"campaign = ?": self.campaign, _IN_SCOPE: self.scope.key}
        given = {test: value for test, value in tests.items() if value}
        return "".join(f" AND {test}" for test in given), list(given.values())


def append_events(db: sqlite3.Connection, campaign: str, events: Iterable[NewEvent]) -> None:
    """Adds events and queues their webhook deliveries. It drops the campaign's last `stats`."""
    db.execute(
        "DELETE FROM events INDEXED BY stats_events WHERE campaign = ? AND type = 'stats'",
        (campaign,),
    )
    found = db.execute("SELECT project FROM campaigns WHERE id = ?", (campaign,)).fetchone()
    project = found[0] if found else None
    for event in events:
        row = (event.time.isoformat(), campaign, event.type, json.dumps(event.data), project)
        cursor = db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", row)
        if event.type != "stats":
            queue_deliveries(db, cursor.lastrowid or 0, campaign, project, event)


class EventTable:
    """The sequence of events in daemon.db. Its methods block."""

    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def last(self) -> int:
        """Returns the number of the last event that was added, or 0 if there is none."""
        rows = self._database.query("SELECT seq FROM sqlite_sequence WHERE name = 'events'")
        return int(rows[0][0]) if rows else 0

    def horizon(self) -> int:
        """Returns the oldest valid cursor: the last event dropped, not counting passing events."""
        rows = self._database.query("SELECT value FROM counters WHERE name = 'horizon'")
        return int(rows[0][0]) if rows else 0

    def select(self, after: int, wanted: EventFilter, limit: int) -> list[StoredEvent]:
        """Returns the first `limit` events after that number."""
        return self._select((after, NO_END), wanted, limit, "ASC")

    def latest(self, span: tuple[int, int], wanted: EventFilter, count: int) -> list[StoredEvent]:
        """Returns the last `count` events between two numbers, oldest first."""
        return self._select(span, wanted, count, "DESC")[::-1]

    def _select(
        self, span: tuple[int, int], wanted: EventFilter, most: int, order: str
    ) -> list[StoredEvent]:
        condition, values = wanted.conditions()
        query = (
            f"SELECT * FROM events WHERE number > ? AND number < ? {condition} "
            f"ORDER BY number {order} LIMIT ?"
        )
        return [_render(*row) for row in self._database.query(query, *span, *values, most)]

    def end_workers(self) -> None:
        """Records that the workers of a daemon that was killed ended with its last figures."""
        data = {"degree": 0, "reason": "the daemon ended without warning"}
        query = (
            "SELECT campaign, time FROM events INDEXED BY stats_events "
            "WHERE type = 'stats' AND json_extract(data, '$.degree') > 0"
        )
        with self._database.transaction() as db:
            for campaign, last_seen in db.execute(query).fetchall():
                event = NewEvent(datetime.fromisoformat(last_seen), "parallelism.changed", data)
                append_events(db, campaign, [event])

    def last_in(self, scope: Scope) -> int:
        """Returns the cursor that stands for now, to a caller who has only some projects."""
        query = (
            "SELECT max((SELECT max(number) FROM events WHERE project = value)) FROM json_each(?)"
        )
        return max(self._database.query(query, scope.key)[0][0] or 0, self.horizon())

    def degree_changes(self, count: int, scope: Scope) -> list[tuple[str, str, int]]:
        """Returns the latest changes in worker counts as (time, campaign, count), oldest first."""
        condition, values = EventFilter(scope).conditions()
        query = (
            f"SELECT time, campaign, json_extract(data, '$.degree') AS degree FROM events "
            f"WHERE {_PASSING} AND degree IS NOT NULL {condition} ORDER BY number DESC LIMIT ?"
        )
        return self._database.query(query, *values, count)[::-1]

    def renumber(self) -> None:
        """Moves all events above any cursor ever given, so that a restore invalidates those."""
        horizon = max(time.time_ns() // 1000, self.last() + _EVENTS_SINCE_A_BACKUP)
        with self._database.transaction() as db:
            (first,) = db.execute("SELECT coalesce(min(number), 1) FROM events").fetchone()
            db.execute("UPDATE events SET number = number + ?", (horizon + 1 - first,))
            query = "SELECT coalesce(max(number), ?) FROM events"
            (last,) = db.execute(query, (horizon,)).fetchone()
            db.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
            db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", (last,))
            db.execute("REPLACE INTO counters VALUES ('horizon', ?)", (horizon,))

    def prune(self, kept: int = KEPT_EVENTS, kept_passing: int = KEPT_PASSING_EVENTS) -> None:
        """Drops the oldest events, in small batches so that others can use the database too."""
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


def _render(
    number: int, time: str, campaign: str, kind: str, data: str, project: str | None
) -> StoredEvent:
    time = time.replace("+00:00", "Z")
    head = json.dumps({"cursor": str(number), "time": time, "campaign": campaign, "type": kind})
    return StoredEvent(number, campaign, kind, f'{head[:-1]}, "data": {data}}}', project)


class EventFeed:
    """Serves events to clients from memory if they are recent, and wakes those that wait."""

    def __init__(self, table: EventTable) -> None:
        self.table = table
        self.last = self._floor = table.last()  # `_recent` has every event after the floor.
        self._recent: list[StoredEvent] = []
        self._is_stale = asyncio.Event()
        self._updated = asyncio.Event()

    def notify(self) -> None:
        """Tells the feed that new events may have been stored."""
        self._is_stale.set()

    async def run(self) -> None:
        """Loads new events after each `notify` and wakes the clients, until it is cancelled."""
        self._is_stale.set()  # The task may have been restarted, and have missed a `notify`.
        while await self._is_stale.wait():
            self._is_stale.clear()
            events = await in_thread(self.table.select, self.last, EventFilter(), PAGE)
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
            self._updated.set()
            self._updated = asyncio.Event()

    async def catch_up(self) -> int:
        """Waits until the feed has loaded every stored event, and returns the last one's number."""
        last = await in_thread(self.table.last)
        while self.last < last:
            self.notify()
            await self._updated.wait()
        return last

    async def latest(
        self, after: int, wanted: EventFilter, count: int, before: int = NO_END
    ) -> tuple[list[StoredEvent], int]:
        """Works like `read`, but skips all but the last `count` events below `before`."""
        last = min(self.last, before - 1)
        events = await in_thread(self.table.latest, (after, before), wanted, count)
        return events, max(last, events[-1].number if events else after)

    async def wait(self, after: int) -> None:
        """Waits until there may be events after that number, or until the next `notify`."""
        if after >= self.last:
            await self._updated.wait()

    async def read(
        self, after: int, wanted: EventFilter, limit: int = PAGE
    ) -> tuple[list[StoredEvent], int]:
        """Returns at most `limit` events after that number, and the number to continue from."""
        last = self.last
        if after < self._floor:
            events = await in_thread(self.table.select, after, wanted, limit)
        else:
            later = self._recent[bisect_right(self._recent, after, key=lambda e: e.number) :]
            events = [event for event in later if wanted.passes(event)][:limit]
        reached = events[-1].number if events else after
        return events, reached if len(events) == limit else max(reached, last)
