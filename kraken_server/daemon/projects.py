"""Each project's share of the cores, and its disk quota."""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path

from kraken_server.daemon.campaign_folders import CampaignFolders
from kraken_server.daemon.campaign_index import CampaignIndex
from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.scheduler import DaemonScheduler
from kraken_server.daemon.scope import Scope
from kraken_server.daemon.scoped_uploads import owner_of
from kraken_server.errors import KrakenError, QuotaError
from kraken_server.models import Notice, State, Summary
from kraken_server.resources import Project, ProjectLimits
from kraken_server.settings import DEFAULT_PROJECT
from kraken_server.store.uploads import Uploads
from kraken_server.strategy.core_sharing import Group
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_MEASURE_S = 30
_NO_LIMITS = ProjectLimits()
_OVER_QUOTA = Notice(
    code="over-quota",
    message="The project is over its disk quota, so the campaign is paused.",
    remedy="Delete campaigns or uploads, or have the quota raised. It then goes on by itself.",
)


class Projects:
    """The limits of the daemon's projects, in memory and in daemon.db.

    A project exists while it has a campaign or limits.
    """

    def __init__(
        self,
        database: DaemonDatabase,
        index: CampaignIndex,
        folders: CampaignFolders,
        uploads: Uploads,
        scheduler: DaemonScheduler,
    ) -> None:
        self._database, self._index, self._folders = database, index, folders
        self._uploads, self._scheduler = uploads, scheduler
        rows = database.query("SELECT name, limits FROM projects")
        self._limits = {name: ProjectLimits.model_validate_json(body) for name, body in rows}
        self._used: dict[str, int] = {}  # the bytes of each project that has a quota
        self._enforcing = asyncio.Lock()

    def group_of(self, campaign: str) -> Group:
        """Returns the project of a campaign, as the sharing of cores needs it."""
        project = self._index[campaign].project if campaign in self._index else None
        limits = self._limits.get(project or DEFAULT_PROJECT, _NO_LIMITS)
        return Group(project or DEFAULT_PROJECT, limits.weight, limits.max_cores)

    def describe(self, scope: Scope) -> list[Project]:
        """Returns the projects in a scope, in the order of their names."""
        members: dict[str, list[Summary]] = {
            n: [] for n in (*self._limits, *(scope.projects or ()))
        }
        for listing in self._index.listings():
            members.setdefault(listing.summary.project or DEFAULT_PROJECT, []).append(
                listing.summary
            )
        return [
            Project(
                name=name,
                **dict(self._limits.get(name, _NO_LIMITS)),
                campaigns=len(own),
                degree=sum(each.degree for each in own),
                bugs=sum(each.bugs for each in own),
                used_bytes=self._used.get(name),
            )
            for name, own in sorted(members.items())
            if name in scope
        ]

    async def change(self, name: str, given: ProjectLimits) -> Project:
        """Changes the limits that are given. They take effect at once."""
        async with self._enforcing:
            limits = self._limits.get(name, _NO_LIMITS).model_copy(update=given.given())
            if limits.model_dump() == _NO_LIMITS.model_dump():
                await in_thread(self._database.query, "DELETE FROM projects WHERE name = ?", name)
                self._limits.pop(name, None)
            else:
                row = (name, limits.model_dump_json())
                await in_thread(self._database.query, "REPLACE INTO projects VALUES (?, ?)", *row)
                self._limits[name] = limits
        await self.enforce(name)
        return self.describe(Scope(frozenset([name])))[0]

    def check_room(self, project: str | None, more_bytes: int = 0) -> None:
        """Raises QuotaError unless a project is within its quota, with so many bytes more."""
        name = project or DEFAULT_PROJECT
        quota = self._limits.get(name, _NO_LIMITS).disk_bytes
        if quota is not None and (used := self._used.get(name, 0)) + more_bytes > quota:
            raise QuotaError(
                f"The project {name} has used {used:,} bytes of its quota of {quota:,}.",
                "Delete campaigns or uploads, or have the quota raised.",
            )

    def charge(self, project: str, size: int) -> None:
        """Counts a new upload until the project is next measured."""
        if project in self._used:
            self._used[project] += size

    async def watch_quotas(self) -> None:
        """Enforces the quotas, until it is cancelled."""
        while True:
            for name in list(self._limits):
                await self.enforce(name)
            await asyncio.sleep(_MEASURE_S)

    async def enforce(self, project: str | None) -> None:
        """Measures a project, and pauses or resumes its campaigns if it has crossed its quota."""
        name = project or DEFAULT_PROJECT
        async with self._enforcing:
            summaries = (listing.summary for listing in self._index.listings())
            own = [each for each in summaries if (each.project or DEFAULT_PROJECT) == name]
            if (quota := self._limits.get(name, _NO_LIMITS).disk_bytes) is None:
                self._used.pop(name, None)
            else:
                self._used[name] = await in_thread(self._measure, name, own)
            is_over = quota is not None and self._used[name] > quota
            for campaign in own:
                if campaign.wants_to_run if is_over else _OVER_QUOTA in campaign.warnings:
                    await self._hold(campaign, is_over)

    async def _hold(self, campaign: Summary, is_over: bool) -> None:
        try:
            if is_over:
                await self._scheduler.halt(campaign.id, State.PAUSED)
            async with self._folders.opened(campaign.id) as opened:
                opened.recorder.set_notice(_OVER_QUOTA, is_over)
                await opened.recorder.commit()
            if not is_over and campaign.state is State.PAUSED:
                await self._scheduler.resume(campaign.id)
        except KrakenError as error:
            log.warning("quota.unenforced", extra={"campaign": campaign.id, "error": str(error)})

    def _measure(self, name: str, campaigns: list[Summary]) -> int:
        """Adds up a project's campaigns, and the uploads that it has sent or uses."""
        ids = {each.id for each in campaigns}
        uses = self._database.query("SELECT upload, campaign FROM upload_uses")
        uploads = {upload for upload, campaign in uses if campaign in ids}
        stored = (path.name for path in self._uploads.folder.glob("sha256-*"))
        uploads |= {each for each in stored if name in owner_of(self._uploads, each)[0]}
        tops = [*map(self._folders.folder_of, ids), *map(self._uploads.content, uploads)]
        sizes = {}  # A file that several bundles link to counts once.
        for folder, _, names in (entry for top in tops for entry in os.walk(top)):
            for file in names:
                with suppress(OSError):
                    status = Path(folder, file).lstat()
                    sizes[status.st_ino] = status.st_size
        return sum(sizes.values())
