"""Lets clients follow the stored sequence of events, each at its own pace.

Those that keep up are served from memory, so the database is read once however many there are.
"""

import asyncio
from bisect import bisect_right

from kraken_server.store.daemon.events import EventTable, StoredEvent

_RECENT = 1000
PAGE = 200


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
