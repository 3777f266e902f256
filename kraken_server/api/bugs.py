"""Routes for bugs: lists, edits, reproducers, reports and SARIF."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

import anyio.from_thread
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import JSONResponse
from pydantic import BeforeValidator

from kraken_server.api.access import (
    GuardedRoute,
    TheCampaign,
    TheDaemon,
    TheScope,
    TheToken,
    by_project,
    needs,
)
from kraken_server.api.bodies import Bytes, Packed, Tarball, Text
from kraken_server.api.conditions import ExpectedTags, with_etag
from kraken_server.api.paging import Paging
from kraken_server.daemon.bug_bundle import BugBundle
from kraken_server.daemon.bug_index import BugFilter
from kraken_server.daemon.daemon import Daemon
from kraken_server.errors import DamagedError, NotFoundError
from kraken_server.ipc.protocol import SECOND_SUFFIX
from kraken_server.models import (
    Bug,
    BugChange,
    BugCounts,
    BugEdit,
    BugEdits,
    BugOrder,
    BugStatus,
    EditedBugs,
    Page,
    Severity,
    Stacks,
)
from kraken_server.resources import Role
from kraken_server.store.campaign_reader import BugFiles
from kraken_server.store.input_files import read_bug_input
from kraken_server.triage import sarif
from kraken_server.triage.stacks import first_stack_of
from kraken_server.util.text import hide_values
from kraken_server.util.threads import in_thread

router = APIRouter(prefix="/campaigns/{campaign_id}/bugs", tags=["bugs"], route_class=GuardedRoute)
of_all = APIRouter(prefix="/bugs", tags=["bugs"], route_class=GuardedRoute)
sarif_router = APIRouter(tags=["insight"], route_class=GuardedRoute)

# In a query, a plus sign that was not escaped arrives as a space.
_Time = Annotated[datetime, BeforeValidator(lambda t: datetime.fromisoformat(t.replace(" ", "+")))]
_SEARCH = "Each word must be in the bug's id, title, detail, functions, files, note or reference."
_ANY = "A bug must have one of these values."
_SORT = "In any order but `updated`, `after` is the number of bugs to skip."
_LINKED = "Whether a bug must be linked to another. `false` gives one bug for each ticket."


async def _bug_filter(
    scope: TheScope,
    status: Annotated[list[BugStatus] | None, Query(description=_ANY)] = None,
    severity: Annotated[list[Severity] | None, Query(description=_ANY)] = None,
    kind: Annotated[list[str] | None, Query(description=_ANY)] = None,
    campaign: str | None = None,
    project: str | None = None,
    q: Annotated[str | None, Query(max_length=1000, description=_SEARCH)] = None,
    linked: Annotated[bool | None, Query(description=_LINKED)] = None,
    linked_to: Annotated[str | None, Query(description="The bug that they are linked to.")] = None,
    duplicate_of: Annotated[str | None, Query(description="The bug that they duplicate.")] = None,
    updated_after: Annotated[
        _Time | None, Query(description="To poll, pass the latest `updated_at` that you got.")
    ] = None,
    found_after: _Time | None = None,
    found_before: _Time | None = None,
) -> BugFilter:
    return BugFilter(
        scope=scope,
        statuses=status or [],
        severities=severity or [],
        kinds=kind or [],
        campaign=campaign,
        project=project,
        linked=linked,
        linked_to=linked_to,
        duplicate_of=duplicate_of,
        search=q,
        updated_after=updated_after,
        found_after=found_after,
        found_before=found_before,
    )


Wanted = Annotated[BugFilter, Depends(_bug_filter)]


@of_all.get("")
@by_project
def list_all_bugs(
    daemon: TheDaemon,
    paging: Paging,
    wanted: Wanted,
    sort: Annotated[BugOrder, Query(description=_SORT)] = BugOrder.UPDATED,
) -> Page[Bug]:
    """Lists the bugs of all campaigns, by default in the order in which they last changed."""
    return daemon.bugs.select(wanted, sort, paging.after, paging.limit)


@of_all.get("/counts")
@by_project
def count_bugs(daemon: TheDaemon, wanted: Wanted) -> BugCounts:
    """Counts the bugs that `/bugs` would list with the same filters."""
    return daemon.bugs.count(wanted)


@of_all.patch("")
@needs(Role.TRIAGER)
@by_project
async def change_bugs(
    daemon: TheDaemon, token: TheToken, scope: TheScope, edits: BugEdits
) -> EditedBugs:
    """Makes the same change to many bugs, and says which of them were refused, and why."""
    return await daemon.edit_bugs(edits, token.name, scope)


@of_all.get("/{bug_id}")
def find_bug(daemon: TheDaemon, bug_id: str, response: Response) -> Bug:
    """Returns a bug by its id, whichever campaign it belongs to."""
    if bug := daemon.bugs.find(bug_id):
        return with_etag(response, bug)
    raise NotFoundError(f"bug {bug_id}")


@of_all.patch("/{bug_id}")
@needs(Role.TRIAGER)
async def change_any_bug(
    daemon: TheDaemon,
    token: TheToken,
    bug: Annotated[Bug, Depends(find_bug)],
    edit: BugEdit,
    etags: ExpectedTags,
    response: Response,
) -> Bug:
    """Changes the given fields of a bug, whichever campaign it belongs to."""
    return await change_bug(daemon, token, bug, edit, etags, response)


@router.get("")
def list_bugs(daemon: TheDaemon, campaign: TheCampaign) -> Page[Bug]:
    """Lists all of a campaign's bugs, oldest first. To get them in pages, use `/bugs?campaign=`."""
    try:
        with daemon.campaign_folders.read(campaign.id) as reader:
            return Page(items=reader.bugs())
    except DamagedError as error:
        anyio.from_thread.run(daemon.scheduler.note_damage, error)
        return Page(items=daemon.bugs.of_campaign(campaign.id))


