"""The command `kraken bugs`, for a campaign's folder or a daemon."""

import glob
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kraken_server.cli.bug_text import format_bug, format_bugs, format_change, format_stacks
from kraken_server.cli.campaign_folders import Skipped, campaigns_in, is_campaign, read_campaign
from kraken_server.cli.options import TIME, AsJson, option
from kraken_server.cli.output import message_lines, paragraphs, show, show_json
from kraken_server.cli.remote import warn_of_empty_project
from kraken_server.cli.urls import is_link, parse_link
from kraken_server.errors import KrakenError
from kraken_server.health import doubt_about
from kraken_server.models import (
    Bug,
    BugChange,
    BugOrder,
    BugStatus,
    ChangeCoverage,
    Page,
    Severity,
    Stacks,
    State,
    Summary,
    now,
)
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.triage.sarif import write_sarif
from kraken_server.util.text import has_words

if TYPE_CHECKING:
    from kraken_server.client import Client

_LONGEST_AGE_S = 100 * 365 * 86400

Place = Annotated[
    str, typer.Argument(metavar="DIR | URL", help="A campaign's folder, or a link to a daemon.")
]


def bugs(
    folder: Place,
    bug: Annotated[
        str | None, typer.Argument(metavar="BUG", help="Show this bug's stacks and history.")
    ] = None,
    as_json: AsJson = False,
    sarif: Annotated[bool, typer.Option("--sarif", help="Print the open bugs as SARIF.")] = False,
    project: Annotated[str | None, option("TEXT", "List only this project's bugs.")] = None,
    status: Annotated[
        list[BugStatus] | None, option("open|ignored|fixed", "List only bugs of this status.")
    ] = None,
    severity: Annotated[
        list[Severity] | None, option("low|medium|high", "List only bugs of this severity.")
    ] = None,
    kind: Annotated[list[str] | None, option("TEXT", "List only bugs of this kind.")] = None,
    search: Annotated[
        str, option("WORDS", "List only bugs that mention all of these words.", show_default=False)
    ] = "",
    found_within: Annotated[
        float | None, typer.Option(help="List only bugs that are at most this old.", **TIME)
    ] = None,
) -> None:
    """List the bugs that a campaign has found, or show one.

    DIR may also be a folder of campaigns. URL is that of a daemon, or of one of its campaigns or
    bugs; its most severe bugs come first. Exits 2 if a campaign is damaged, after listing the bugs
    that can be read.
    """
    since = None
    if found_within is not None:
        since = now() - timedelta(seconds=min(found_within, _LONGEST_AGE_S))

    def is_wanted(each: Bug) -> bool:
        return (
            each.status in (status or BugStatus)
            and each.severity in (severity or Severity)
            and each.kind in (kind or [each.kind])
            and project in (None, each.project)
            and (not since or each.first_seen_at > since)
            and has_words(each.searched_text(), search)
        )

    address = parse_link(folder) if is_link(folder) else None
    bug = bug or (address.bug if address else None)
    if sarif and (bug or address):
        remedy = "For a daemon's campaign, download it from the dashboard or from its route /sarif."
        raise KrakenError("--sarif needs a folder, and no bug.", remedy)
    if not address:
        return (
            _show_local(Path(folder), bug, as_json)
            if bug
            else _list_local(Path(folder), is_wanted, as_json=as_json, sarif=sarif)
        )

    from kraken_server.client import Client

    with Client(address.daemon) as client:
        if bug:
            one = find_remote_bug(client, address.campaign, bug)
            return _show(client.url, one, client.stacks(one), client.history(one), as_json)
        warn_of_empty_project(client, project)
        campaigns = (
            [client.campaign(address.campaign)]
            if address.campaign
            else client.campaigns(project=project)
        )
        caveats = [message_lines(f"{c.name}: {why}") for c in campaigns if (why := _doubt(c))]
        found = list(
            client.bugs(
                address.campaign,
                status or [],
                project=project,
                severities=severity or [],
                kinds=kind or [],
                search=search,
                found_after=since,
                sort=BugOrder.SEVERITY,
            )
        )
    if as_json:
        return show_json(Page(items=found))
    listing = [format_bug(client.url, each) for each in found] or [["No bug matches."]]
    return show(*paragraphs(listing + caveats))


