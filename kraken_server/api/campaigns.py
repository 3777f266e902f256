"""Routes for campaigns, and their history."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from kraken_server.api.access import CURSOR, GuardedRoute, TheCampaign, TheDaemon, find_campaign
from kraken_server.models import CoverageCurve, DegreeHistory, Page, Summary
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.threads import in_thread

router = APIRouter(prefix="/campaigns", tags=["campaigns"], route_class=GuardedRoute)


@router.post("", status_code=201)
async def create_campaign(
    daemon: TheDaemon, settings: Settings, request: Request, response: Response
) -> Summary:
    """Answers once the target has run an input. One that cannot be fuzzed gives a 422."""
    campaign_id = await daemon.create(settings)
    response.headers["Location"] = request.url_for("get_campaign", campaign_id=campaign_id).path
    return await in_thread(find_campaign, daemon, campaign_id)


@router.get("")
def list_campaigns(
    daemon: TheDaemon,
    after: Annotated[str, Query(pattern=CURSOR)] = "0",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Page[Summary]:
    """Oldest first."""
    found = daemon.store.summaries(int(after), limit + 1)
    cursor = str(list(found)[limit - 1]) if len(found) > limit else None
    return Page(items=list(found.values())[:limit], next=cursor)


@router.get("/{campaign_id}")
def get_campaign(campaign: TheCampaign) -> Summary:
    return campaign


@router.post("/{campaign_id}/stop")
async def stop_campaign(daemon: TheDaemon, campaign: TheCampaign) -> Summary:
    """Answers once it has ended. One that has ended already is left as it is."""
    await daemon.stop(campaign.id)
    return await in_thread(find_campaign, daemon, campaign.id)


@router.get("/{campaign_id}/coverage")
def get_coverage(daemon: TheDaemon, campaign: TheCampaign) -> CoverageCurve:
    """The coverage curve, thinned to at most 1,000 points."""
    with CampaignReader(daemon.folder_of(campaign.id)) as reader:
        return CoverageCurve(points=reader.points())


@router.get("/{campaign_id}/parallelism")
def get_parallelism(daemon: TheDaemon, campaign: TheCampaign) -> DegreeHistory:
    """The number of workers, and its last 1,000 changes."""
    with CampaignReader(daemon.folder_of(campaign.id)) as reader:
        history = reader.degrees()
    return DegreeHistory(degree=campaign.degree, history=history)
