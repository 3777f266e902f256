"""Puts a daemon's parts together, and looks after them from its start to its end."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kraken_server.campaign.cores import CorePool
from kraken_server.cluster.cluster import Cluster
from kraken_server.cluster.pool import ClusterPool
from kraken_server.daemon.cabinet import Cabinet
from kraken_server.daemon.catalog import Catalog
from kraken_server.daemon.events import EventFeed
from kraken_server.daemon.links import Links
from kraken_server.daemon.paths import PathPolicy
from kraken_server.daemon.projects import Projects
from kraken_server.daemon.roster import Roster
from kraken_server.daemon.tokens import Tokens
from kraken_server.daemon.webhooks import Webhooks
from kraken_server.errors import KrakenError
from kraken_server.models import LOCAL
from kraken_server.resources import Node, NodeList
from kraken_server.settings import MoreSeeds, MoreTokens
from kraken_server.store.daemon.audit import AuditTable
from kraken_server.store.daemon.bugs import BugTable
from kraken_server.store.daemon.campaigns import CampaignTable
from kraken_server.store.daemon.database import FILES, DaemonDatabase
from kraken_server.store.daemon.events import EventTable
from kraken_server.store.daemon.webhooks import WebhookTable
from kraken_server.store.database import COPIES
from kraken_server.store.transfer import settle_in, unpack_export
from kraken_server.store.uploads import Uploads
from kraken_server.threads import in_thread

log = logging.getLogger(__name__)

_PRUNE_S = 600


@dataclass(frozen=True, kw_only=True)
class Options:
    cores: int | None = None
    cluster: Cluster | None = None
    token: str | None = None
    roots: Sequence[Path] | None = None  # of the paths that requests may name; none for any
    webhook_hosts: Sequence[str] = ()
    secrets: Sequence[Path] = ()  # besides its own folder's


class Daemon:
    def __init__(self, database: DaemonDatabase, options: Options) -> None:
        self.folder = folder = database.folder
        self.tokens = Tokens(database, options.token)
        self.audit = AuditTable(database)
        self.bugs = BugTable(database)
        self.feed = EventFeed(EventTable(database))
        self.webhooks = Webhooks(WebhookTable(database), self.feed, options.webhook_hosts)
        self.uploads = Uploads(folder / "uploads")
        self.catalog = Catalog(CampaignTable(database), self.feed.notify)
        self.cabinet = Cabinet(folder / "campaigns", self.catalog, Links(self.bugs, self.catalog))
        self.cluster = cluster = options.cluster
        self.pool = ClusterPool(options.cores, cluster) if cluster else CorePool(options.cores)
        own = [
            self.uploads.folder,
            self.cabinet.folder,
            *(folder / name for name in (*FILES, COPIES)),
        ]
        self._paths = PathPolicy(self.uploads, options.roots, [*own, *options.secrets])
        self.roster = Roster(self.cabinet, self.catalog, self.pool, self._paths)
        self.projects = Projects(self.cabinet, self.catalog, self.roster, self._paths, self.uploads)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await in_thread(settle_in, self.folder, self.catalog.table)
        leftovers = await in_thread(self._find_leftovers)  # before any request can add to them
        self.webhooks.start()
        async with asyncio.TaskGroup() as tasks:
            chores = [tasks.create_task(self.feed.run()), tasks.create_task(self._prune())]
            chores += [tasks.create_task(self.cluster.run())] if self.cluster else []
            recovering = tasks.create_task(self._recover(*leftovers))
            running = tasks.create_task(self.roster.run())
            try:
                yield
            finally:
                self.roster.interrupt()
                await asyncio.wait([recovering, running])
                await self.webhooks.close()
                for chore in chores:
                    chore.cancel()

    def nodes(self) -> NodeList:
        others = self.cluster.nodes() if self.cluster else []
        degree = sum(listing.summary.degree for listing in self.catalog.listings())
        degree = max(0, degree - sum(node.degree for node in others))
        own = Node(name=LOCAL, cores=self.pool.count(), degree=min(degree, self.pool.count()))
        return NodeList(items=[own, *others], cluster=self.cluster and self.cluster.state)

    async def import_campaign(self, upload_id: str) -> str:
        """Returns its id, which it keeps."""
        archive = await in_thread(self.uploads.locate, upload_id, "")
        staging = await in_thread(self.uploads.stage)
        try:
            arrival = await in_thread(unpack_export, archive, staging / "content", self.uploads)
            summary = arrival.summary
            await in_thread(self._paths.check_stored, arrival.settings, arrival.builds)
            async with self.projects.naming(summary.project, summary.name, summary.id):
                await in_thread(
                    arrival.move_in, self.cabinet.folder, self.uploads, self.catalog.table
                )
                await self.roster.recover(summary.id)
        finally:
            await in_thread(shutil.rmtree, staging, ignore_errors=True)
        return summary.id

    async def add_seeds(self, campaign_id: str, more: MoreSeeds) -> None:
        paths = await in_thread(self._paths.seeds, more.seeds)
        async with self.cabinet.opened(campaign_id) as dossier:
            await dossier.add_seeds(paths)

    async def add_tokens(self, campaign_id: str, more: MoreTokens) -> None:
        paths = await in_thread(self._paths.files, more.dictionaries)
        async with self.cabinet.opened(campaign_id) as dossier:
            uploads = self.uploads.named_in(paths)
            await in_thread(self.catalog.table.use_uploads, campaign_id, uploads)
            await dossier.add_tokens(more.model_copy(update={"dictionaries": paths}))

    def _find_leftovers(self) -> tuple[list[Path], list[str], list[str]]:
        """Half-made uploads, half-deleted campaigns, and campaigns that need a look."""
        names = [path.name for path in self.cabinet.folder.glob("*")]
        doomed = [name[1:] for name in names if name.startswith(".")]
        summaries = [listing.summary for listing in self.catalog.listings()]
        summaries.sort(key=lambda summary: not summary.state.is_active)
        waiting = [summary.id for summary in summaries if summary.wants_to_run]
        stale = [n for n in names if not self.catalog.is_current(n, self.cabinet.folder_of(n))]
        unsettled = [n for n in dict.fromkeys(waiting + stale) if n[0] != "." and n not in doomed]
        return list(self.uploads.folder.glob(".*")), doomed, unsettled

    async def _recover(self, stagings: list[Path], doomed: list[str], unsettled: list[str]) -> None:
        for campaign_id in doomed:
            with suppress(KrakenError):
                await self.cabinet.finish_discarding(campaign_id)
        for staging in stagings:
            await in_thread(shutil.rmtree, staging, ignore_errors=True)
        for campaign_id in unsettled:
            await self.roster.recover(campaign_id)

    async def _prune(self) -> None:
        while True:
            await asyncio.sleep(_PRUNE_S)
            try:
                await in_thread(self.feed.table.prune)
                await in_thread(self.webhooks.table.prune)
                await in_thread(lambda: self.uploads.prune(self.catalog.table.used_uploads()))
            except KrakenError as error:
                log.warning("prune.failed", extra={"error": str(error)})
