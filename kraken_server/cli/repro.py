"""`kraken repro`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.cli.bugs import find_bug
from kraken_server.cli.options import split_at_dashes
from kraken_server.errors import KrakenError
from kraken_server.store.campaign_reader import (
    DATABASE,
    CampaignReader,
    original_path,
    reproducer_path,
)

STILL_CRASHES = 1


def repro(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="DIR [BUG] [-- COMMAND [ARG | @@]...]",
            help="A campaign's folder and a bug's id, or the bug's own folder.",
        ),
    ],
    original: Annotated[
        bool, typer.Option("--original", help="Use the input as it was before minimising.")
    ] = False,
    gdb: Annotated[bool, typer.Option("--gdb", help="Run it in the debugger.")] = False,
) -> None:
    """Replay a bug's reproducer, on the campaign's build or on a command of your own.

    Exits 1 if it still crashes, 0 if it does not, and 2 if it could not run.
    """
    from kraken_server.campaign.repro import debug, reproduce, target_for

    folder, start, command = _split(words)
    with CampaignReader(folder) as reader:
        bug = find_bug(reader, start)
        target = target_for(reader, bug, command)
    path = original_path(folder, bug.id)
    path = path if original and path.exists() else reproducer_path(folder, bug.id)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KrakenError(f"Cannot read {path}: {error.strerror}.", "Restore it.") from None
    if gdb:
        raise typer.Exit(debug(target, data))
    verdict = reproduce(target, data, bug, was_fuzzed=not command)
    print(verdict.report.rstrip() + "\n" if verdict.report else "", file=sys.stderr)
    if not verdict.fault:
        print(f"Bug {bug.id} did not recur in {verdict.attempts} runs.")
        return
    print(f"Bug {bug.id} ({bug.title}) still fails: {verdict.fault}")
    raise typer.Exit(STILL_CRASHES)


def _split(words: list[str]) -> tuple[Path, str, list[str]]:
    own, command = split_at_dashes(words)
    if len(own) not in (1, 2):
        raise KrakenError("Name one campaign and one bug.", "Put a command of your own after `--`.")
    folder = Path(own[0])
    for inner in (folder.absolute(), folder.absolute().parent):
        if not own[1:] and inner.parent.name == "bugs" and (inner.parents[1] / DATABASE).exists():
            return inner.parents[1], inner.name, command
    return folder, "".join(own[1:]), command
