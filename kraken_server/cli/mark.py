"""The command `kraken mark`, which edits bugs in a campaign's folder or on a daemon."""

import getpass
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from kraken_server.cli.bug_text import format_bug
from kraken_server.cli.bugs import Place, find_bug, find_remote_bug
from kraken_server.cli.campaign_folders import read_campaign
from kraken_server.cli.options import TEXT, option
from kraken_server.cli.output import complain, paragraphs, show
from kraken_server.cli.remote import connect
from kraken_server.cli.urls import is_link, parse_link
from kraken_server.errors import KrakenError
from kraken_server.models import BugEdit, BugEdits, BugStatus, EditedBugs
from kraken_server.settings import explain
from kraken_server.store.campaign_writer import CampaignWriter

_FLAGS = {"note": "--note", "external_ref": "--ticket"}


def mark(
    folder: Place,
    bug: Annotated[
        str,
        typer.Argument(metavar="BUG", help="A bug's id or its start, or several between commas."),
    ],
    status: Annotated[
        BugStatus | None, typer.Argument(metavar="STATUS", help="The new status.")
    ] = None,
    duplicate_of: Annotated[
        str | None, option("BUG", "Ignore the bug, and count its hits for this other one.")
    ] = None,
    note: Annotated[str | None, typer.Option(help="Replace its note.", **TEXT)] = None,
    ticket: Annotated[str | None, typer.Option(help="Its ticket's id or URL.", **TEXT)] = None,
) -> None:
    """Mark bugs as open, ignored, fixed or duplicates, or give them a note or a ticket.

    A campaign in a folder must not be running.
    """
    given: dict[str, Any] = {} if note is None else {"note": note}
    given |= {} if ticket is None else {"external_ref": ticket or None}
    given |= {"status": status} if status and not duplicate_of else {}
    if not (given or duplicate_of) or (duplicate_of and status not in (None, BugStatus.IGNORED)):
        remedy = "Give a status or --duplicate-of, or else --note or --ticket."
        raise KrakenError("It is not clear how to mark the bug.", remedy)
    starts = [start for start in bug.split(",") if start] or [""]
    edit_there = _edit_on_daemon if is_link(folder) else _edit_in_folder
    result = edit_there(folder, starts, given, duplicate_of)
    place = parse_link(folder).daemon if is_link(folder) else Path(folder)
    show(*paragraphs(format_bug(place, each) for each in result.changed))
    for bug_id, cause in result.refused.items():
        complain(f"{bug_id}: {cause}")
    if result.refused:
        raise KrakenError(f"These were not changed: {', '.join(result.refused)}.", "")


def _edit_on_daemon(
    link: str, starts: list[str], given: dict[str, Any], original: str | None
) -> EditedBugs:
    address = parse_link(link)
    with connect(address.daemon) as client:
        bugs = [find_remote_bug(client, address.campaign, start) for start in starts]
        original = original and find_remote_bug(client, bugs[0].campaign, original).id
        return client.edit_bugs(bugs, _edit_of(given, original))


def _edit_in_folder(
    folder: str, starts: list[str], given: dict[str, Any], original: str | None
) -> EditedBugs:
    import asyncio

    from kraken_server.campaign.open_campaign import OpenCampaign

    with read_campaign(Path(folder)) as reader:
        bugs = [find_bug(reader, start) for start in starts]
        edit = _edit_of(given, original and find_bug(reader, original).id)
    ids = [bug.id for bug in bugs]
    with CampaignWriter(Path(folder)) as store:
        settings = store.settings()
        assert settings
        opened = OpenCampaign(store, settings, bugs[0].campaign, lambda summary, changes: None)
        return asyncio.run(opened.edit_bugs(ids, BugEdits(ids=ids, edit=edit), _user()))


def _edit_of(given: dict[str, Any], original: str | None) -> BugEdit:
    try:
        return BugEdit(**given | ({"duplicate_of": original} if original else {}))
    except ValidationError as error:
        cause = " ".join(explain([_FLAGS[str(e["loc"][0])]], e) for e in error.errors())
        raise KrakenError(cause, "") from None


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # In a container, a user's id may have no name.
        return None
