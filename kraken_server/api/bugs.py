"""Routes for a campaign's bugs."""

from pathlib import Path
from typing import Annotated

import aiofiles
from fastapi import APIRouter, Depends, HTTPException, Response

from kraken_server.api.access import GuardedRoute, TheCampaign, TheDaemon
from kraken_server.models import Bug, Page
from kraken_server.store.campaign_reader import CampaignReader, report_path, reproducer_path

router = APIRouter(prefix="/campaigns/{campaign_id}/bugs", tags=["bugs"], route_class=GuardedRoute)


@router.get("")
def list_bugs(daemon: TheDaemon, campaign: TheCampaign) -> Page[Bug]:
    """Bugs of every status, oldest first."""
    with CampaignReader(daemon.folder_of(campaign.id)) as reader:
        return Page(items=reader.bugs())


@router.get("/{bug_id}")
def get_bug(daemon: TheDaemon, campaign: TheCampaign, bug_id: str) -> Bug:
    for bug in list_bugs(daemon, campaign).items:
        if bug.id == bug_id:
            return bug
    raise HTTPException(404, f"Campaign {campaign.id} has no bug {bug_id}.")


TheBug = Annotated[Bug, Depends(get_bug)]


class Bytes(Response):
    media_type = "application/octet-stream"


class Text(Response):
    media_type = "text/plain"


@router.get("/{bug_id}/input", response_class=Bytes)
async def get_reproducer(daemon: TheDaemon, campaign: TheCampaign, bug: TheBug) -> Response:
    """The smallest input that is known to hit the bug."""
    return await _send(Bytes, reproducer_path(daemon.folder_of(campaign.id), bug.id))


@router.get("/{bug_id}/report", response_class=Text)
async def get_report(daemon: TheDaemon, campaign: TheCampaign, bug: TheBug) -> Response:
    """The symbolised stack, and what the target and its sanitizer printed."""
    return await _send(Text, report_path(daemon.folder_of(campaign.id), bug.id))


async def _send(kind: type[Response], path: Path) -> Response:
    # Read at once, since a smaller reproducer may replace the file.
    try:
        async with aiofiles.open(path, "rb") as file:
            return kind(await file.read(), headers={"X-Content-Type-Options": "nosniff"})
    except FileNotFoundError:
        raise HTTPException(404, "The file was removed from the campaign's folder.") from None
