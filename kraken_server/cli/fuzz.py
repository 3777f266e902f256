"""`kraken fuzz`: its options, and the settings that they make."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from kraken_server.cli.bugs import format_bugs
from kraken_server.cli.flags import CONFINEMENT, LOCAL, Given, validate, with_settings
from kraken_server.cli.options import AsJson
from kraken_server.errors import KrakenError
from kraken_server.machine import available_cores
from kraken_server.models import State
from kraken_server.settings import Settings
from kraken_server.store.campaign_writer import CampaignWriter

OPEN_BUGS = 1

# What describes the target carries over to a command that names none; limits on the work do not.
_CARRIED_OVER = {
    *("command", "name", "dictionaries", "tokens", "sanitized", "source_root"),
    *("timeout_s", "memory_bytes", "runner", "pinning", *CONFINEMENT),
}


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

    @@ stands for the input file; without it, a program reads its input from stdin. Exits 0 if no
    bug is open, 1 if one is, and 2 if the campaign could not run.
    """
    from kraken_server.cli.foreground import run_in_foreground

    serves = sys.stderr.isatty() if dashboard is None else dashboard
    with CampaignWriter(folder) as store:
        summary = run_in_foreground(store, _settle(given, command, store.settings()), serves)
        found = store.bugs()
    if as_json:
        print(summary.model_dump_json(indent=2))
    elif found or summary.state is not State.FAILED:
        print(format_bugs(folder, found))
    if summary.state is State.FAILED:
        raise KrakenError("The campaign failed.", summary.error or "")
    raise typer.Exit(OPEN_BUGS if summary.bugs else 0)


def _settle(given: Given, command: list[str] | None, stored: Settings | None) -> Settings:
    defaults: dict[str, Any] = {"max_cores": available_cores()}
    if stored:  # what says which faults are one bug must not change by accident
        defaults |= stored.model_dump(include={"ignore_frames", "split_functions", "labels"})
    if command:
        defaults["command"] = command
    else:
        if not stored:
            raise KrakenError("No target was given.", "Put its command after `--`.")
        defaults |= stored.model_dump(include=_CARRIED_OVER)
        defaults["dictionaries"] = list(filter(os.path.exists, stored.dictionaries))
    return validate(defaults | given)
