"""Routes for a campaign's source coverage, and for what its options add to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Response

from kraken_server.api.access import GuardedRoute, TheCampaign, TheDaemon
from kraken_server.api.bodies import Text
from kraken_server.api.paging import Limit
from kraken_server.coverage.lcov import write_lcov
from kraken_server.coverage.models import (
    AnnotatedSource,
    Blocker,
    FileCoverage,
    MappedFile,
    OptionAdvice,
)
from kraken_server.coverage.option_advice import advise_on_options
from kraken_server.coverage.report import CoverageReport, map_regions, ranked_options
from kraken_server.errors import DamagedError, KrakenError
from kraken_server.models import FoundOption, Page
from kraken_server.store.campaign_reader import CampaignReader

router = APIRouter(prefix="/campaigns/{campaign_id}", tags=["insight"], route_class=GuardedRoute)


@contextmanager
def _unchanged_build(daemon: TheDaemon, campaign: TheCampaign) -> Iterator[CampaignReader]:
    """Opens the campaign for reading. If its target has changed, the error becomes a 409."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        try:
            yield reader
        except DamagedError:
            raise
        except KrakenError as error:
            raise HTTPException(409, str(error)) from None


def _coverage(daemon: TheDaemon, campaign: TheCampaign) -> CoverageReport:
    with _unchanged_build(daemon, campaign) as reader:
        return CoverageReport(reader)


TheCoverage = Annotated[CoverageReport, Depends(_coverage)]


@router.get("/regions")
def list_regions(coverage: TheCoverage) -> Page[FileCoverage]:
    """Lists the covered regions, edges and lines, by file and function.

    It gives a 409 if the target has changed.
    """
    return Page(items=coverage.files())


@router.get("/map")
def get_map(daemon: TheDaemon, campaign: TheCampaign) -> Page[MappedFile]:
    """Lists only the regions of each file, which is quicker and smaller than `/regions`."""
    with _unchanged_build(daemon, campaign) as reader:
        return Page(items=map_regions(reader))


@router.get("/source")
def get_source(coverage: TheCoverage, file: str) -> AnnotatedSource:
    """Returns a source file with the coverage of each line.

    The file must be under the source root, and be named in the target's debug information.
    """
    try:
        return coverage.annotate(coverage.find_file(file))
    except KrakenError as error:
        raise HTTPException(404, str(error)) from None


@router.get("/blockers")
def list_blockers(coverage: TheCoverage, limit: Limit = 20) -> Page[Blocker]:
    """Lists branches that are reached but never taken, those with most code behind them first."""
    return Page(items=coverage.blockers(limit))


@router.get("/options")
def list_options(daemon: TheDaemon, campaign: TheCampaign) -> Page[FoundOption]:
    """Lists the target's options, those that opened most edges first.

    The list is empty unless the campaign has `fuzz_options`.
    """
    with daemon.campaign_folders.read(campaign.id) as reader:
        return Page(items=ranked_options(reader))


@router.get("/options/advice")
def get_option_advice(daemon: TheDaemon, campaign: TheCampaign) -> OptionAdvice | None:
    """Estimates how much unreached code lies behind options that are not being fuzzed.

    It gives null if they are being fuzzed, for a harness, and for a program without options.
    """
    with _unchanged_build(daemon, campaign) as reader:
        return advise_on_options(CoverageReport(reader))


@router.get("/lcov", response_class=Text)
def get_lcov(coverage: TheCoverage) -> Response:
    """Returns the campaign's coverage as an lcov tracefile."""
    return Text(write_lcov(coverage))
