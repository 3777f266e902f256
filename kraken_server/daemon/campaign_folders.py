"""Opens, closes and deletes the folders of a daemon's campaigns."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from kraken_server.campaign.open_campaign import OpenCampaign
from kraken_server.daemon.bug_linker import BugLinker
from kraken_server.daemon.campaign_index import CampaignIndex
from kraken_server.errors import ConflictError, DamagedError, KrakenError, NotFoundError
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import DATABASE, CampaignReader
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.database import lock_folder
from kraken_server.store.files import writing_to
from kraken_server.util.threads import NamedLocks, in_thread

_EMPTY = f"its {DATABASE} is empty"


class CampaignFolders:
    """The folder of campaigns, with a lock for each campaign so that it has one writer.

    Hold a campaign's lock, from `locks`, to call `opened_locked`, `open`, `close` or `discard`.
    """

    def __init__(self, folder: Path, campaign_index: CampaignIndex, linker: BugLinker) -> None:
        self.folder = folder
        self._index = campaign_index
        self._linker = linker
        self._open: dict[str, OpenCampaign] = {}
        self.locks = NamedLocks()

    def folder_of(self, campaign: str) -> Path:
        """Returns the path of a campaign's folder."""
        opened = self._open.get(campaign)
        return opened.store.folder if opened else self.folder / campaign

    async def attach(self, opened: OpenCampaign) -> None:
        """Lists a campaign that the caller has opened and will close, as `kraken fuzz` does."""
        async with opened.recorder.committing:
            self._open[opened.committed.id] = opened
            await self._index.catch_up(opened.store)
            opened.recorder.listeners.append(self._index.listener(opened.store))

    @asynccontextmanager
    async def opened(self, campaign: str) -> AsyncIterator[OpenCampaign]:
        """Takes a campaign's lock, and yields the campaign open for changes."""
        async with self.locks.get(campaign):
            if campaign not in self._index:
                raise NotFoundError(f"campaign {campaign}")
            async with self.opened_locked(campaign) as opened:
                yield opened

    @asynccontextmanager
    async def opened_locked(self, campaign: str) -> AsyncIterator[OpenCampaign]:
        """Yields a campaign whose lock the caller holds. It stays open only if it was before."""
        if opened := self._open.get(campaign):
            yield opened
            return
        opened = await self.open(campaign)
        try:
            yield opened
        finally:
            await self.close(campaign)

    def read(self, campaign: str) -> CampaignReader:
        """Opens a campaign for reading. This blocks, but needs no lock."""
        folder = self.folder_of(campaign)
        _check_present(folder)
        reader = CampaignReader(folder)
        with ExitStack() as undo:
            undo.enter_context(reader)
            if not reader.summary():
                raise DamagedError(folder, _EMPTY)
            undo.pop_all()
        return reader

    async def open(self, campaign: str, new: Settings | None = None) -> OpenCampaign:
        """Opens a campaign for changes, or creates it if `new` gives its settings.

        It also copies to the index whatever that lacks.
        """
        folder = self.folder_of(campaign)
        if not new:
            await in_thread(_check_present, folder)
        is_current = await in_thread(self._index.is_current, campaign, folder)
        store = await in_thread(CampaignWriter, folder)
        try:
            if not (settings := new or await in_thread(store.settings)):
                raise DamagedError(folder, _EMPTY)
            stored = await in_thread(store.summary)
            if stored and stored.id != campaign:
                cause = f"The folder {campaign} holds campaign {stored.id}."
                raise ConflictError(cause, "Give it that name.")
            listener = self._index.listener(store)
            link = self._linker.link
            opened = await in_thread(OpenCampaign, store, settings, campaign, listener, link=link)
            if not is_current and not new:
                await self._index.catch_up(store)
        except BaseException as error:
            await in_thread(store.close)
            if isinstance(error, OSError):
                raise DamagedError(folder, error) from None
            raise
        self._open[campaign] = opened
        return opened

    async def close(self, campaign: str) -> None:
        """Closes a campaign, and notes whether the index is up to date with it."""
        await in_thread(self._open.pop(campaign).store.close)
        await in_thread(self._index.set_current, campaign, self.folder_of(campaign))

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
        """Hides a campaign that is being deleted from the index and from the bug linker."""
        self._index.hide(campaign)
        self._linker.forget(campaign)

    async def finish_discarding(self, campaign: str) -> None:
        """Removes the files and rows of a hidden campaign. It leaves any other campaign alone."""
        if campaign in self._index.deleted:
            remains = self.folder / f".{campaign}"
            # Its files go first, to make room. The empty folder says that its rows must go too.
            await in_thread(_empty, remains)
            await self._index.remove(campaign)
            await in_thread(_remove, remains)
            self._index.deleted.discard(campaign)

    def _set_aside(self, campaign: str) -> None:
        folder = self.folder / campaign
        with ExitStack() as stack, writing_to(self.folder):
            if folder.is_dir():
                stack.callback(os.close, lock_folder(folder))  # `kraken fuzz` may be running it.
            if os.path.lexists(folder):
                folder.rename(self.folder / f".{campaign}")
            elif campaign in self._index:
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
