"""Opens campaigns' folders for those who change them, one at a time for each."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from kraken_server.campaign.dossier import Dossier
from kraken_server.daemon.catalog import Catalog
from kraken_server.daemon.links import Links
from kraken_server.errors import ConflictError, DamagedError, KrakenError, NotFoundError
from kraken_server.models import Worker
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import DATABASE, CampaignReader
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.database import lock_folder
from kraken_server.store.space import writing_to
from kraken_server.threads import in_thread

_EMPTY = f"its {DATABASE} is empty"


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

    def read(self, campaign: str) -> CampaignReader:
        """Opens a campaign for reading, which needs no lock. Blocks."""
        folder = self.folder_of(campaign)
        _check_present(folder)
        reader = CampaignReader(folder)
        with ExitStack() as undo:
            undo.enter_context(reader)
            if not reader.summary():
                raise DamagedError(folder, _EMPTY)
            undo.pop_all()
        return reader

    async def open(self, campaign: str, new: Settings | None = None) -> Dossier:
        folder = self.folder_of(campaign)
        if not new:
            await in_thread(_check_present, folder)
        is_current = await in_thread(self._catalog.is_current, campaign, folder)
        store = await in_thread(CampaignWriter, folder)
        try:
            if not (settings := new or await in_thread(store.settings)):
                raise DamagedError(folder, _EMPTY)
            stored = await in_thread(store.summary)
            if stored and stored.id != campaign:
                cause = f"The folder {campaign} holds campaign {stored.id}."
                raise ConflictError(cause, "Give it that name.")
            listener = self._catalog.listener(store)
            dossier = await in_thread(Dossier, store, settings, campaign, listener)
            if not is_current and not new:
                await self._catalog.catch_up(store)
        except BaseException as error:
            await in_thread(store.close)
            if isinstance(error, OSError):
                raise DamagedError(folder, error) from None
            raise
        dossier.ledger.link = lambda bug: self._links.link(bug, dossier.settings.project)
        self._open[campaign] = dossier
        return dossier

    async def close(self, campaign: str) -> None:
        await in_thread(self._open.pop(campaign).store.close)
        await in_thread(self._catalog.set_current, campaign, self.folder_of(campaign))

    async def discard(self, campaign: str) -> None:
        """Deletes a campaign. If this raises, the campaign is as it was.

        The one step that decides it is a rename, to the same name after a dot. If a kill or a full
        disk interrupts the rest, `finish_discarding` is called again later.
        """
        await in_thread(self._set_aside, campaign)
        self.hide(campaign)
        with suppress(KrakenError):
            await self.finish_discarding(campaign)

    def hide(self, campaign: str) -> None:
        """Takes a campaign that has been set aside out of every answer."""
        self._catalog.hide(campaign)
        self._links.forget(campaign)

    async def finish_discarding(self, campaign: str) -> None:
        if campaign in self._catalog.deleted:
            remains = self.folder / f".{campaign}"
            # Its files go first, to make room. The empty folder says that its rows must go too.
            await in_thread(_empty, remains)
            await self._catalog.remove(campaign)
            await in_thread(_remove, remains)
            self._catalog.deleted.discard(campaign)

    def _set_aside(self, campaign: str) -> None:
        folder = self.folder / campaign
        with ExitStack() as stack, writing_to(self.folder):
            if folder.is_dir():
                stack.callback(os.close, lock_folder(folder))  # `kraken fuzz` may be running it
            if os.path.lexists(folder):
                folder.rename(self.folder / f".{campaign}")
            elif campaign in self._catalog:
                (self.folder / f".{campaign}").mkdir(parents=True, exist_ok=True)


def _check_present(folder: Path) -> None:
    if not os.path.isfile(folder / DATABASE):
        missing = DATABASE if os.path.isdir(folder) else "folder"
        raise DamagedError(folder, f"its {missing} is gone")


def _empty(folder: Path) -> None:
    for path in list(folder.glob("*")):
        _remove(path)


def _remove(path: Path) -> None:
    with writing_to(path.parent):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
