"""Puts a daemon's parts together, and looks after them from its start to its end."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pythonjsonlogger.json import JsonFormatter

from kraken_server.campaign.core_pool import CorePool
from kraken_server.cluster.cluster import Cluster
from kraken_server.cluster.remote_workers import ClusterPool
from kraken_server.daemon.access_tokens import AccessTokens
from kraken_server.daemon.audit import AuditTable, AuditTrail
from kraken_server.daemon.backup import relocate_campaign, unpack_export
from kraken_server.daemon.bug_index import BugTable
from kraken_server.daemon.bug_linker import BugLinker
from kraken_server.daemon.campaign_folders import CampaignFolders
from kraken_server.daemon.campaign_index import CampaignIndex, CampaignTable
from kraken_server.daemon.campaign_service import CampaignService
from kraken_server.daemon.database import FILES, DaemonDatabase
from kraken_server.daemon.events import EventFeed, EventTable
from kraken_server.daemon.paths import PathPolicy
from kraken_server.daemon.scheduler import DaemonScheduler
from kraken_server.daemon.supervisor import Supervisor
from kraken_server.daemon.webhooks import Webhooks, WebhookTable
from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.models import LOCAL, State, Summary, Worker
from kraken_server.resources import Node, NodeList
from kraken_server.settings import MoreSeeds, MoreTokens
from kraken_server.store.campaign_reader import DATABASE
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.database import COPIES
from kraken_server.store.files import has_room
from kraken_server.store.uploads import Uploads
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_PRUNE_S = 600
_RETRY_S = 1
_DISK_CHECK_S = 0.5
_DISK_SILENCE_S = 30


@dataclass(frozen=True, kw_only=True)
class Options:
    cores: int | None = None
    cluster: Cluster | None = None
    token: str | None = None
    roots: Sequence[Path] | None = None  # of the paths that requests may name; none for any
    webhook_hosts: Sequence[str] = ()
    secrets: Sequence[Path] = ()  # besides its own folder's
    # Under `kraken fuzz`, the daemon runs no campaign itself, and this describes their workers.
    workers: Callable[[str], list[Worker]] | None = None


class Daemon:
    def __init__(self, database: DaemonDatabase, options: Options) -> None:
        self.folder = folder = database.folder
        self._database = database
        self._supervisor = Supervisor()
        self._disk_trouble: str | None = None
        self._disk_checked = time.monotonic()
        self.tokens = AccessTokens(database, options.token)
        self.audit = AuditTrail(AuditTable(database))
        self.feed = EventFeed(EventTable(database))
        self.webhooks = Webhooks(
            WebhookTable(database), self.feed, self._supervisor, options.webhook_hosts
        )
        self.uploads = Uploads(folder / "uploads")
        self.campaign_index = CampaignIndex(CampaignTable(database), self.feed.notify)
        self.bugs = BugTable(database, self.campaign_index.deleted)
        self._links = BugLinker(self.bugs, self.campaign_index)
        self._has_broken_links = False
        self.campaign_folders = CampaignFolders(
            folder / "campaigns", self.campaign_index, self._links
        )
        self.cluster = cluster = options.cluster
        self.pool = ClusterPool(options.cores, cluster) if cluster else CorePool(options.cores)
        own = [
            self.uploads.folder,
            self.campaign_folders.folder,
            *(folder / name for name in (*FILES, COPIES)),
        ]
        self._paths = PathPolicy(self.uploads, options.roots, [*own, *options.secrets])
        self.scheduler = DaemonScheduler(
            self.campaign_folders, self.campaign_index, self.pool, self._paths
        )
        self.workers = options.workers or self.scheduler.workers
        self.campaigns = CampaignService(
            self.campaign_folders, self.campaign_index, self.scheduler, self._paths, self.uploads
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await in_thread(self._prepare_folder)
        # These are found before any request can add to them.
        stagings, deleted, unsettled = await in_thread(self._find_leftovers)
        for campaign_id in deleted:
            self.campaign_folders.hide(campaign_id)
        start = self._supervisor.start
        self.webhooks.start()
        start("events", self.feed.run)
        start("pruning", self._prune)
        start("unfinished work", self._keep_finishing)
        start("disk check", self._watch_disk)
        if self.cluster:
            start("cluster", self.cluster.run)
        recovering = start("recovery", lambda: self._recover(stagings, unsettled))
        scheduling = start("scheduler", self.scheduler.run)
        try:
            yield
        finally:
            self.scheduler.stop_all(State.INTERRUPTED)
            await asyncio.wait([recovering, scheduling])
            await self._supervisor.close()

    def troubles(self) -> list[str]:
        """Returns why the daemon cannot do its job, if it cannot. Anyone may be told these."""
        is_stuck = time.monotonic() - self._disk_checked > _DISK_SILENCE_S
        found = [
            "It is shutting down." if self.scheduler.is_closing else None,
            "Its disk does not answer." if is_stuck else self._disk_trouble,
            "Its database is damaged. Restore a backup." if self._database.damage else None,
            *(
                f"Its task '{name}' keeps failing. See the log."
                for name in self._supervisor.failing()
            ),
        ]
        return [trouble for trouble in found if trouble]

    def nodes(self) -> NodeList:
        others = self.cluster.nodes() if self.cluster else []
        degree = sum(listing.summary.degree for listing in self.campaign_index.listings())
        degree = max(0, degree - sum(node.degree for node in others))
        own = Node(name=LOCAL, cores=self.pool.count(), degree=min(degree, self.pool.count()))
        return NodeList(items=[own, *others], cluster=self.cluster and self.cluster.state)

    async def import_campaign(self, upload_id: str) -> Summary:
        """The campaign keeps its id. On a full disk, it is listed only once there is room."""
        archive = await in_thread(self.uploads.locate, upload_id, "")
        staging = await in_thread(self.uploads.stage)
        try:
            arrival = await in_thread(unpack_export, archive, staging / "content", self.uploads)
            summary = arrival.summary
            await in_thread(self._paths.check_stored, arrival.settings, arrival.builds)
            await self._finish_deleting(summary.id)
            async with self.campaigns.naming(summary.project, summary.name, summary.id):
                await in_thread(
                    arrival.move_in,
                    self.campaign_folders.folder,
                    self.uploads,
                    self.campaign_index.table,
                )
                await self.scheduler.recover(summary.id)
        finally:
            await in_thread(shutil.rmtree, staging, ignore_errors=True)
        is_listed = summary.id in self.campaign_index
        return self.campaign_index[summary.id] if is_listed else summary

    async def delete_campaign(self, campaign_id: str) -> None:
        await self.scheduler.delete(campaign_id)
        await self._repair_links()

    async def add_seeds(self, campaign_id: str, more: MoreSeeds) -> None:
        paths = await in_thread(self._paths.seeds, more.seeds)
        async with self.campaign_folders.opened(campaign_id) as opened:
            await opened.add_seeds(paths)

    async def add_tokens(self, campaign_id: str, more: MoreTokens) -> None:
        paths = await in_thread(self._paths.files, more.dictionaries)
        async with self.campaign_folders.opened(campaign_id) as opened:
            uploads = self.uploads.named_in(paths)
            await in_thread(self.campaign_index.table.use_uploads, campaign_id, uploads)
            await opened.add_tokens(more.model_copy(update={"dictionaries": paths}))

    def _prepare_folder(self) -> None:
        for folder in (self.campaign_folders.folder, self.uploads.folder):
            # They hold variables' values, and reproducers of bugs that are not yet fixed.
            with suppress(OSError):  # on a full disk, the daemon must still start
                folder.mkdir(exist_ok=True)
                folder.chmod(0o700)
        relocate_campaign(self.folder, self.campaign_index.table)
        with suppress(DiskFullError):
            self.audit.table.recover()

    def _find_leftovers(self) -> tuple[list[Path], list[str], list[str]]:
        """Half-made uploads, half-deleted campaigns, and campaigns that need a look."""
        for folder in self.campaign_folders.folder.glob("[!.]*"):
            if folder.name not in self.campaign_index and not _holds_a_campaign(folder):
                shutil.rmtree(folder, ignore_errors=True)
        folders = [
            path.name for path in self.campaign_folders.folder.glob("[!.]*") if path.is_dir()
        ]
        hidden = list(self.campaign_folders.folder.glob(".*"))
        doomed = [path.name[1:] for path in hidden if path.name[1:] not in folders]
        rubbish = [path for path in hidden if path.name[1:] in folders]
        summaries = [listing.summary for listing in self.campaign_index.listings()]
        summaries.sort(key=lambda summary: not summary.state.is_active)
        waiting = [summary.id for summary in summaries if summary.wants_to_run]
        names = [*folders, *(summary.id for summary in summaries)]
        stale = [
            n
            for n in names
            if not self.campaign_index.is_current(n, self.campaign_folders.folder_of(n))
        ]
        unsettled = [name for name in dict.fromkeys(waiting + stale) if name not in doomed]
        return [*self.uploads.folder.glob(".*"), *rubbish], doomed, unsettled

    async def _recover(self, stagings: list[Path], unsettled: list[str]) -> None:
        for staging in stagings:
            await in_thread(shutil.rmtree, staging, ignore_errors=True)
        for campaign_id in unsettled:
            await self.scheduler.recover(campaign_id)
        await self._repair_links()

    async def _keep_finishing(self) -> None:
        """Completes what a kill or a full disk has interrupted."""
        while True:
            for campaign_id in list(self.campaign_index.deleted):
                with suppress(KrakenError):
                    await self._finish_deleting(campaign_id)
            for campaign_id in list(self.campaign_index.behind):
                with suppress(KrakenError):
                    async with self.campaign_folders.opened(campaign_id):
                        pass  # opening a campaign copies what the catalog lacks
            with suppress(KrakenError):
                await self.audit.store_waiting()
            if self._has_broken_links:
                await self._repair_links()
            await asyncio.sleep(_RETRY_S)

    async def _finish_deleting(self, campaign_id: str) -> None:
        async with self.campaign_folders.locks.get(campaign_id):
            await self.campaign_folders.finish_discarding(campaign_id)

    async def _repair_links(self) -> None:
        """Gives new links to the bugs that were linked to those of a deleted campaign."""
        self._has_broken_links = False
        for campaign_id, links in self._links.repair().items():
            try:
                async with self.campaign_folders.opened(campaign_id) as opened:
                    for link in links:
                        opened.tracker.relink(*link)
                    await opened.recorder.commit()
            except DiskFullError:
                self._has_broken_links = True
            except KrakenError as error:
                log.warning("links.unmended", extra={"campaign": campaign_id, "error": str(error)})

    async def _watch_disk(self) -> None:
        while True:
            self._disk_trouble = await in_thread(_disk_trouble, self.folder)
            self._disk_checked = time.monotonic()
            await asyncio.sleep(_DISK_CHECK_S)

    async def _prune(self) -> None:
        while True:
            await asyncio.sleep(_PRUNE_S)
            await in_thread(self.feed.table.prune)
            await in_thread(self.webhooks.table.prune)
            await in_thread(lambda: self.uploads.prune(self.campaign_index.table.used_uploads()))


def _holds_a_campaign(folder: Path) -> bool:
    """Returns false for what is left by a kill before a new campaign's first commit."""
    try:
        own = {f"{DATABASE}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")}
        if any(path.name not in own for path in folder.rglob("*") if not path.is_dir()):
            return True
        if not (folder / DATABASE).exists():
            return False
        with CampaignWriter(folder) as store:
            return store.summary() is not None
    except (KrakenError, OSError):
        return True


def _disk_trouble(folder: Path) -> str | None:
    if not os.access(folder / FILES[0], os.W_OK):
        return "Its database is gone, or cannot be written to."
    return None if has_room(folder) else "Its disk is full. Free some space."


# The daemon's log: a JSON object on each line of stderr.


def start_logging() -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "message": "event"}
    handler.setFormatter(JsonFormatter(list(names), rename_fields=names, timestamp="time"))
    # Below warnings, libraries would log whole URLs, which may hold secrets.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("kraken_server").setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # stderr may be on the disk that is full
