"""Opens campaigns' folders for those who change them, one at a time for each."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from kraken_server.campaign.dossier import Dossier
from kraken_server.daemon.catalog import Catalog
from kraken_server.daemon.links import Links
from kraken_server.errors import ConflictError, NotFoundError
from kraken_server.models import Worker
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import DATABASE
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.database import lock_folder
from kraken_server.store.space import writing_to
from kraken_server.threads import in_thread


class Cabinet:
    """To borrow, open, close or discard a campaign, hold its lock."""

    def __init__(self, folder: Path, catalog: Catalog, links: Links) -> None:
        self.folder = folder
        self._catalog = catalog
        self._links = links
        self._open: dict[str, Dossier] = {}
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def folder_of(self, campaign: str) -> Path:
        dossier = self._open.get(campaign)
        return dossier.store.folder if dossier else self.folder / campaign

    async def take_in(self, dossier: Dossier) -> None:
        """For a campaign that someone else has opened, and will close."""
        async with dossier.committing:
            self._open[dossier.committed.id] = dossier
            await self._catalog.catch_up(dossier.store)
            dossier.journal.listeners.append(self._catalog.listener(dossier.store))

    def workers(self, campaign: str) -> list[Worker]:
        return dossier.workers() if (dossier := self._open.get(campaign)) else []

    def lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    @asynccontextmanager
    async def opened(self, campaign: str) -> AsyncIterator[Dossier]:
        async with self.lock(campaign):
            if campaign not in self._catalog:
                raise NotFoundError(f"campaign {campaign}")
            async with self.borrowed(campaign) as dossier:
                yield dossier

    @asynccontextmanager
    async def borrowed(self, campaign: str) -> AsyncIterator[Dossier]:
        """It is left open if it was."""
        if dossier := self._open.get(campaign):
            yield dossier
            return
        dossier = await self.open(campaign)
        try:
            yield dossier
        finally:
            await self.close(campaign)

    async def open(self, campaign: str, new: Settings | None = None) -> Dossier:
        folder = self.folder_of(campaign)
        gone = ConflictError(f"The folder of campaign {campaign} is gone.", "Restore it.")
        if not new and not await in_thread(os.path.exists, folder / DATABASE):
            raise gone
        is_current = new or self._catalog.is_current(campaign, folder)
        store = await in_thread(CampaignWriter, folder)
        try:
            if not (settings := new or await in_thread(store.settings)):
                raise gone
            stored = await in_thread(store.summary)
            if stored and stored.id != campaign:
                cause = f"The folder {campaign} holds campaign {stored.id}."
                raise ConflictError(cause, "Give it that name.")
            if not is_current:
                await self._catalog.catch_up(store)
            listener = self._catalog.listener(store)
            dossier = await in_thread(Dossier, store, settings, campaign, listener)
        except BaseException:
            await in_thread(store.close)
            raise
        dossier.ledger.link = lambda bug: self._links.link(bug, dossier.settings.project)
        self._open[campaign] = dossier
        return dossier

    async def close(self, campaign: str) -> None:
        await in_thread(self._open.pop(campaign).store.close)
        await in_thread(self._catalog.set_current, campaign, self.folder_of(campaign))

    async def discard(self, campaign: str) -> None:
        """A folder whose name starts with a dot is rubbish, so a kill leaves no half of one."""
        await in_thread(self._set_aside, campaign)
        await self.finish_discarding(campaign)

    async def finish_discarding(self, campaign: str) -> None:
        rubbish = self.folder / f".{campaign}"
        # Its files go first, as the disk may be too full to record anything.
        for part in ("corpus", "seeds", "bugs"):
            await in_thread(shutil.rmtree, rubbish / part, ignore_errors=True)
        await self._catalog.remove(campaign)
        await in_thread(shutil.rmtree, rubbish, ignore_errors=True)

    def _set_aside(self, campaign: str) -> None:
        folder = self.folder / campaign
        lock = lock_folder(folder)  # `kraken fuzz` may be running it
        try:
            with writing_to(self.folder):
                folder.rename(self.folder / f".{campaign}")
        finally:
            os.close(lock)
