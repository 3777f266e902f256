"""Routes for continuous fuzzing: pushing builds, baselines, exports, imports and backups."""

from fastapi import APIRouter, Request, Response

from kraken_server.api.access import GuardedRoute, TheCampaign, TheDaemon, needs, set_location
from kraken_server.api.bodies import Tarball
from kraken_server.daemon.backup import add_backup, add_export
from kraken_server.models import Summary
from kraken_server.resources import Bundling, NewBundle, NewImport, Push, Role
from kraken_server.settings import Settings
from kraken_server.triage.baseline import Baseline

router = APIRouter(tags=["continuous"], route_class=GuardedRoute)


@router.post("/bundles")
def create_bundle(daemon: TheDaemon, new: NewBundle) -> Bundling:
    """Makes a folder out of files that were uploaded one by one, or lists those still missing."""
    return daemon.uploads.bundle(new)


@router.post("/builds")
async def push_build(daemon: TheDaemon, settings: Settings) -> Push:
    """Gives a new build and settings to the campaign with that project and name.

    If there is no such campaign, it is created. A build that cannot be fuzzed gives a 422, and the
    previous build keeps running.
    """
    return await daemon.campaigns.push(settings)


@router.get("/campaigns/{campaign_id}/baseline")
def get_baseline(daemon: TheDaemon, campaign: TheCampaign) -> Baseline:
    """Returns what `kraken fuzz --baseline` needs from a campaign, apart from its corpus."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        return Baseline.read(reader)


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
