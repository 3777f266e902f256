"""Lets clients follow the stored sequence of events, each at its own pace."""

import asyncio
from collections.abc import AsyncIterator

from kraken_server.models import Event
from kraken_server.store.daemon_store import DaemonStore

_PAGE = 200


class EventFeed:
    def __init__(self, store: DaemonStore) -> None:
        self._store = store
        self._news = asyncio.Event()

    def notify(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def follow(self, after: int, campaign: str | None) -> AsyncIterator[Event]:
        while True:
            news = self._news
            events = await asyncio.to_thread(self._store.events, after, campaign, _PAGE)
            for event in events:
                yield event
                after = int(event.cursor)
            if len(events) < _PAGE:
                await news.wait()
