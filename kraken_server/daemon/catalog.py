"""The summaries of a daemon's campaigns, in memory and in step with daemon.db."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from kraken_server.campaign.journal import Listener
from kraken_server.errors import DiskFullError, NotFoundError
from kraken_server.models import Bug, Summary
from kraken_server.store.campaign_reader import DATABASE, CampaignReader
from kraken_server.store.changes import Changes, NewEvent
from kraken_server.store.daemon.campaigns import CampaignTable, Listing

log = logging.getLogger(__name__)

_LOGGED = {
    "campaign.state": ("state", "error"),
    "bug.found": ("id", "title"),
    "bug.fixed": ("id", "title"),
    "build.failed": ("revision",),
    "worker.restarted": ("cause",),
}


class Catalog:
    def __init__(self, table: CampaignTable, on_events: Callable[[], None]) -> None:
        self.table = table
        self._on_events = on_events
        self._listings = table.load()
        self._behind: set[str] = set()  # a copy has failed

    def __contains__(self, campaign: str) -> bool:
        return campaign in self._listings

    def __getitem__(self, campaign: str) -> Summary:
        if listing := self._listings.get(campaign):
            return listing.summary
        raise NotFoundError(f"campaign {campaign}")

    def listings(self) -> list[Listing]:
        return sorted(self._listings.values(), key=lambda listing: listing.number)

    def named(self, project: str, name: str) -> Summary | None:
        summaries = (listing.summary for listing in list(self._listings.values()))
        return next(
            (each for each in summaries if (each.project, each.name) == (project, name)), None
        )

    def listener(self, store: CampaignReader) -> Listener:
        loop = asyncio.get_running_loop()

        def on_commit(summary: Summary, changes: Changes) -> None:
            is_behind = summary.id in self._behind
            self._copy(store, summary, store.bugs() if is_behind else changes.bugs.values())
            loop.call_soon_threadsafe(self._on_events)

        return on_commit

    def show(self, campaign: str, **fields: object) -> None:
        """For what a full disk does not let be stored."""
        if listing := self._listings.get(campaign):
            summary = listing.summary.model_copy(update=fields | {"degree": 0, "execs_per_s": 0})
            self._listings[campaign] = listing._replace(summary=summary)

    async def overrule(self, campaign: str, **fields: object) -> None:
        """For what the campaign's own folder cannot take."""
        self.show(campaign, **fields)
        listing = self._listings[campaign]
        summary = listing.summary
        data = {"state": summary.state, "error": summary.error}
        with suppress(DiskFullError):
            await asyncio.to_thread(self.table.announce, summary, "campaign.state", data)
        self._on_events()

    async def catch_up(self, store: CampaignReader) -> None:
        """Copies what was committed without the daemon's hearing of it."""
        if summary := await asyncio.to_thread(store.summary):
            await asyncio.to_thread(lambda: self._copy(store, summary, store.bugs()))
            self._on_events()

    def is_current(self, campaign: str, folder: Path) -> bool:
        listing = self._listings.get(campaign)
        return bool(listing and listing.mark and listing.mark == _mark(folder))

    def set_current(self, campaign: str, folder: Path) -> None:
        """Once its folder has been closed. Blocks."""
        if campaign in self._listings and campaign not in self._behind:
            mark = _mark(folder)
            self._listings[campaign] = self._listings[campaign]._replace(mark=mark)
            with suppress(DiskFullError):
                self.table.set_mark(campaign, mark)

    async def remove(self, campaign: str) -> None:
        await asyncio.to_thread(self.table.remove, campaign)
        self._listings.pop(campaign, None)
        self._on_events()

    def _copy(self, store: CampaignReader, summary: Summary, bugs: Iterable[Bug]) -> None:
        known = self._listings.get(summary.id)
        outbox = store.outbox(after=known.copied if known else 0)
        self._behind.add(summary.id)
        self._listings[summary.id] = self.table.record(summary, outbox, bugs)
        self._behind.discard(summary.id)
        for event in outbox.values():
            _log_event(summary.id, event)


def _log_event(campaign: str, event: NewEvent) -> None:
    if fields := _LOGGED.get(event.type):
        log.info(event.type, extra={"campaign": campaign} | {f: event.data[f] for f in fields})


def _mark(folder: Path) -> str | None:
    """Changes whenever the campaign's database does."""
    with suppress(OSError):
        status = os.stat(folder / DATABASE)
        with suppress(FileNotFoundError):
            if os.path.getsize(folder / f"{DATABASE}-wal"):
                return None
        return f"{status.st_size}:{status.st_mtime_ns}"
    return None