def _list_local(
    folder: Path, is_wanted: Callable[[Bug], bool], *, as_json: bool, sarif: bool
) -> None:
    inner = [] if is_campaign(folder) else campaigns_in(folder, "*")
    skipped = Skipped()
    caveats: list[list[str]] = []
    readers, found, total = [], {}, 0
    with ExitStack() as stack:
        for place in inner or [folder]:
            with skipped.on_error(place, is_one_of_many=bool(inner)):
                reader = stack.enter_context(read_campaign(place))
                stored = reader.bugs()
                found[place], total = list(filter(is_wanted, stored)), total + len(stored)
                with skipped.on_error(place):  # After an error here, its bugs are still listed.
                    caveats += map(message_lines, _caveats(reader))
                    reader.build()  # This raises if the build, which SARIF needs, is damaged.
                    readers.append(reader)
                    reader.verify()
        if sarif:
            show_json(write_sarif(*readers, is_wanted=is_wanted))
        elif as_json:
            show_json(Page(items=list(chain(*found.values()))))
        elif total and not any(found.values()):
            remark = f"No bug matches the filters. There are {total:,} in all."
            show(*paragraphs([[remark], *caveats]))
        else:
            verdicts = [each for reader in readers if (each := reader.changed_lines())]
            counts = ChangeCoverage.merge(verdicts).counts() if verdicts else None
            listing = (
                [format_bugs(found, counts)] if total or not (caveats or skipped.names) else []
            )
            show(*paragraphs(listing + caveats))
    skipped.raise_if_any()


def _show_local(folder: Path, start: str, as_json: bool) -> None:
    from kraken_server.triage.stacks import first_stack_of

    with read_campaign(folder_with_bug(folder, start)) as reader:
        bug = find_bug(reader, start)
        stacks = reader.stacks(bug.id) or first_stack_of(bug)
        _show(reader.folder, bug, stacks, reader.history(bug.id), as_json)


def _show(
    place: Path | str, bug: Bug, stacks: Stacks, history: list[BugChange], as_json: bool
) -> None:
    if as_json:
        show_json({"bug": bug, "stacks": stacks, "history": history})
    else:
        groups = [format_bug(place, bug), *format_stacks(stacks), list(map(format_change, history))]
        show(*paragraphs(groups))


def _doubt(summary: Summary) -> str | None:
    """Returns why a campaign's lack of bugs says nothing about its target, if that is so."""
    if summary.state is State.FAILED:
        return f"The campaign failed. {summary.error}"
    return str(doubt) if (doubt := doubt_about(summary)) else None


def _caveats(reader: CampaignReader) -> Iterator[str]:
    """Yields the reasons why a campaign's list of bugs may be incomplete."""
    summary, waiting = reader.summary(), len(reader.untriaged.paths())
    if summary and (doubt := _doubt(summary)):
        yield f"{reader.folder}: {doubt}"
    if waiting:
        yield f"Failing inputs that wait for triage, in {reader.untriaged.folder}: {waiting}."


def folder_with_bug(folder: Path, start: str) -> Path:
    """Returns the campaign that has such a bug, if `folder` is a folder of campaigns."""
    inner = () if is_campaign(folder) else folder.glob(f"*/bugs/{glob.escape(start)}*")
    return next((path.parents[1] for path in inner), folder)


def find_bug(reader: CampaignReader, start: str) -> Bug:
    """Returns the one bug whose id begins with `start`, or raises an error."""
    found = [bug for bug in reader.bugs() if bug.id.startswith(start)]
    if len(found) != 1:
        count = "several bugs" if found else "no bug"
        cause = f"{reader.folder} has {count}{f' whose id starts with {start}' if start else ''}."
        raise KrakenError(cause, f"See `kraken bugs {reader.folder}`.")
    return found[0]


def find_remote_bug(client: "Client", campaign: str | None, start: str) -> Bug:
    """Returns a daemon's one bug whose id begins with `start`, or raises an error."""
    found = [bug for bug in client.bugs(campaign, search=start) if bug.id.startswith(start)]
    if len(found) != 1:
        cause = (
            f"The daemon has {'several bugs' if found else 'no bug'} whose id starts with {start}."
        )
        raise KrakenError(cause, f"See `kraken bugs {client.url}`.")
    return found[0]
