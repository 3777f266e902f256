"""Formats bugs and their history for a terminal."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from kraken_server.cli.output import paragraphs
from kraken_server.models import Bug, BugAction, BugChange, BugStatus, ChangeCounts, Stacks
from kraken_server.store.campaign_reader import BugFiles
from kraken_server.triage.drafts import DRAFT_NOTE
from kraken_server.util.text import format_count

_MOST_TURNS = 10
_ACTIONS = {
    BugAction.FOUND: "It was found in {build}.",
    BugAction.FIX_VERIFIED: "Its fix was verified in {build}.",
    BugAction.REOPENED: "It was hit again in {build}, and reopened.",
    BugAction.EDITED: "{author} changed {fields}.",
}


def format_bugs(found: Mapping[Path, list[Bug]], counts: ChangeCounts | None) -> list[str]:
    """Returns the lines that list bugs, by their campaigns' folders, and a diff's counts."""
    if not (listed := [format_bug(folder, bug) for folder in found for bug in found[folder]]):
        return [f"No bugs. {counts}" if counts else "No bugs."]
    return paragraphs([*listed, [str(counts)]] if counts else listed)


def format_bug(folder: Path | str, bug: Bug) -> list[str]:
    """Returns the lines for a bug. `folder` is its campaign's folder, or its daemon's URL."""
    attempts, crashes = bug.reproduction.attempts, bug.reproduction.crashes
    replays = f"{crashes} of {attempts} replays hit it" if attempts else "not replayed"
    build = f", on the {bug.variant} build" if bug.variant != "fast" else ""
    status = f"duplicate of {bug.duplicate_of}" if bug.duplicate_of else bug.status
    if bug.status is BugStatus.FIXED and not bug.fix_verified:
        status += ", not verified"
    status += f", {bug.baseline}" if bug.baseline else ""
    lines = [f"{bug.id}  {bug.title}  [{status}]", f"  severity  {bug.severity}"]
    lines[-1] += f"; {bug.detail}" if bug.detail else ""
    lines += [f"  weakness  {bug.cwe}, {bug.cwe_name}"] if bug.cwe else []
    if place := bug.location:
        lines.append(f"  at        {place.file}:{place.line} in {place.function}")
        lines += [f"            {text}"] if (text := bug.source_line()) else []
    lines += [f"  note      {bug.status_reason}"] if bug.status_reason else []
    lines += [f"  baseline  {bug.baseline_reason}"] if bug.baseline_reason else []
    lines += [f"  since     {bug.introduced_in}"] if bug.introduced_in else []
    lines += format_what_it_needs(bug)
    lines += [f"  ticket    {bug.external_ref}"] if bug.external_ref else []
    lines += [f"  note      {line}" for line in bug.note.splitlines()]
    lines += [f"  hits      {bug.count:,}; {replays}{' (flaky)' if bug.flaky else ''}{build}"]
    if isinstance(folder, str):
        lines += [f"  project   {bug.project}"] if bug.project else []
        return [*lines, f"  link      {folder}/#/campaigns/{bug.campaign}/bugs/{bug.id}"]
    files = BugFiles(folder, bug.id)
    lines += [
        f"  input     {files.reproducer} ({format_count(bug.input_size, 'byte')})",
        f"  report    {files.report}",
    ]
    if bug.shell_line:
        top = shlex.quote(str(files.reproducer.parent.absolute()))
        lines.append(f"  command   (cd {top} && {bug.shell_line})")
    return lines


def format_what_it_needs(bug: Bug) -> list[str]:
    """Returns the lines for the options, the messages or a draft's calls that lead to a bug."""
    lines = [f"  options   {needs}"] if (needs := bug.needs_text()) else []
    if conversation := bug.conversation:
        count = format_count(conversation.message_count, "message")
        lines.append(f"  socket    {conversation.socket}, with {count}")
        turns = [f"            {turn}" for turn in conversation.turns]
        gap = ["            ... (the report has all of them)"]
        lines += turns if len(turns) <= _MOST_TURNS else [*turns[:4], *gap, *turns[-4:]]
    if bug.draft_calls is not None:
        lines.append(f"  draft     {DRAFT_NOTE}")
        lines += [f"            {call}" for call in bug.main_draft_calls()]
    return lines


def format_stacks(stacks: Stacks) -> list[list[str]]:
    """Returns a paragraph for each stack, with the line of source of each of the user's frames."""
    groups = []
    for stack in stacks.items:
        lines = [f"{stack.title}:"]
        for frame in (each for each in stack.frames if not each.is_library):
            lines.append(f"  {frame.function} {frame.file or ''}:{frame.line or '?'}")
            if frame.snippet and frame.line:
                text = frame.snippet.lines[frame.line - frame.snippet.first_line]
                lines.append(f"      {text.strip()}")
        groups.append(lines)
    return groups


def format_change(change: BugChange) -> str:
    """Returns the line for one entry of a bug's history."""
    fields = ", ".join(f"{f.field} from '{f.old or ''}' to '{f.new or ''}'" for f in change.fields)
    words = _ACTIONS[change.action].format(
        build=change.revision or change.build, author=change.author or "Someone", fields=fields
    )
    return f"{change.time:%Y-%m-%d %H:%M} UTC  {words}"
