"""`kraken cmin`"""

import hashlib
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.cli.fuzz import option, settle
from kraken_server.cli.options import SIZE, TIME
from kraken_server.errors import KrakenError
from kraken_server.settings import Runner, Settings
from kraken_server.store.campaign_reader import DATABASE


def cmin(
    seeds: Annotated[
        list[str], typer.Option("-i", "--seeds", metavar="PATH", help="Files or folders of inputs.")
    ],
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder.")
    ],
    command: Annotated[list[str], typer.Argument(metavar="-- TARGET [ARG | @@]...")],
    edges_only: Annotated[
        bool,
        typer.Option("--edges-only", help="Ignore how often an edge is taken: far fewer inputs."),
    ] = False,
    timeout_s: Annotated[float | None, option("timeout_s", **TIME)] = None,
    memory_bytes: Annotated[int | None, option("memory_bytes", **SIZE)] = None,
    runner: Annotated[Runner | None, option("runner")] = None,
) -> None:
    """Copy a small set of the inputs that has the same coverage as all of them."""
    given = {name: value for name, value in locals().items() if name in Settings.model_fields}
    from kraken_server.campaign import command as commands
    from kraken_server.campaign.distil import distil
    from kraken_server.campaign.preflight import anchor, target_of
    from kraken_server.campaign.seeds import list_seeds
    from kraken_server.executor import wire

    settings = anchor(settle(given, None))
    commands.check_program(settings.command[0])
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise KrakenError(f"{folder} is not an empty folder.", "Name a new one.")
    files = list_seeds(map(_corpus_of, settings.seeds))
    result = distil(target_of(settings, commands.library_path()), files, not edges_only)
    if not result.inputs:
        cause = f"None of the {len(files)} inputs ran to its end and covered anything."
        raise KrakenError(cause, "Check the inputs, and that the target runs by hand.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for data in result.inputs:
            (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)
    except OSError as error:
        raise KrakenError(f"Cannot write to {folder}: {error.strerror}.", "Name another.") from None

    for outcome, count in sorted(result.outcomes.items()):
        if outcome is not wire.Outcome.RAN:
            how = outcome.name.lower().replace("_", " ")
            print(f"warning: {count:,} of the inputs are left out: {how}.", file=sys.stderr)
    if long := sum(file.size > wire.MAX_INPUT for file in files):
        print(f"warning: only the first 1 MiB is used of {long:,} of the inputs.", file=sys.stderr)
    print(
        f"Kept {len(result.inputs):,} of {len(files):,} inputs, which cover {result.edges:,} edges."
    )


def _corpus_of(path: str) -> str:
    return f"{path}/corpus" if os.path.isfile(f"{path}/{DATABASE}") else path
