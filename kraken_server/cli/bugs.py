"""The commands `kraken bugs` and `kraken mark`, and the text that lists bugs."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.cli.campaign_folders import Skipped, campaigns_in, is_campaign, read_campaign
from kraken_server.cli.options import AsJson, BugId, Folder, option
from kraken_server.cli.output import message_lines, paragraphs, show, show_json
from kraken_server.errors import KrakenError
from kraken_server.health import doubt_about
from kraken_server.models import (
    Bug,
    BugEdit,
    BugStatus,
    ChangeCounts,
    ChangeCoverage,
    Page,
    Severity,
    State,
)
from kraken_server.store.campaign_reader import BugFiles, CampaignReader
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.triage.sarif import write_sarif
from kraken_server.util.text import format_count, has_words


def bugs(
    folder: Folder,
    as_json: AsJson = False,
    sarif: Annotated[bool, typer.Option("--sarif", help="Print the open bugs as SARIF.")] = False,
    project: Annotated[str | None, option("TEXT", "List only this project's bugs.")] = None,
    severity: Annotated[
        list[Severity] | None, option("low|medium|high", "List only bugs of this severity.")
    ] = None,
    kind: Annotated[list[str] | None, option("TEXT", "List only bugs of this kind.")] = None,
    search: Annotated[
        str, option("WORDS", "List only bugs that mention all of these words.", show_default=False)
    ] = "",
) -> None:
    """List the bugs that a campaign has found.

    DIR may also be a folder of campaigns. Bugs of every status are listed. Exits 2 if a campaign is
    damaged, after listing the bugs that can be read.
    """

    def is_wanted(bug: Bug) -> bool:
        is_match = bug.severity in (severity or Severity) and bug.kind in (kind or [bug.kind])
        return is_match and project in (None, bug.project) and _mentions(bug, search)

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


def _mentions(bug: Bug, words: str) -> bool:
    """Tells whether a bug holds all the words, in the same fields that a daemon searches."""
    texts = [bug.id, bug.kind, bug.title, bug.detail, bug.note, bug.external_ref]
    texts += (text for frame in bug.frames for text in (frame.function, frame.file))
    texts += [bug.location.function, bug.location.file] if bug.location else []
    return has_words(" ".join(filter(None, texts)), words)


def _caveats(reader: CampaignReader) -> Iterator[str]:
    """Yields the reasons why a campaign's list of bugs may be incomplete."""
    summary, waiting = reader.summary(), len(reader.untriaged.paths())
    if summary and summary.state is State.FAILED:
        yield f"{reader.folder}: The campaign failed. {summary.error}"
    elif summary and (doubt := doubt_about(summary)):
        yield f"{reader.folder}: {doubt}"
    if waiting:
        yield f"Failing inputs that wait for triage, in {reader.untriaged.folder}: {waiting}."


def mark(
    folder: Folder,
    bug: BugId,
    status: Annotated[
        BugStatus | None, typer.Argument(metavar="STATUS", help="The new status.")
    ] = None,
    duplicate_of: Annotated[
        str | None, option("BUG", "Ignore the bug, and count its hits for this other one.")
    ] = None,
) -> None:
    """Mark a bug as open, ignored, fixed or a duplicate.

    The bug's campaign must not be running.
    """
    import asyncio

    from kraken_server.campaign.open_campaign import OpenCampaign

    with read_campaign(folder) as reader:
        chosen = find_bug(reader, bug)
        if status and not duplicate_of:
            edit = BugEdit(status=status)
        elif duplicate_of and status in (None, BugStatus.IGNORED):
            edit = BugEdit(duplicate_of=find_bug(reader, duplicate_of).id)
        else:
            remedy = "Give a status or --duplicate-of."
            raise KrakenError("It is not clear how to mark the bug.", remedy)
    with CampaignWriter(folder) as store:
        settings = store.settings()
        assert settings
        opened = OpenCampaign(store, settings, chosen.campaign, lambda summary, changes: None)
        show(*_format_bug(folder, asyncio.run(opened.edit_bug(chosen.id, edit, author=None))))


def find_bug(reader: CampaignReader, start: str) -> Bug:
    """Returns the one bug whose id begins with `start`, or raises an error."""
    found = [bug for bug in reader.bugs() if bug.id.startswith(start)]
    if len(found) != 1:
        count = "several bugs" if found else "no bug"
        cause = f"{reader.folder} has {count}{f' whose id starts with {start}' if start else ''}."
        raise KrakenError(cause, f"See `kraken bugs {reader.folder}`.")
    return found[0]


def format_bugs(found: dict[Path, list[Bug]], counts: ChangeCounts | None) -> list[str]:
    """Returns the lines that list bugs, by their campaigns' folders, and a diff's counts."""
    if not (listed := [_format_bug(folder, bug) for folder in found for bug in found[folder]]):
        return [f"No bugs. {counts}" if counts else "No bugs."]
    return paragraphs([*listed, [str(counts)]] if counts else listed)


def _format_bug(folder: Path, bug: Bug) -> list[str]:
    attempts, crashes = bug.reproduction.attempts, bug.reproduction.crashes
    replays = f"{crashes} of {attempts} replays hit it" if attempts else "not replayed"
    build = f", on the {bug.variant} build" if bug.variant != "fast" else ""
    status = f"duplicate of {bug.duplicate_of}" if bug.duplicate_of else bug.status
    status += f", {bug.baseline}" if bug.baseline else ""
    lines = [f"{bug.id}  {bug.title}  [{status}]", f"  severity  {bug.severity}"]
    lines[-1] += f"; {bug.detail}" if bug.detail else ""
    if place := bug.location:
        lines.append(f"  at        {place.file}:{place.line} in {place.function}")
        lines += [f"            {text}"] if (text := bug.source_line()) else []
    lines += [f"  note      {bug.status_reason}"] if bug.status_reason else []
    lines += [f"  baseline  {bug.baseline_reason}"] if bug.baseline_reason else []
    lines += [f"  since     {bug.introduced_in}"] if bug.introduced_in else []
    lines += [f"  options   {needs}"] if (needs := bug.needs_text()) else []
    files = BugFiles(folder, bug.id)
    lines += [
        f"  hits      {bug.count:,}; {replays}{' (flaky)' if bug.flaky else ''}{build}",
        f"  input     {files.reproducer} ({format_count(bug.input_size, 'byte')})",
        f"  report    {files.report}",
    ]
    if bug.options is not None:
        from kraken_server.cli.bug_command import command_to_paste

        lines.append(f"  command   {command_to_paste(bug.command, files.reproducer.absolute())}")
    return lines
