"""Routes for continuous fuzzing: pushing builds, baselines, exports, imports and backups."""

import tarfile

from fastapi import APIRouter, Request, Response

from kraken_server.api.access import (
    GuardedRoute,
    TheCampaign,
    TheDaemon,
    TheUploads,
    by_project,
    needs,
    set_location,
)
from kraken_server.api.bodies import Tarball
from kraken_server.api.campaigns import admit_settings
from kraken_server.daemon.backup import add_backup, add_export
from kraken_server.errors import ConflictError, KrakenError, NotFoundError
from kraken_server.models import ChangeCoverage, Summary
from kraken_server.resources import Bundling, NewBundle, NewImport, Push, Role
from kraken_server.settings import Settings
from kraken_server.store.files import explain_os_errors
from kraken_server.store.packing import add_bytes
from kraken_server.target.files import read_portably
from kraken_server.target.saved_builds import files_of
from kraken_server.triage.baseline import Baseline
from kraken_server.util.threads import in_thread

router = APIRouter(tags=["continuous"], route_class=GuardedRoute)


@router.post("/bundles")
@by_project
def create_bundle(uploads: TheUploads, new: NewBundle) -> Bundling:
    """Makes a folder out of files that were uploaded one by one, or lists those still missing."""
    return uploads.bundle(new)


@router.post("/builds")
@by_project
async def push_build(
    daemon: TheDaemon, uploads: TheUploads, settings: Settings, request: Request
) -> Push:
    """Gives a new build and settings to the campaign with that project and name.

    If there is no such campaign, it is created. A build that cannot be fuzzed gives a 422, and the
    previous build keeps running.
    """
    done = await daemon.campaigns.push(await admit_settings(request, uploads, settings))
    request.state.project = done.campaign.project
    return done


@router.post("/campaigns/{campaign_id}/builds")
async def push_build_to_campaign(
    daemon: TheDaemon, campaign: TheCampaign, uploads: TheUploads, settings: Settings
) -> Push:
    """Gives a new build and settings to this campaign, which keeps its name and its project."""
    daemon.projects.check_room(campaign.project)
    return await daemon.campaigns.push_to(campaign, await in_thread(uploads.confine, settings))


@router.get("/campaigns/{campaign_id}/baseline")
def get_baseline(daemon: TheDaemon, campaign: TheCampaign) -> Baseline:
    """Returns what `kraken fuzz --baseline` needs from a campaign, apart from its corpus."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        return Baseline.read(reader)


@router.get("/campaigns/{campaign_id}/builds/{build_id}/files", response_class=Tarball)
def get_build_files(daemon: TheDaemon, campaign: TheCampaign, build_id: str) -> Response:
    """Downloads a .tar.gz of a build: each variant's program and libraries, and its sources.

    `kraken fuzz --baseline` replays bugs on it. A build that is no longer kept gives a 409.
    """
    with daemon.campaign_folders.read(campaign.id) as reader:
        if not (build := next((each for each in reader.builds() if each.id == build_id), None)):
            raise NotFoundError(f"build {build_id} in campaign {campaign.id}")
    try:
        files = files_of(reader.folder, build)
    except KrakenError as error:
        raise ConflictError(error.cause, error.remedy) from None

    def fill(archive: tarfile.TarFile) -> None:
        with explain_os_errors("It may just have been pruned. Try again."):
            for name, path in files.items():
                add_bytes(archive, name, read_portably(path), 0o755)

    return Tarball.of(f"build-{build.id}", fill)


@router.get("/campaigns/{campaign_id}/changes")
def get_changes(daemon: TheDaemon, campaign: TheCampaign) -> ChangeCoverage | None:
    """Says which lines of a campaign's `diff` were reached, were missed, or are not in its target.

    It gives null without a diff, and until the corpus has been run on the build.
    """
    with daemon.campaign_folders.read(campaign.id) as reader:
        return reader.changed_lines()


@router.get("/campaigns/{campaign_id}/export", response_class=Tarball)
@needs(Role.OPERATOR)
def export_campaign(daemon: TheDaemon, campaign: TheCampaign) -> Response:
    """Downloads a .tar.gz of all that is stored for a campaign, with the uploads that it uses."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        reader.verify()
    folder = daemon.campaign_folders.folder_of(campaign.id)
    return Tarball.of(campaign.id, lambda archive: add_export(archive, daemon.folder, folder))


@router.post("/imports", status_code=201)
async def import_campaign(
    daemon: TheDaemon, new: NewImport, request: Request, response: Response
) -> Summary:
    """Imports an exported campaign. It keeps its id, and resumes if it was running."""
    summary = await daemon.import_campaign(new.upload)
    set_location(request, response, f"/campaigns/{summary.id}")
    return summary


@router.get("/backup", response_class=Tarball)
@needs(Role.OPERATOR)
def get_backup(daemon: TheDaemon) -> Response:
    """Downloads a backup of the whole daemon, for `kraken restore`. Campaigns keep running.

    The archive's last file, `kraken-archive.json`, lists under `lacks` whatever could not be read.
    """
    return Tarball.of("kraken-backup", lambda archive: add_backup(archive, daemon.folder))
