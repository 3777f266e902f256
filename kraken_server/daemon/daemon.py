"""Runs campaigns side by side, and copies their summaries and events into its own store."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from kraken_server.campaign.campaign import Campaign, new_id
from kraken_server.campaign.edits import edit_stored_bug
from kraken_server.campaign.preflight import Plan, anchor
from kraken_server.daemon.cores import CorePool, SharedCores
from kraken_server.daemon.events import EventFeed
from kraken_server.errors import KrakenError
from kraken_server.models import Bug, BugEdit, State, Summary
from kraken_server.settings import Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.daemon_store import DaemonStore
from kraken_server.text import printable
from kraken_server.threads import in_thread

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, folder: Path, store: DaemonStore, cores: int | None) -> None:
        self.store = store
        self.feed = EventFeed(store)
        self._folder = folder
        self._pool = CorePool(cores)
        self._campaigns: dict[str, Campaign] = {}
        self._editing = asyncio.Lock()
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def folder_of(self, campaign_id: str) -> Path:
        return self._folder / "campaigns" / campaign_id

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        for summary in (await in_thread(self.store.summaries)).values():
            if summary.state.is_active or summary.state is State.INTERRUPTED:
                await self._resume(summary)
        try:
            yield
        finally:
            self.interrupt()
            await asyncio.gather(*self._tasks.values())

    def interrupt(self) -> None:
        for campaign in self._campaigns.values():
            campaign.stop(State.INTERRUPTED)

    async def create(self, settings: Settings) -> str:
        """Returns the new campaign's id, once its target has run an input."""
        campaign_id = new_id()
        settings = anchor(settings)
        store = await in_thread(CampaignWriter, self.folder_of(campaign_id))
        try:
            campaign = self._admit(campaign_id, store, settings, None)
            plan = await campaign.prepare()
            await campaign.begin()
        except BaseException:
            self._dismiss(campaign_id, store)
            raise
        self._tasks[campaign_id] = asyncio.create_task(self._run(campaign_id, store, plan))
        return campaign_id

    def live(self, campaign_id: str) -> Campaign | None:
        """The campaign, unless it has ended."""
        return self._campaigns.get(campaign_id)

    async def stop(self, campaign_id: str) -> None:
        if task := self._tasks.get(campaign_id):
            self._campaigns[campaign_id].stop()
            await asyncio.shield(task)

    async def edit_bug(self, campaign_id: str, bug_id: str, edit: BugEdit) -> Bug:
        live = self.live(campaign_id)
        if live and (bug := await live.edit_bug(bug_id, edit)):
            return bug
        await self.stop(campaign_id)  # it has ended, but may still hold its folder
        async with self._editing:
            bug = await in_thread(self._edit_stored_bug, campaign_id, bug_id, edit)
        self.feed.notify()
        return bug

    def _edit_stored_bug(self, campaign_id: str, bug_id: str, edit: BugEdit) -> Bug:
        with CampaignWriter(self.folder_of(campaign_id)) as store:
            bug = edit_stored_bug(store, bug_id, edit)
            if summary := store.summary():
                self._copy(store, summary)
        return bug

    async def _resume(self, summary: Summary) -> None:
        try:
            store = await in_thread(CampaignWriter, self.folder_of(summary.id))
        except KrakenError as error:
            await self._fail(summary, str(error))
            return
        settings, stored = store.settings(), store.summary()
        if not settings or not stored:
            store.close()
            await self._fail(summary, "The campaign's folder is gone.")
        elif not stored.state.is_active and stored.state is not State.INTERRUPTED:
            self._copy(store, stored)  # it ended just before the daemon was killed
            store.close()
        else:
            # Seeds that are gone were measured into the corpus long ago.
            seeds = list(filter(os.path.exists, settings.seeds))
            settings = settings.model_copy(update={"seeds": seeds})
            await self._admit(summary.id, store, settings, stored).begin()
            self._tasks[summary.id] = asyncio.create_task(self._run(summary.id, store, None))

    def _admit(
        self, campaign_id: str, store: CampaignWriter, settings: Settings, spent: Summary | None
    ) -> Campaign:
        loop = asyncio.get_running_loop()

        def on_commit(summary: Summary, _: object) -> None:
            self._copy(store, summary)
            loop.call_soon_threadsafe(self.feed.notify)

        elapsed_s, execs = (spent.elapsed_s, spent.execs) if spent else (0, 0)
        self._campaigns[campaign_id] = Campaign(
            store,
            settings,
            campaign_id=campaign_id,
            seconds=settings.duration_s and settings.duration_s - elapsed_s,
            runs=settings.execs and settings.execs - execs,
            cores=SharedCores(self._pool, campaign_id),
            listener=on_commit,
        )
        return self._campaigns[campaign_id]

    def _dismiss(self, campaign_id: str, store: CampaignWriter) -> None:
        self._campaigns.pop(campaign_id, None)
        self._tasks.pop(campaign_id, None)
        store.close()

    async def _run(self, campaign_id: str, store: CampaignWriter, plan: Plan | None) -> None:
        try:
            await self._campaigns[campaign_id].run(plan)
        except KrakenError as error:  # its own folder cannot take the news
            if summary := await in_thread(self.store.summary, campaign_id):
                await self._fail(summary, str(error))
        finally:
            self._dismiss(campaign_id, store)

    async def _fail(self, summary: Summary, error: str) -> None:
        log.error("Campaign %s failed. %s", summary.id, error)
        fields = {"state": State.FAILED, "error": printable(error), "degree": 0}
        await in_thread(self.store.record, summary.model_copy(update=fields), {})
        self.feed.notify()

    def _copy(self, store: CampaignWriter, summary: Summary) -> None:
        self.store.record(summary, store.outbox(after=self.store.copied(summary.id)))
