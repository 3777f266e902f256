"""The command `kraken repro`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from kraken_server.cli.bugs import find_bug, find_remote_bug, folder_with_bug
from kraken_server.cli.campaign_folders import read_campaign
from kraken_server.cli.options import split_at_dashes
from kraken_server.cli.output import show, tell, warn
from kraken_server.cli.urls import is_link, parse_link
from kraken_server.errors import KrakenError
from kraken_server.models import Bug
from kraken_server.store.campaign_reader import DATABASE, BugFiles
from kraken_server.store.files import explain_os_errors

if TYPE_CHECKING:
    from kraken_server.ipc.records import Target

STILL_CRASHES = 1


class _Replay(NamedTuple):
    """A bug, and what is needed to replay it."""

    bug: Bug
    target: "Target"
    inputs: Path  # the folder of the bug's inputs
    source_root: str | None = None  # If this is not known, it is guessed from the target.


def repro(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="DIR [BUG] | URL [-- COMMAND [ARG | @@]...]",
            help="A campaign's folder and a bug's id, or the bug's own folder, or its URL.",
        ),
    ],
    original: Annotated[
        bool, typer.Option("--original", help="Use the input as it was before minimising.")
    ] = False,
    gdb: Annotated[bool, typer.Option("--gdb", help="Run the target in gdb.")] = False,
) -> None:
    """Replay a bug, to see whether it still crashes.

    The bug's input runs on the campaign's build, or on the COMMAND that you give after `--`. Exits
    1 if it still crashes, 0 if it does not, and 2 if it could not run. The options that the bug
    needs are added to the command, which then runs in the sandbox.
    """
    from kraken_server.ipc.option_input import OptionInput
    from kraken_server.store.input_files import read_bug_input
    from kraken_server.triage.repro import debug, reproduce, shown_command

    own, command = split_at_dashes(words)
    if len(own) not in (1, 2):
        raise KrakenError("Name one campaign and one bug.", "Put a command of your own after `--`.")
    with tempfile.TemporaryDirectory(prefix="kraken-repro-") as scratch:
        bug, target, place, source_root = (
            _fetch(own, command, Path(scratch)) if is_link(own[0]) else _open(own, command)
        )
        path = place / ("original" if original and (place / "original").exists() else "input")
        with explain_os_errors("Restore it.", f"Cannot read {path}"):
            data = read_bug_input(path)
        has_options = bool(OptionInput.parse(data).options)
        if bug.options and not has_options and path.name == "input":
            cause = f"The options of bug {bug.id} are missing from {place}."
            raise KrakenError(cause, "Restore the file input.packed.")
        if has_options or bug.options is not None:
            tell(f"Command: {shown_command(target, data)}")
        if gdb and has_options:
            cause = "gdb has no sandbox, and fuzzed options could write or delete files."
            warn(f"{cause} Read the command above, and type `run` to start it.")
        if gdb and bug.conversation:
            cause = "gdb has no sandbox, so the server writes its real files."
            warn(f"{cause} Type `run` to start it. The messages are sent once it listens.")
        if gdb:
            raise typer.Exit(debug(target, data, bug))
        result = reproduce(target, data, bug, was_fuzzed=not command)
    if result.report:
        tell(*result.report.rstrip().split("\n"), "")
    if command or not is_link(own[0]):  # A bundle's build is meant to be the one that crashed.
        _warn_if_stale(target, source_root)
    if not result.fault:
        show(f"Bug {bug.id} did not recur in {result.attempts} runs.")
        return
    show(f"Bug {bug.id} ({bug.title}) still fails: {result.fault}")
    raise typer.Exit(STILL_CRASHES)


def _warn_if_stale(target: "Target", source_root: str | None) -> None:
    """Warns if the user has edited the source, perhaps to fix the bug, and has not built it."""
    from kraken_server.coverage.outdated import edited_sources
    from kraken_server.ipc.launch import library_folders
    from kraken_server.target.build_warnings import stale_build_warning
    from kraken_server.target.files import find_sources, program_file_set

    program = target.command[0]
    modules = list(program_file_set(program, library_folders(target)).values())
    tree, _ = find_sources(program, modules, source_root)
    if edited := edited_sources(map(bytes, modules), tree):
        warn(stale_build_warning(edited))


def _open(own: list[str], command: list[str]) -> _Replay:
    """Finds a bug in a local folder."""
    from kraken_server.triage.repro import stored_target

    folder, start = Path(own[0]), "".join(own[1:])
    for inner in (folder.absolute(), folder.absolute().parent):
        if not own[1:] and inner.parent.name == "bugs" and (inner.parents[1] / DATABASE).exists():
            folder, start = inner.parents[1], inner.name
    folder = folder_with_bug(folder, start) if start else folder
    with read_campaign(folder) as reader:
        bug = find_bug(reader, start)
        target, build = stored_target(reader, bug, command), reader.build()
    # The user's own command may have been built in another checkout.
    root = build.source_root if build and not command else None
    return _Replay(bug, target, BugFiles(folder, bug.id).reproducer.parent, root)


def _fetch(own: list[str], command: list[str], scratch: Path) -> _Replay:
    """Downloads a bug's bundle from a daemon."""
    from kraken_server.cli.transfer import save
    from kraken_server.client import Client
    from kraken_server.store.archives import unpack
    from kraken_server.triage.repro import bundled_target

    address = parse_link(own[0])
    if not (bug_id := address.bug or "".join(own[1:])):
        raise KrakenError(f"{own[0]} names no bug.", "Copy a bug's link from the dashboard.")
    with Client(address.daemon) as client:
        if address.bug:
            bug = client.bug(bug_id)
        else:
            bug = find_remote_bug(client, address.campaign, bug_id)
        path = f"/campaigns/{bug.campaign}/bugs/{bug.id}/bundle?build={not command}"
        save(client.download(path), scratch / "bundle")
    unpack(scratch / "bundle", scratch / "unpacked")
    place = next((scratch / "unpacked").iterdir())
    target, manifest = bundled_target(place, command)
    if unset := [name for name in manifest.withheld if name not in target.environment]:
        cause = f"The campaign sets {', '.join(unset)}, which only an operator may see."
        warn(f"{cause} Set that yourself, if the bug depends on it.")
    return _Replay(bug, target, place)
