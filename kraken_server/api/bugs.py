"""Routes for a campaign's bugs."""

from pathlib import Path
from typing import Annotated

import aiofiles
import aiofiles.os
from fastapi import APIRouter, Depends, HTTPException, Response

from kraken_server.api.access import GuardedRoute, TheCampaign, TheDaemon
from kraken_server.api.responses import Bytes, Text
from kraken_server.models import Bug, BugEdit, Page
from kraken_server.store.campaign_reader import (
    CampaignReader,
    original_path,
    report_path,
    reproducer_path,
)

router = APIRouter(prefix="/campaigns/{campaign_id}/bugs", tags=["bugs"], route_class=GuardedRoute)


@router.get("")
def list_bugs(daemon: TheDaemon, campaign: TheCampaign) -> Page[Bug]:
    """Bugs of every status, oldest first."""
    with CampaignReader(daemon.folder_of(campaign.id)) as reader:
        return Page(items=reader.bugs())


@router.get("/{bug_id}")
def get_bug(daemon: TheDaemon, campaign: TheCampaign, bug_id: str) -> Bug:
    with CampaignReader(daemon.folder_of(campaign.id)) as reader:
        if bug := reader.bug(bug_id):
            return bug
    raise HTTPException(404, f"Campaign {campaign.id} has no bug {bug_id}.")


TheBug = Annotated[Bug, Depends(get_bug)]


@router.patch("/{bug_id}")
async def change_bug(daemon: TheDaemon, campaign: TheCampaign, bug: TheBug, edit: BugEdit) -> Bug:
    """Marks it ignored, a duplicate, fixed or open again. A fixed bug reopens if it is hit."""
    return await daemon.edit_bug(campaign.id, bug.id, edit)


@router.get("/{bug_id}/input", response_class=Bytes)
async def get_reproducer(daemon: TheDaemon, campaign: TheCampaign, bug: TheBug) -> Response:
    """The smallest input that is known to hit the bug."""
    return await _send(Bytes, reproducer_path(daemon.folder_of(campaign.id), bug.id))


@router.get("/{bug_id}/original", response_class=Bytes)
async def get_original(daemon: TheDaemon, campaign: TheCampaign, bug: TheBug) -> Response:
    """The input that first hit the bug."""
    folder = daemon.folder_of(campaign.id)
    is_kept = await aiofiles.os.path.exists(original_path(folder, bug.id))
    return await _send(Bytes, (original_path if is_kept else reproducer_path)(folder, bug.id))


@router.get("/{bug_id}/report", response_class=Text)
async def get_report(daemon: TheDaemon, campaign: TheCampaign, bug: TheBug) -> Response:
    """The symbolised stack, and what the target and its sanitizer printed."""
    return await _send(Text, report_path(daemon.folder_of(campaign.id), bug.id))


async def _send(kind: type[Response], path: Path) -> Response:
    # Read at once, since a smaller reproducer may replace the file.
    try:
        async with aiofiles.open(path, "rb") as file:
            return kind(await file.read())
    except FileNotFoundError:
        raise HTTPException(404, "The file was removed from the campaign's folder.") from None
