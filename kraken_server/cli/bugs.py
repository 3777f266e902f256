"""`kraken bugs`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.models import Bug, Page
from kraken_server.store.campaign_reader import CampaignReader, report_path, reproducer_path
from kraken_server.text import printable


def bugs(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A campaign's folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print what the API would give.")] = False,
) -> None:
    """List a campaign's bugs, of every status."""
    with CampaignReader(folder) as reader:
        found = reader.bugs()
    print(Page(items=found).model_dump_json(indent=2) if as_json else format_bugs(folder, found))


def format_bugs(folder: Path, found: list[Bug]) -> str:
    return "\n\n".join(_format_bug(folder, bug) for bug in found) or "No bugs."


def _format_bug(folder: Path, bug: Bug) -> str:
    attempts, crashes = bug.reproduction.attempts, bug.reproduction.crashes
    replays = f"{crashes} of {attempts} replays hit it" if attempts else "not replayed"
    flaky = " (flaky)" if crashes < attempts else ""
    lines = [f"{bug.id}  {bug.title}  [{bug.status}]"]
    lines += [
        f"  at      {os.path.basename(frame.file)}:{frame.line} in {frame.function}"
        for frame in bug.frames
        if frame.file and frame.line
    ][:1]
    lines += [
        f"  hits    {bug.count:,}; {replays}{flaky}",
        f"  input   {reproducer_path(folder, bug.id)} ({bug.input_size:,} bytes)",
        f"  report  {report_path(folder, bug.id)}",
    ]
    return printable("\n".join(lines))