def _bug(daemon: TheDaemon, campaign: TheCampaign, bug_id: str) -> Bug:
    try:
        with daemon.campaign_folders.read(campaign.id) as reader:
            # A damaged index can hide a row without any error, so a known bug is not just missing.
            if not (bug := reader.bug(bug_id)) and (bug := daemon.bugs.find(bug_id)):
                reader.verify()
    except DamagedError as error:  # The daemon has a copy, and the bug's files may be intact.
        anyio.from_thread.run(daemon.scheduler.note_damage, error)
        bug = daemon.bugs.find(bug_id)
    if bug and bug.campaign == campaign.id:
        return bug
    raise NotFoundError(f"bug {bug_id} in campaign {campaign.id}")


TheBug = Annotated[Bug, Depends(_bug)]


@router.get("/{bug_id}")
async def get_bug(bug: TheBug, response: Response) -> Bug:
    """Returns one of a campaign's bugs."""
    return with_etag(response, bug)


@router.patch("/{bug_id}")
@needs(Role.TRIAGER)
async def change_bug(
    daemon: TheDaemon,
    token: TheToken,
    bug: TheBug,
    edit: BugEdit,
    etags: ExpectedTags,
    response: Response,
) -> Bug:
    """Changes the given fields of a bug. A fixed bug is reopened if it is hit again."""
    async with daemon.campaign_folders.opened(bug.campaign) as opened:
        return with_etag(response, await opened.edit_bug(bug.id, edit, token.name, etags))


@router.get("/{bug_id}/history")
def get_history(daemon: TheDaemon, bug: TheBug) -> Page[BugChange]:
    """Lists who changed what in a bug, and when it was found, fixed or reopened, oldest first."""
    with daemon.campaign_folders.read(bug.campaign) as reader:
        return Page(items=reader.history(bug.id))


@router.get("/{bug_id}/stacks")
def get_stacks(daemon: TheDaemon, bug: TheBug) -> Stacks:
    """Returns every stack of the bug's report, with the source of the build that crashed."""
    with daemon.campaign_folders.read(bug.campaign) as reader:
        return reader.stacks(bug.id) or first_stack_of(bug)


