"""Routes for campaigns, and their history."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from kraken_server.api.access import CURSOR, GuardedRoute, TheCampaign, TheDaemon, find_campaign
from kraken_server.models import CoverageCurve, DegreeHistory, Page, Summary, Worker
from kraken_server.settings import Controls, Settings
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


@router.patch("/{campaign_id}")
async def change_campaign(daemon: TheDaemon, campaign: TheCampaign, controls: Controls) -> Summary:
    """Changes the fields that are given, at once. A campaign that has ended gives a 409."""
    live = daemon.live(campaign.id)
    if not live or not await live.adjust(controls):
        raise HTTPException(409, "The campaign has ended, so its settings cannot be changed.")
    return await in_thread(find_campaign, daemon, campaign.id)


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
    """The number of workers, its last 1,000 changes, and what lies behind them."""
    with CampaignReader(daemon.folder_of(campaign.id)) as reader:
        return DegreeHistory(
            degree=campaign.degree, history=reader.degrees(), **dict(reader.scaling())
        )


@router.get("/{campaign_id}/workers")
async def list_workers(daemon: TheDaemon, campaign: TheCampaign) -> Page[Worker]:
    """As they are now. A campaign that has ended has none."""
    live = daemon.live(campaign.id)
    return Page(items=live.workers() if live else [])
