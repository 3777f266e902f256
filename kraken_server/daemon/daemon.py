"""Builds a daemon from its parts, and runs its background tasks from start-up to shutdown."""

import asyncio
import logging
import os
import shutil
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pythonjsonlogger.json import JsonFormatter

from kraken_server.campaign.core_pool import CorePool
from kraken_server.cluster.cluster import Cluster
from kraken_server.cluster.remote_workers import ClusterPool
from kraken_server.daemon.access_tokens import AccessTokens
from kraken_server.daemon.audit import AuditTable, AuditTrail
from kraken_server.daemon.backup import recover_folder, unpack_export
from kraken_server.daemon.bug_index import BugTable
from kraken_server.daemon.bug_linker import BugLinker
from kraken_server.daemon.campaign_folders import CampaignFolders
from kraken_server.daemon.campaign_index import CampaignIndex, CampaignTable
from kraken_server.daemon.campaign_service import CampaignService
from kraken_server.daemon.database import FILES, DaemonDatabase
from kraken_server.daemon.events import EventFeed, EventTable
from kraken_server.daemon.paths import PathPolicy
from kraken_server.daemon.projects import Projects
from kraken_server.daemon.scheduler import DaemonScheduler
from kraken_server.daemon.scope import Scope
from kraken_server.daemon.supervisor import Supervisor
from kraken_server.daemon.webhooks import Webhooks, WebhookTable
from kraken_server.errors import DiskFullError, KrakenError, NotFoundError, concerning
from kraken_server.models import LOCAL, Bug, BugEdits, EditedBugs, State, Summary, Worker
from kraken_server.resources import Node, NodeList
from kraken_server.settings import MoreSeeds, MoreTokens
from kraken_server.store.campaign_reader import DATABASE
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.database import COPIES
from kraken_server.store.files import has_room
from kraken_server.store.uploads import Uploads
from kraken_server.util.threads import in_thread

if TYPE_CHECKING:
    from kraken_server.daemon.sign_on import SignOn

log = logging.getLogger(__name__)

