"""The command `kraken cmin`."""

import hashlib
import os
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.cli.options import RUNNING, TARGET_HELP, Given, validate, with_settings
from kraken_server.cli.output import show, warn
from kraken_server.errors import KrakenError
from kraken_server.store.files import explain_os_errors
from kraken_server.util.text import format_count


@with_settings(*RUNNING)
def cmin(
    given: Given,
    seeds: Annotated[
        list[str], typer.Option("-i", "--seeds", metavar="PATH", help="Files or folders of inputs.")
    ],
    folder: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="DIR", help="A new or empty folder to copy to."),
    ],
    command: Annotated[list[str], typer.Argument(metavar="-- TARGET [ARG | @@]", help=TARGET_HELP)],
    edges_only: Annotated[
        bool,
        typer.Option("--edges-only", help="Ignore edges' hit counts, to keep far fewer inputs."),
    ] = False,
) -> None:
    """Minimise a corpus, keeping its coverage.

    Copies to DIR a small set of the inputs that has the same coverage as all of them. Inputs that
    have options are run with them, and their options are copied to DIR.parts.
    """
    from kraken_server.corpus.cmin import minimise_corpus
    from kraken_server.corpus.conversations import as_conversations
    from kraken_server.corpus.option_filter import NEEDS_FOR_OPTIONS
    from kraken_server.corpus.seed_files import list_seeds
    from kraken_server.ipc import protocol
    from kraken_server.store.input_files import parts_folder, write_input
    from kraken_server.target.command import check_program, library_path
    from kraken_server.target.oss_fuzz import with_oss_fuzz_files
    from kraken_server.target.preflight import make_local, target_of

    # In a shared process, what an input covers could depend on those before it.
    fields = {"runner": "fork"} | given | {"command": command, "seeds": seeds}
    settings = make_local(validate(fields))
    check_program(settings.command[0])
    for each in (folder, parts_folder(folder)):
        if os.path.lexists(each) and not (each.is_dir() and not any(each.iterdir())):
            raise KrakenError(f"{each} is not an empty folder.", "Name a new one.")
    files, left_out = as_conversations(list_seeds(settings.seeds), settings.socket, settings.seeds)
    settings, notices = with_oss_fuzz_files(settings)
    for notice in left_out + notices:
        warn(notice)
    target = target_of(settings, library_path())
    result = minimise_corpus(target, files, not edges_only)
    if not result.inputs:
        cause = f"None of the {len(files)} inputs ran to its end and covered anything."
        raise KrakenError(cause, "Check the inputs, and that the target runs by hand.")
    with explain_os_errors("Name another.", f"Cannot write to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for data in result.inputs:
            write_input(folder / hashlib.sha1(data).hexdigest(), data, Path.write_bytes)

    if result.stripped:
        cause = f"{result.stripped:,} of the inputs have options, which were not run or copied."
        warn(f"{cause} That needs {NEEDS_FOR_OPTIONS}.")
    for outcome, count in sorted(result.outcomes.items()):
        if outcome is not protocol.Outcome.RAN:
            how = outcome.name.lower().replace("_", " ")
            warn(f"{count:,} of the inputs are left out: {how}.")
    if long := sum(file.size > protocol.MAX_INPUT for file in files):
        warn(f"{long:,} of the inputs are too long, and are cut to their first 1 MiB.")
    inputs, edges = format_count(len(files), "input"), format_count(result.edges, "edge")
    show(f"Kept {len(result.inputs):,} of {inputs}, which cover {edges}.")
