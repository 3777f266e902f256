"""Routes for how a campaign has fared."""

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from kraken_server.api.access import GuardedRoute, TheCampaign, TheDaemon, read
from kraken_server.models import CoverageCurve, DegreeHistory, Page, Worker
from kraken_server.store.corpus_archive import stream_corpus

router = APIRouter(prefix="/campaigns/{campaign_id}", tags=["progress"], route_class=GuardedRoute)


@router.get("/coverage")
def get_coverage(daemon: TheDaemon, campaign: TheCampaign) -> CoverageCurve:
    """The coverage curve, thinned to at most 1,000 points."""
    with read(daemon, campaign.id) as reader:
        return CoverageCurve(points=reader.points())


@router.get("/parallelism")
def get_parallelism(daemon: TheDaemon, campaign: TheCampaign) -> DegreeHistory:
    """The number of workers, its last 1,000 changes, and what lies behind them."""
    with read(daemon, campaign.id) as reader:
        return DegreeHistory(
            degree=campaign.degree, history=reader.degrees(), **dict(reader.scaling())
        )


@router.get("/workers")
async def list_workers(daemon: TheDaemon, campaign: TheCampaign) -> Page[Worker]:
    """As they are now. A campaign that is not running has none."""
    return Page(items=daemon.roster.workers(campaign.id))


class Tarball(StreamingResponse):
    media_type = "application/gzip"


@router.get("/corpus", response_class=Tarball)
def get_corpus(daemon: TheDaemon, campaign: TheCampaign) -> Response:
    """A .tar.gz of its inputs, which can be uploaded as seeds."""
    headers = {"Content-Disposition": f'attachment; filename="corpus-{campaign.id}.tar.gz"'}
    with read(daemon, campaign.id) as reader:
        return Tarball(stream_corpus(reader.corpus), headers=headers)