_PRUNE_S = 600
_RETRY_S = 1
_DISK_CHECK_S = 0.5
_DISK_SILENCE_S = 30


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the operator chose when starting the daemon."""

    cores: int | None = None
    history_bytes: int = 0  # Campaigns share this much room for their older builds.
    cluster: Cluster | None = None
    token: str | None = None
    roots: Sequence[Path] | None = None  # Requests may name paths under these. None allows any.
    webhook_hosts: Sequence[str] = ()
    secrets: Sequence[Path] = ()  # Targets may not read these, nor the daemon's own files.
    sign_on: "SignOn | None" = None
    # Under `kraken fuzz`, the daemon runs no campaign itself, and this describes their workers.
    workers: Callable[[str], list[Worker]] | None = None


class Daemon:
    """One running daemon. The API's routes reach all of its parts through this object."""

    def __init__(self, database: DaemonDatabase, options: Options) -> None:
        self.folder = folder = database.folder
        self._database = database
        self._supervisor = Supervisor()
        self._disk_problem: str | None = None
        self._disk_checked = time.monotonic()
        self.tokens = AccessTokens(database, options.token)
        self.sign_on = options.sign_on
        self.audit = AuditTrail(AuditTable(database))
        self.feed = EventFeed(EventTable(database))
        self.webhooks = Webhooks(
            WebhookTable(database), self.feed, self._supervisor, options.webhook_hosts
        )
        self.uploads = Uploads(folder / "uploads")
        self.campaign_index = index = CampaignIndex(CampaignTable(database), self.feed.notify)
        self.bugs = BugTable(database, index.deleted)
        self._linker = BugLinker(self.bugs, index)
        self._has_broken_links = False
        self.campaign_folders = folders = CampaignFolders(folder / "campaigns", index, self._linker)
        self.cluster = cluster = options.cluster
        self.pool = ClusterPool(options.cores, cluster) if cluster else CorePool(options.cores)
        own = [self.uploads.folder, folders.folder, *(folder / name for name in (*FILES, COPIES))]
        self.paths = PathPolicy(self.uploads, options.roots, [*own, *options.secrets])
        self.scheduler = DaemonScheduler(
            folders, index, self.pool, self.paths, options.history_bytes
        )
        self.workers = options.workers or self.scheduler.workers
        self.campaigns = CampaignService(folders, index, self.scheduler, self.paths, self.uploads)
        self.projects = Projects(database, index, folders, self.uploads, self.scheduler)
        self.pool.budget.group_of = self.projects.group_of

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Recovers from the last run, and keeps the background tasks running during the block."""
        await in_thread(self._prepare_folder)
        # These are found before any request can add to them.
        leftovers, deleted, to_recover = await in_thread(self._find_leftovers)
        for campaign_id in deleted:
            self.campaign_folders.hide(campaign_id)
        start = self._supervisor.start
        self.webhooks.start()
        start("events", self.feed.run)
        start("pruning", self._prune)
        start("unfinished work", self._retry_unfinished)
        start("disk check", self._watch_disk)
        start("quotas", self.projects.watch_quotas)
        if self.cluster:
            start("cluster", self.cluster.run)
        recovering = start("recovery", lambda: self._recover(leftovers, to_recover))
        scheduling = start("scheduler", self.scheduler.run)
        try:
            yield
        finally:
            self.scheduler.stop_all(State.INTERRUPTED)
            await asyncio.wait([recovering, scheduling])
            await self._supervisor.close()

    def health_problems(self) -> list[str]:
        """Returns the reasons why the daemon cannot do its job. They are safe to show to anyone."""
        is_stuck = time.monotonic() - self._disk_checked > _DISK_SILENCE_S
        found = [
            "It is shutting down." if self.scheduler.is_closing else None,
            "Its disk does not answer." if is_stuck else self._disk_problem,
            "Its database is damaged. Restore a backup." if self._database.damage else None,
        ]
        for name in self._supervisor.failing():
            found.append(f"Its task '{name}' keeps failing. See the log.")
        return [problem for problem in found if problem]

    def nodes(self) -> NodeList:
        """Describes the daemon's own machine and those of its cluster."""
        others = self.cluster.nodes() if self.cluster else []
        degree = sum(listing.summary.degree for listing in self.campaign_index.listings())
        degree = max(0, degree - sum(node.degree for node in others))
        own = Node(name=LOCAL, cores=self.pool.count(), degree=min(degree, self.pool.count()))
        return NodeList(items=[own, *others], cluster=self.cluster and self.cluster.state)

    async def import_campaign(self, upload_id: str) -> Summary:
        """Imports an uploaded export, keeping its id. On a full disk, it is listed only later."""
        archive = await in_thread(self.uploads.locate, upload_id, "")
        staging = await in_thread(self.uploads.stage)
        try:
            export = await in_thread(unpack_export, archive, staging / "content", self.uploads)
            summary = export.summary
            await in_thread(self.paths.check_stored, export.settings, export.builds)
            await self._finish_deleting(summary.id)
            async with self.campaigns.reserve_name(summary.project, summary.name, summary.id):
                folder, table = self.campaign_folders.folder, self.campaign_index.table
                await in_thread(export.move_in, folder, self.uploads, table)
                await self.scheduler.recover(summary.id)
        finally:
            await in_thread(shutil.rmtree, staging, ignore_errors=True)
        is_listed = summary.id in self.campaign_index
        return self.campaign_index[summary.id] if is_listed else summary

    async def delete_campaign(self, campaign_id: str) -> None:
        """Deletes a campaign, and relinks other campaigns' bugs that were linked to its bugs."""
        project = self.campaign_index[campaign_id].project
        await self.scheduler.delete(campaign_id)
        await self._repair_links()
        await self.projects.enforce(project)

    async def edit_bugs(self, edits: BugEdits, author: str, scope: Scope) -> EditedBugs:
        """Applies one edit to many bugs, with one commit for each of their campaigns."""
        campaigns = await in_thread(self.bugs.campaigns_of, edits.ids)
        visible = {listing.summary.id for listing in self.campaign_index.listings(scope)}
        refused: dict[str, str] = {}
        groups = defaultdict(list)
        for bug_id in dict.fromkeys(edits.ids):
            if campaigns.get(bug_id) in visible:
                groups[campaigns[bug_id]].append(bug_id)
            else:
                refused[bug_id] = str(NotFoundError(f"bug {bug_id}"))
        changed: list[Bug] = []
        for campaign_id, bug_ids in groups.items():
            try:
                async with self.campaign_folders.opened(campaign_id) as opened:
                    result = await opened.edit_bugs(bug_ids, edits, author)
                changed, refused = changed + result.changed, refused | result.refused
            except KrakenError as error:
                refused |= dict.fromkeys(bug_ids, str(error))
        return EditedBugs(changed=changed, refused=refused)

    async def add_seeds(self, campaign_id: str, more: MoreSeeds) -> None:
        """Checks the paths of new seeds, and copies the seeds into the campaign."""
        with concerning("seeds"):
            paths = await in_thread(self.paths.seeds, more.seeds)
        async with self.campaign_folders.opened(campaign_id) as opened:
            await opened.add_seeds(paths)

    async def add_tokens(self, campaign_id: str, more: MoreTokens) -> None:
        """Checks the paths of new dictionaries, and adds them and the tokens to the campaign."""
        with concerning("dictionaries"):
            paths = await in_thread(self.paths.files, more.dictionaries)
        async with self.campaign_folders.opened(campaign_id) as opened:
            uploads = self.uploads.named_in(paths)
            await in_thread(self.campaign_index.table.use_uploads, campaign_id, uploads)
            await opened.add_tokens(more.model_copy(update={"dictionaries": paths}))

    def _prepare_folder(self) -> None:
        for folder in (self.campaign_folders.folder, self.uploads.folder):
            # These are private: they hold variables' values, and reproducers of unfixed bugs.
            with suppress(OSError):  # The daemon must start even on a full disk.
                folder.mkdir(exist_ok=True)
                folder.chmod(0o700)
        recover_folder(self.folder, self.campaign_index.table)
        with suppress(DiskFullError):
            self.audit.table.recover()
            self.feed.table.end_workers()

    def _find_leftovers(self) -> tuple[list[Path], list[str], list[str]]:
        """Returns folders to remove, half-deleted campaigns, and campaigns to recover."""
        top, index = self.campaign_folders.folder, self.campaign_index
        for folder in top.glob("[!.]*"):
            if folder.name not in index and not _holds_a_campaign(folder):
                shutil.rmtree(folder, ignore_errors=True)
        folders = [path.name for path in top.glob("[!.]*") if path.is_dir()]
        hidden = list(top.glob(".*"))
        deleted = [path.name[1:] for path in hidden if path.name[1:] not in folders]
        remains = [path for path in hidden if path.name[1:] in folders]
        summaries = [listing.summary for listing in index.listings()]
        summaries.sort(key=lambda summary: not summary.state.is_active)
        waiting = [summary.id for summary in summaries if summary.wants_to_run]
        names = [*folders, *(summary.id for summary in summaries)]
        stale = [n for n in names if not index.is_current(n, self.campaign_folders.folder_of(n))]
        to_recover = [name for name in dict.fromkeys(waiting + stale) if name not in deleted]
        return [*self.uploads.folder.glob(".*"), *remains], deleted, to_recover

    async def _recover(self, leftovers: list[Path], to_recover: list[str]) -> None:
        for staging in leftovers:
            await in_thread(shutil.rmtree, staging, ignore_errors=True)
        for campaign_id in to_recover:
            await self.scheduler.recover(campaign_id)
        await self._repair_links()

    async def _retry_unfinished(self) -> None:
        """Completes what a kill or a full disk has interrupted."""
        while True:
            for campaign_id in list(self.campaign_index.deleted):
                with suppress(KrakenError):
                    await self._finish_deleting(campaign_id)
            for campaign_id in list(self.campaign_index.behind):
                with suppress(KrakenError):
                    async with self.campaign_folders.opened(campaign_id):
                        pass  # Opening a campaign copies what the index lacks.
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
        for campaign_id, links in self._linker.repair().items():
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
            self._disk_problem = await in_thread(_disk_problem, self.folder)
            self._disk_checked = time.monotonic()
            await asyncio.sleep(_DISK_CHECK_S)

    async def _prune(self) -> None:
        while True:
            await asyncio.sleep(_PRUNE_S)
            await in_thread(self.feed.table.prune)
            await in_thread(self.webhooks.table.prune)
            await in_thread(lambda: self.uploads.prune(self.campaign_index.table.used_uploads()))


def _holds_a_campaign(folder: Path) -> bool:
    """Returns False for a folder that a kill left behind before its campaign's first commit."""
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


def _disk_problem(folder: Path) -> str | None:
    if not os.access(folder / FILES[0], os.W_OK):
        return "Its database is gone, or cannot be written to."
    return None if has_room(folder) else "Its disk is full. Free some space."


def start_logging() -> None:
    """Sends the daemon's log to stderr, as one JSON object on each line."""
    handler = logging.StreamHandler()
    names = {"levelname": "level", "message": "event"}
    handler.setFormatter(JsonFormatter(list(names), rename_fields=names, timestamp="time"))
    # Below warnings, libraries would log whole URLs, which may hold secrets.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("kraken_server").setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # stderr may be a file on the disk that is full.