@router.get("/{bug_id}/input", response_class=Bytes)
async def get_reproducer(daemon: TheDaemon, bug: TheBug, packed: Packed = False) -> Response:
    """Downloads the smallest input that is known to hit the bug."""
    return await _file_response(Bytes, _files_of(daemon, bug).reproducer, packed)


@router.get("/{bug_id}/second-input", response_class=Bytes)
async def get_second_input(daemon: TheDaemon, bug: TheBug) -> Response:
    """Downloads the file that the bug's command names as `@@.second`, or gives a 404 if none."""
    path = Path(f"{_files_of(daemon, bug).reproducer}{SECOND_SUFFIX}")
    if not await in_thread(os.path.exists, path):
        raise NotFoundError(f"second input for bug {bug.id}")
    return await _file_response(Bytes, path)


@router.get("/{bug_id}/original", response_class=Bytes)
async def get_original(daemon: TheDaemon, bug: TheBug, packed: Packed = False) -> Response:
    """Downloads the input that first hit the bug."""
    files = _files_of(daemon, bug)
    path = files.original if await in_thread(os.path.exists, files.original) else files.reproducer
    return await _file_response(Bytes, path, packed)


@router.get("/{bug_id}/report", response_class=Text)
async def get_report(
    daemon: TheDaemon, token: TheToken, campaign: TheCampaign, bug: TheBug
) -> Response:
    """Returns the bug's symbolised stack, and what the target and its sanitizer printed."""
    report = await _file_response(Text, _files_of(daemon, bug).report)
    if token.may(Role.OPERATOR, campaign.project):
        return report
    # A sanitizer's own report, or one from an earlier release, may hold a variable's value.
    variables = await in_thread(_variables_of, daemon, bug.campaign)
    return Text(hide_values(bytes(report.body).decode(errors="replace"), variables))


@router.get("/{bug_id}/bundle", response_class=Tarball)
def get_bundle(
    daemon: TheDaemon,
    token: TheToken,
    campaign: TheCampaign,
    bug: TheBug,
    build: Annotated[bool, Query(description="Whether to include the target.")] = True,
) -> Response:
    """Downloads a .tar.gz that reproduces the bug on another machine.

    It holds the input, the build that last showed the bug, and a `run.sh` that works without
    Kraken.
    """
    with daemon.campaign_folders.read(bug.campaign) as reader:
        bundle = BugBundle(reader, bug, daemon.uploads, token.may(Role.OPERATOR, campaign.project))
    return Tarball.of(f"bug-{bug.id}", lambda archive: bundle.fill(archive, build))


class Sarif(JSONResponse):
    """A response whose body is a SARIF log."""

    media_type = sarif.MEDIA_TYPE


@sarif_router.get("/campaigns/{campaign_id}/sarif", response_class=Sarif)
def get_sarif(daemon: TheDaemon, campaign: TheCampaign) -> Response:
    """Returns the campaign's open bugs as a SARIF 2.1.0 log."""
    with daemon.campaign_folders.read(campaign.id) as reader:
        return Sarif(sarif.write_sarif(reader))


def _files_of(daemon: Daemon, bug: Bug) -> BugFiles:
    return BugFiles(daemon.campaign_folders.folder_of(bug.campaign), bug.id)


def _variables_of(daemon: Daemon, campaign: str) -> dict[str, str]:
    with daemon.campaign_folders.read(campaign) as reader:
        return settings.environment if (settings := reader.settings()) else {}


async def _file_response(kind: type[Response], path: Path, packed: bool = False) -> Response:
    # The file is read whole and not streamed, because a smaller reproducer may replace it.
    try:
        return kind(await in_thread(read_bug_input if packed else Path.read_bytes, path))
    except FileNotFoundError:
        raise HTTPException(404, "The file was removed from the campaign's folder.") from None
    except OSError as error:
        raise HTTPException(409, f"The file cannot be read: {error.strerror}.") from None
