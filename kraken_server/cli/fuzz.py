"""`kraken fuzz`: its options, and the settings that they make."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from kraken_server.cli.bugs import format_bugs
from kraken_server.cli.flags import LOCAL, RUNNING, Given, validate, with_settings
from kraken_server.cli.options import AsJson
from kraken_server.cli.progress import View, open_view, tabulate_campaigns
from kraken_server.errors import KrakenError
from kraken_server.machine import available_cores
from kraken_server.models import Page, State
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import DATABASE
from kraken_server.store.campaign_writer import CampaignWriter

OPEN_BUGS = 1

# What describes the target carries over to a command that names none; limits on the work do not.
_CARRIED_OVER = {
    *("command", "name", "dictionaries", "tokens", "sanitized", "source_root", "leaks", *RUNNING)
}
# These would otherwise change by accident, when a command leaves out an option or the seeds.
_KEPT = {"ignore_frames", "split_functions", "labels", "extension"}


@with_settings(*LOCAL)
def fuzz(
    given: Given,
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The campaign's folder.")
    ],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- TARGET [ARG | @@]...", show_default=False)
    ] = None,
    dashboard: Annotated[
        bool | None,
        typer.Option(
            help="Serve a page to watch it on. By default, at a terminal.", show_default=False
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fuzz a target. If DIR holds a campaign, resume it; the target may then be left out.

    @@ stands for the input file; without it, a program reads its input from stdin. TARGET may be a
    folder of targets. Exits 0 if no bug is open, 1 if one is, and 2 if a campaign could not run.
    """
    from kraken_server.cli.foreground import Foreground, enlist

    is_many = bool(command and os.path.isdir(command[0]))
    with ExitStack() as stack:
        members = []
        for place, wanted in _places(folder, given, command, is_many).items():
            store = stack.enter_context(CampaignWriter(place))
            settings = _settle(wanted, store.settings())
            view = View(place.name) if is_many else stack.enter_context(open_view())
            members.append(enlist(store, settings, view))
        Foreground(members, sys.stderr.isatty() if dashboard is None else dashboard).run()
        if members[0].error and not is_many:
            raise members[0].error
        found = {each.dossier.store.folder: each.dossier.store.bugs() for each in members}
    summaries = [member.summary for member in members]
    failed = [summary for summary in summaries if summary.state is State.FAILED]
    if as_json:
        print((Page(items=summaries) if is_many else summaries[0]).model_dump_json(indent=2))
    elif any(found.values()) or len(failed) < len(summaries):
        print(f"{tabulate_campaigns(summaries)}\n\n" * is_many + format_bugs(found))
    for summary in failed * is_many:
        print(f"kraken: error: {summary.name}: {summary.error}", file=sys.stderr)
    if any(summary.bugs for summary in summaries) and (is_many or not failed):
        raise typer.Exit(OPEN_BUGS)
    if failed and is_many:
        raise KrakenError(f"{len(failed)} of the {len(summaries)} targets could not run.", "")
    if failed:
        raise KrakenError("The campaign failed.", failed[0].error or "")


def _places(
    folder: Path, given: Given, command: list[str] | None, is_many: bool
) -> dict[Path, Given]:
    """Each campaign's folder, and the settings that are given for it."""
    from kraken_server.campaign.folders import settings_by_target

    given = given | {"command": command} if command else given
    if not is_many:
        return {folder: given}
    if (folder / DATABASE).exists():
        raise KrakenError(f"{folder} holds the campaign of one target.", "Name another folder.")
    return {
        folder / name: each.given() for name, each in settings_by_target(validate(given)).items()
    }


def _settle(given: Given, stored: Settings | None) -> Settings:
    defaults: dict[str, Any] = {"max_cores": available_cores()}
    if stored:
        defaults |= stored.model_dump(include=_KEPT)
    if "command" not in given:
        if not stored:
            raise KrakenError("No target was given.", "Put its command after `--`.")
        defaults |= stored.model_dump(include=_CARRIED_OVER)
        defaults["dictionaries"] = list(filter(os.path.exists, stored.dictionaries))
    return validate(defaults | given)
