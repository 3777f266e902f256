"""Routes for campaigns' progress: builds, coverage over time, workers, cores and the corpus."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response

from kraken_server.api.access import GuardedRoute, TheCampaign, TheDaemon, TheScope, by_project
from kraken_server.api.bodies import Bytes, Packed, Tarball
from kraken_server.daemon.trends import trend_of
from kraken_server.errors import NotFoundError
from kraken_server.models import (
    Build,
    CoverageCurve,
    Day,
    DegreeHistory,
    Page,
    Trend,
    TrendStep,
    Worker,
)
from kraken_server.resources import CoreChange, CoreUse, NodeList
from kraken_server.store.campaign_reader import MOST_POINTS, CampaignReader
from kraken_server.store.input_files import read_input
from kraken_server.store.packing import add_corpus
from kraken_server.store.untriaged import UNTRIAGED

router = APIRouter(prefix="/campaigns/{campaign_id}", tags=["progress"], route_class=GuardedRoute)
of_all = APIRouter(tags=["progress"], route_class=GuardedRoute)


@of_all.get("/cores")
@by_project
def get_cores(daemon: TheDaemon, scope: TheScope) -> CoreUse:
    """Returns the number of cores, and how they have been shared between campaigns.

    It lists the last 2,000 changes in any campaign's number of workers, oldest first.
    """
    changes = [
        CoreChange(time=time, campaign=campaign, degree=degree)
        for time, campaign, degree in daemon.feed.table.degree_changes(2000, scope)
    ]
    return CoreUse(cores=daemon.pool.total(), changes=changes)


@of_all.get("/nodes")
async def list_nodes(daemon: TheDaemon) -> NodeList:
    """Lists the machines that the daemon fuzzes on: its own, and those of its Ray cluster."""
    return daemon.nodes()


@of_all.get("/projects/{name:path}/trend")
def get_project_trend(daemon: TheDaemon, name: str, by: TrendStep = TrendStep.BUILD) -> Trend:
    """Returns the sums of a project's coverage and open bugs, by revision or by week."""
    members = daemon.campaign_index.in_project(name)

    def readers() -> Iterator[CampaignReader]:
        for campaign in members:
            with daemon.campaign_folders.read(campaign.id) as reader:
                yield reader

    return trend_of(readers(), by)


@router.get("/trend")
def get_trend(daemon: TheDaemon, campaign: TheCampaign, by: TrendStep = TrendStep.BUILD) -> Trend:
    """Returns a campaign's coverage and open bugs, by build or by week."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        return trend_of([reader], by)


@router.get("/build")
def get_build(daemon: TheDaemon, campaign: TheCampaign) -> Build:
    """Returns a campaign's latest build, with the command of each variant."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        if build := reader.build():
            return build
    raise NotFoundError(f"build of campaign {campaign.id} yet")


@router.get("/builds")
def list_builds(daemon: TheDaemon, campaign: TheCampaign) -> Page[Build]:
    """Lists a campaign's builds, oldest first."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        return Page(items=reader.builds())


@router.get("/days")
def list_days(daemon: TheDaemon, campaign: TheCampaign) -> Page[Day]:
    """Lists a campaign's totals for each day on which it ran or changed, oldest first.

    These totals never expire.
    """
    with daemon.campaign_folders.read(campaign.id) as reader:
        return Page(items=reader.days())


@router.get("/coverage")
def get_coverage(
    daemon: TheDaemon,
    campaign: TheCampaign,
    limit: Annotated[int, Query(ge=2, le=MOST_POINTS)] = MOST_POINTS,
) -> CoverageCurve:
    """Returns a campaign's coverage over time, thinned to at most `limit` points."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        return CoverageCurve(points=reader.points(limit))


@router.get("/parallelism")
def get_parallelism(daemon: TheDaemon, campaign: TheCampaign) -> DegreeHistory:
    """Returns a campaign's number of workers, its last 1,000 changes, and the reasons for them."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        history, scaling = reader.degrees(), reader.scaling()
    return DegreeHistory(degree=campaign.degree, history=history, **dict(scaling))


@router.get("/workers")
async def list_workers(daemon: TheDaemon, campaign: TheCampaign) -> Page[Worker]:
    """Lists a campaign's current workers. A campaign that is not running has none."""
    return Page(items=daemon.workers(campaign.id))


@router.get("/corpus", response_class=Tarball)
def get_corpus(daemon: TheDaemon, campaign: TheCampaign) -> Response:
    """Downloads a campaign's corpus as a .tar.gz, which can be uploaded as seeds."""
    corpus = daemon.campaign_folders.folder_of(campaign.id) / "corpus"
    return Tarball.of(f"corpus-{campaign.id}", lambda archive: add_corpus(archive, corpus))


@router.get("/corpus/{name}", response_class=Bytes)
def get_corpus_input(
    daemon: TheDaemon, campaign: TheCampaign, name: str, packed: Packed = False
) -> Response:
    """Downloads one input of the corpus, such as a blocker's smallest."""
    path = daemon.campaign_folders.folder_of(campaign.id) / "corpus" / name
    with suppress(OSError):
        if re.fullmatch("[0-9a-f]{40}", name):
            return Bytes(read_input(path) if packed else path.read_bytes())
    raise NotFoundError(f"input {name} in campaign {campaign.id}")


@router.get("/untriaged", response_class=Tarball)
def get_untriaged(daemon: TheDaemon, campaign: TheCampaign) -> Response:
    """Downloads a .tar.gz of the failing inputs that are waiting for triage."""
    folder = daemon.campaign_folders.folder_of(campaign.id) / UNTRIAGED
    return Tarball.of(f"untriaged-{campaign.id}", lambda archive: add_corpus(archive, folder))
