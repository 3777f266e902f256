"""The command `kraken try`."""

from typing import Annotated

import typer

from kraken_server.cli.bugs import Place
from kraken_server.cli.campaign_folders import Skipped
from kraken_server.cli.coverage_text import format_trial
from kraken_server.cli.options import TEXT, AsJson
from kraken_server.cli.output import paragraphs, show, show_json
from kraken_server.cli.urls import is_link, parse_link
from kraken_server.errors import KrakenError
from kraken_server.models import Trials
from kraken_server.settings import NewTrials
from kraken_server.store.files import explain_os_errors

_ADDED = "`kraken cover` counts the added inputs once the campaign has run again."


def try_command(
    place: Place,
    paths: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Inputs, or folders of them.")
    ],
    line: Annotated[
        str | None,
        typer.Option(
            help="Say where each input turns away from this line.", **TEXT | {"metavar": "FILE:N"}
        ),
    ] = None,
    add: Annotated[bool, typer.Option("--add", help="Keep the useful inputs as seeds.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run inputs on a campaign's target, and see what they newly reach.

    An input is useful if it reaches an edge that the corpus and the inputs before it do not, or if
    it crashes. For --add, a campaign in a folder must not be running.
    """
    try_there = _try_on_daemon if is_link(place) else _try_in_folder
    trials = try_there(place, paths, line, add)
    if as_json:
        show_json(trials)
    else:
        notes = [trials.notes] if trials.notes else []
        show(*paragraphs([*(format_trial(each, line) for each in trials.items), *notes]))


def _try_on_daemon(link: str, paths: list[str], line: str | None, add: bool) -> Trials:
    from kraken_server.cli.uploader import Uploader
    from kraken_server.client import Client

    if not (address := parse_link(link)).campaign:
        raise KrakenError(
            f"{link} names no campaign.", "Copy a campaign's link from the dashboard."
        )
    with Client(address.daemon) as client:
        with explain_os_errors("Check the path."):
            inputs = list(map(Uploader(client).send, paths))
        return client.try_inputs(
            address.campaign, NewTrials(inputs=inputs, line=line or None, add=add)
        )


def _try_in_folder(folder: str, paths: list[str], line: str | None, add: bool) -> Trials:
    from kraken_server.analysis.trials import list_inputs, try_inputs
    from kraken_server.cli.coverage_places import LocalCoverage, change

    local = LocalCoverage([folder], None, Skipped())
    if local.folders[1:]:
        raise KrakenError(
            f"{folder} holds several campaigns.", f"Name one, such as {local.folders[0]}."
        )
    files, notes = list_inputs(paths, local.view.builds[0].settings.socket)
    trials = try_inputs(local.view, files, line, notes)
    useful = [file for file, trial in zip(files, trials.items, strict=True) if trial.is_useful]
    if not (add and useful):
        return trials
    change(local.view.builds, lambda opened: opened.add_seed_files(useful))
    items = [each.model_copy(update={"added": each.is_useful}) for each in trials.items]
    return Trials(items=items, notes=[*trials.notes, _ADDED])
