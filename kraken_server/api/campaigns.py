"""Routes that create, list, control and delete campaigns."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from kraken_server.api.access import (
    GuardedRoute,
    TheCampaign,
    TheDaemon,
    TheScope,
    TheUploads,
    by_project,
    choose_project,
    daemon_of,
    set_location,
)
from kraken_server.api.conditions import ExpectedTags, with_etag
from kraken_server.api.paging import Paging
from kraken_server.daemon.scoped_uploads import ScopedUploads
from kraken_server.errors import concerning
from kraken_server.health import Health
from kraken_server.models import Page, State, Summary
from kraken_server.settings import Controls, MoreSeeds, MoreTokens, Settings
from kraken_server.util.threads import in_thread

router = APIRouter(prefix="/campaigns", tags=["campaigns"], route_class=GuardedRoute)

_Key = Header(min_length=1, max_length=255, description="A key makes a request safe to repeat.")
_States = Query(description="It must be in one of these states.")
_Labels = Query(description="It must have all of these labels.")


async def admit_settings(request: Request, uploads: ScopedUploads, settings: Settings) -> Settings:
    """Returns the settings of a new campaign or build, as far as the caller may have them."""
    if (project := choose_project(request, settings.project)) != settings.project:
        settings = settings.model_copy(update={"project": project})
    daemon_of(request).projects.check_room(project)
    return await in_thread(uploads.confine, settings)


@router.post("", status_code=201)
@by_project
async def create_campaign(
    daemon: TheDaemon,
    uploads: TheUploads,
    settings: Settings,
    request: Request,
    response: Response,
    idempotency_key: Annotated[str | None, _Key] = None,
) -> Summary:
    """Creates a campaign, and responds once its target has run an input.

    A target that cannot be fuzzed gives a 422. Each path is a path on the server, an upload's id,
    or ID/PATH for a file in an uploaded archive.
    """
    settings = await admit_settings(request, uploads, settings)
    if idempotency_key and not uploads.scope.is_whole:  # A header cannot hold a line break.
        idempotency_key = f"{settings.project}\n{idempotency_key}"
    campaign_id = await daemon.campaigns.create(settings, idempotency_key)
    set_location(request, response, f"/campaigns/{campaign_id}")
    return daemon.campaign_index[campaign_id]


@router.get("")
@by_project
async def list_campaigns(
    daemon: TheDaemon,
    scope: TheScope,
    paging: Paging,
    state: Annotated[list[State] | None, _States] = None,
    label: Annotated[list[str] | None, _Labels] = None,
    project: str | None = None,
    health: Health | None = None,
) -> Page[Summary]:
    """Lists campaigns, oldest first."""
    states, labels = set(state or State), set(label or ())
    return paging.page(
        (number, summary)
        for number, summary, *_ in daemon.campaign_index.listings(scope)
        if summary.state in states and labels.issubset(summary.labels)
        if project in (None, summary.project) and (not health or summary.health is health)
    )


@router.get("/{campaign_id}")
async def get_campaign(campaign: TheCampaign, response: Response) -> Summary:
    """Returns a campaign's state, totals and warnings."""
    return with_etag(response, campaign)


@router.patch("/{campaign_id}")
async def change_campaign(
    daemon: TheDaemon,
    campaign: TheCampaign,
    controls: Controls,
    etags: ExpectedTags,
    response: Response,
) -> Summary:
    """Changes the given settings of a campaign. They take effect at once."""
    await daemon.campaigns.adjust(campaign, controls, etags)
    return with_etag(response, daemon.campaign_index[campaign.id])


@router.delete("/{campaign_id}", status_code=204)
async def delete_campaign(daemon: TheDaemon, campaign: TheCampaign) -> None:
    """Stops a campaign and deletes it, with its corpus and its bugs."""
    await daemon.delete_campaign(campaign.id)


@router.post("/{campaign_id}/pause")
async def pause_campaign(daemon: TheDaemon, campaign: TheCampaign) -> Summary:
    """Pauses a campaign, and responds once its processes have exited.

    A campaign that has ended gives a 409.
    """
    await daemon.scheduler.halt(campaign.id, State.PAUSED)
    return daemon.campaign_index[campaign.id]


@router.post("/{campaign_id}/resume")
async def resume_campaign(daemon: TheDaemon, campaign: TheCampaign) -> Summary:
    """Resumes a campaign that is paused or has ended.

    A campaign that has used up its `duration_s` or `execs` gives a 409.
    """
    daemon.projects.check_room(campaign.project)
    await daemon.scheduler.resume(campaign.id)
    return daemon.campaign_index[campaign.id]


@router.post("/{campaign_id}/stop")
async def stop_campaign(daemon: TheDaemon, campaign: TheCampaign) -> Summary:
    """Stops a campaign, and responds once it has ended. One that has already ended is unchanged."""
    await daemon.scheduler.halt(campaign.id, State.STOPPED)
    return daemon.campaign_index[campaign.id]


@router.post("/{campaign_id}/seeds", status_code=202)
async def add_seeds(
    daemon: TheDaemon, campaign: TheCampaign, uploads: TheUploads, more: MoreSeeds
) -> Summary:
    """Adds seeds to a campaign. They are stored at once, and run as soon as it is running."""
    daemon.projects.check_room(campaign.project)
    with concerning("seeds"):
        seeds = await in_thread(uploads.references, more.seeds)
    await daemon.add_seeds(campaign.id, MoreSeeds(seeds=seeds))
    return daemon.campaign_index[campaign.id]


@router.post("/{campaign_id}/tokens", status_code=202)
async def add_tokens(
    daemon: TheDaemon, campaign: TheCampaign, uploads: TheUploads, more: MoreTokens
) -> Summary:
    """Adds tokens or dictionary files to a campaign's dictionary."""
    with concerning("dictionaries"):
        files = await in_thread(uploads.references, more.dictionaries)
    await daemon.add_tokens(campaign.id, more.model_copy(update={"dictionaries": files}))
    return daemon.campaign_index[campaign.id]
