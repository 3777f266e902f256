"""Creates campaigns, gives them new builds, and keeps their names unique within a project."""

import hashlib
import logging
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from kraken_server.campaign.campaign import new_id
from kraken_server.daemon.campaign_folders import CampaignFolders
from kraken_server.daemon.campaign_index import CampaignIndex
from kraken_server.daemon.paths import PathPolicy
from kraken_server.daemon.scheduler import DaemonScheduler
from kraken_server.errors import ConflictError, DiskFullError, KrakenError, concerning
from kraken_server.models import Build, Summary
from kraken_server.resources import Push
from kraken_server.settings import DEFAULT_PROJECT, Controls, Settings, check_skip_options
from kraken_server.store.uploads import Uploads
from kraken_server.util.threads import NamedLocks, in_thread

log = logging.getLogger(__name__)

# A push that does not give these keeps them. People change most of them while a campaign runs, and
# without the last two, the corpus would lose its options or a skipped option would be run.
_KEPT_ON_PUSH = {*Controls.model_fields, "tokens", "dictionaries", "fuzz_options", "skip_options"}


class CampaignService:
    """Carries out the requests that create a campaign, push a build to it or change it."""

    def __init__(
        self,
        campaign_folders: CampaignFolders,
        campaign_index: CampaignIndex,
        scheduler: DaemonScheduler,
        paths: PathPolicy,
        uploads: Uploads,
    ) -> None:
        self._folders = campaign_folders
        self._locks = NamedLocks()
        self._index = campaign_index
        self._scheduler = scheduler
        self._paths = paths
        self._uploads = uploads

    async def create(self, settings: Settings, key: str | None) -> str:
        """Creates a campaign and returns its id. The same idempotency key gives the same one."""
        if key is None:
            return await self._create_unique(new_id(), settings)
        body = settings.model_dump_json(exclude_defaults=True)
        digest = hashlib.sha256(body.encode()).hexdigest()
        async with self._locks.get(f"key {key}"):
            known = await in_thread(self._index.table.request, key)
            # A kill may have left it unlisted. One that was refused has left no folder.
            has_folder = (
                await in_thread(self._folders.folder_of(known[1]).exists) if known else False
            )
            if known and has_folder and known[1] not in self._index:
                await self._scheduler.recover(known[1])
            if not known or known[1] not in self._index:
                await in_thread(self._index.table.set_request, key, digest, made := new_id())
                return await self._create_unique(made, settings)
            if known[0] != digest:
                with concerning("Idempotency-Key"):
                    raise KrakenError("That key was used with another body.", "Choose a new key.")
            return known[1]

    async def push(self, given: Settings) -> Push:
        """Gives the campaign of that project and name a new build, or creates the campaign."""
        settings = await in_thread(self._paths.resolve, given)
        project, name = settings.project or DEFAULT_PROJECT, settings.title
        settings = settings.model_copy(update={"project": project, "name": name})
        async with self._locks.get(f"name {project} {name}"):
            if not (campaign := self._find(project, name)):
                created = await self._create(new_id(), settings)
                return Push(outcome="created", campaign=self._index[created])
            return await self._push(campaign, settings, given.model_fields_set)

    async def push_to(self, campaign: Summary, given: Settings) -> Push:
        """Gives one campaign a new build. It keeps its name and its project."""
        identity = {"project": campaign.project, "name": campaign.name}
        for field, value in identity.items():
            if getattr(given, field) not in (None, value):
                with concerning(field):
                    cause = f"A push to a campaign's id cannot change its {field}."
                    raise KrakenError(cause, f"Leave {field} out.")
        settings = (await in_thread(self._paths.resolve, given)).model_copy(update=identity)
        async with self._locks.get(f"name {campaign.project or DEFAULT_PROJECT} {campaign.name}"):
            return await self._push(campaign, settings, given.model_fields_set - set(identity))

    async def _push(self, campaign: Summary, settings: Settings, given: set[str]) -> Push:
        has_changed = await self._update(campaign, settings, given)
        await in_thread(self._release_uploads, campaign.id)
        summary = self._index[campaign.id]
        return Push(outcome="updated" if has_changed else "unchanged", campaign=summary)

    async def adjust(
        self, campaign: Summary, controls: Controls, etags: Collection[str] | None
    ) -> None:
        """Changes settings of a campaign that has one of the `etags`. A taken name is refused."""
        name = campaign.name
        if "name" in controls.model_fields_set:
            name = Settings(command=campaign.command or [name], name=controls.name).title
        async with (
            self.reserve_name(campaign.project, name, campaign.id),
            self._folders.opened(campaign.id) as opened,
        ):
            await opened.adjust(controls, etags)

    @asynccontextmanager
    async def reserve_name(
        self, project: str | None, name: str, campaign: str
    ) -> AsyncIterator[None]:
        """Keeps a name for the campaign during the block, or raises if another campaign has it."""
        async with self._locks.get(f"name {project or campaign} {name}"):
            if project and (other := self._index.named(project, name)) and other.id != campaign:
                cause = f"The project {project} has a campaign {name}, which is {other.id}."
                with concerning("name"):
                    raise ConflictError(cause, "Choose another name, or push a build to that one.")
            yield

    def _find(self, project: str, name: str) -> Summary | None:
        """Finds a campaign by name. The default project includes campaigns that have no project."""
        if (named := self._index.named(project, name)) or project != DEFAULT_PROJECT:
            return named
        newest_first = (listing.summary for listing in reversed(self._index.listings()))
        found = [each for each in newest_first if not each.project and each.name == name]
        return max(found, key=lambda each: each.wants_to_run, default=None)

    async def _create_unique(self, campaign_id: str, settings: Settings) -> str:
        settings = await in_thread(self._paths.resolve, settings)
        async with self.reserve_name(settings.project, settings.title, campaign_id):
            return await self._create(campaign_id, settings)

    async def _create(self, campaign_id: str, settings: Settings) -> str:
        check_skip_options(settings, settings.model_fields_set)
        try:
            uploads = self._uploads.needed_by(settings)
            await in_thread(self._index.table.use_uploads, campaign_id, uploads)
            await self._scheduler.create(campaign_id, settings)
        except KrakenError:
            try:
                await self._folders.discard(campaign_id)
            except DiskFullError:  # There may be no room to rename it, but removing it needs none.
                self._folders.hide(campaign_id)
                folder = self._folders.folder_of(campaign_id)
                await in_thread(shutil.rmtree, folder, ignore_errors=True)
            raise
        return campaign_id

    async def _update(self, campaign: Summary, settings: Settings, given: set[str]) -> bool:
        """Gives an existing campaign the pushed settings. Returns whether anything changed."""
        old, table = (await in_thread(self._read, campaign.id))[0], self._index.table
        settings = settings.model_copy(update={n: getattr(old, n) for n in _KEPT_ON_PUSH - given})
        check_skip_options(settings, given)
        programs = [settings.command[0], *settings.sanitized]
        cannot_change = all(self._uploads.named_in([program]) for program in programs)
        if settings.is_like(old) and cannot_change and not campaign.push_error:
            return False
        await in_thread(table.use_uploads, campaign.id, self._uploads.needed_by(settings))
        return await self._scheduler.rebuild(campaign.id, settings)

    def _release_uploads(self, campaign_id: str) -> None:
        """Releases the uploads that a campaign no longer needs.

        Every push does this, so the next push makes up for one that was killed or had no room.
        """
        table = self._index.table
        try:
            settings, builds = self._read(campaign_id)
            unwanted = table.keep_uploads(campaign_id, self._uploads.needed_by(settings, builds))
            self._uploads.release_bundles(unwanted, table.used_uploads())
        except KrakenError as error:
            log.warning("uploads.unreleased", extra={"campaign": campaign_id, "error": str(error)})

    def _read(self, campaign_id: str) -> tuple[Settings, list[Build]]:
        """Returns a campaign's stored settings, and the builds that it still keeps."""
        with self._folders.read(campaign_id) as reader:
            if settings := reader.settings():
                return settings, [each for each in reader.builds() if not each.pruned]
        raise ConflictError(f"The folder of campaign {campaign_id} is empty.", "Restore it.")
