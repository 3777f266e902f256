"""`kraken fuzz`: its options, and the settings that they make."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from kraken_server.cli.bugs import format_bugs
from kraken_server.cli.options import SIZE, TIME, AsJson
from kraken_server.errors import KrakenError
from kraken_server.machine import available_cores
from kraken_server.models import State
from kraken_server.settings import Parallelism, Runner, Settings, explain
from kraken_server.store.campaign_writer import CampaignWriter

OPEN_BUGS = 1

_FLAGS = {
    "command": "TARGET",
    "seeds": "-i",
    "dictionaries": "-x",
    "duration_s": "--duration",
    "plateau_s": "--plateau",
    "timeout_s": "--timeout",
    "memory_bytes": "--memory",
    "pinning": "--pinning/--no-pinning",
    "ignore_frames": "--ignore-frame",
    "split_functions": "--split-function",
}
# What describes the target carries over to a command that names none; limits on the work do not.
_CARRIED_OVER = {
    "command",
    "name",
    "dictionaries",
    "sanitized",
    "source_root",
    "timeout_s",
    "memory_bytes",
    "runner",
    "pinning",
}


def _flag(field: str) -> str:
    return _FLAGS.get(field, f"--{field.replace('_', '-')}")


def option(field: str, *other_flags: str, **details: Any) -> Any:
    description = Settings.model_fields[field].description
    return typer.Option(*other_flags, _flag(field), help=description, **details)


def fuzz(
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The campaign's folder.")
    ],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- TARGET [ARG | @@]...", show_default=False)
    ] = None,
    seeds: Annotated[list[str] | None, option("seeds", "--seeds", metavar="PATH")] = None,
    dictionaries: Annotated[
        list[str] | None, option("dictionaries", "--dictionary", metavar="FILE")
    ] = None,
    sanitized: Annotated[list[str] | None, option("sanitized", metavar="BINARY")] = None,
    source_root: Annotated[str | None, option("source_root", metavar="DIR")] = None,
    ignore_frames: Annotated[list[str] | None, option("ignore_frames", metavar="PATTERN")] = None,
    split_functions: Annotated[
        list[str] | None, option("split_functions", metavar="PATTERN")
    ] = None,
    duration_s: Annotated[float | None, option("duration_s", **TIME)] = None,
    plateau_s: Annotated[float | None, option("plateau_s", **TIME)] = None,
    execs: Annotated[int | None, option("execs", metavar="N")] = None,
    until_bug: Annotated[bool, option("until_bug")] = False,
    max_cores: Annotated[int | None, option("max_cores", "-j", metavar="N")] = None,
    seed: Annotated[int | None, option("seed", metavar="N")] = None,
    timeout_s: Annotated[float | None, option("timeout_s", **TIME)] = None,
    memory_bytes: Annotated[int | None, option("memory_bytes", **SIZE)] = None,
    runner: Annotated[Runner | None, option("runner")] = None,
    pinning: Annotated[bool | None, option("pinning", show_default=False)] = None,
    parallelism: Annotated[Parallelism | None, option("parallelism")] = None,
    as_json: AsJson = False,
) -> None:
    """Fuzz a target. If DIR holds a campaign, resume it; the target may then be left out.

    @@ stands for the input file; without it, a program reads its input from stdin. Exits 0 if no
    bug is open, 1 if one is, and 2 if the campaign could not run.
    """
    given = {name: value for name, value in locals().items() if name in Settings.model_fields}
    from kraken_server.cli.foreground import run_in_foreground

    with CampaignWriter(folder) as store:
        summary = run_in_foreground(store, settle(given, store.settings()))
        found = store.bugs()
    if as_json:
        print(summary.model_dump_json(indent=2))
    elif found or summary.state is not State.FAILED:
        print(format_bugs(folder, found))
    if summary.state is State.FAILED:
        raise KrakenError("The campaign failed.", summary.error or "")
    raise typer.Exit(OPEN_BUGS if summary.bugs else 0)


def settle(given: dict[str, Any], stored: Settings | None) -> Settings:
    given = {name: value for name, value in given.items() if value not in (None, [])}
    defaults: dict[str, Any] = {"max_cores": available_cores()}
    if stored:  # what says which faults are one bug must not change by accident
        defaults |= stored.model_dump(include={"ignore_frames", "split_functions"})
    if "command" not in given:
        if not stored:
            raise KrakenError("No target was given.", "Put its command after `--`.")
        defaults |= stored.model_dump(include=_CARRIED_OVER)
        defaults["dictionaries"] = list(filter(os.path.exists, stored.dictionaries))
    try:
        return Settings.model_validate(defaults | given)
    except ValidationError as error:
        cause = " ".join(explain([_flag(str(e["loc"][0]))], e) for e in error.errors())
        raise KrakenError(cause, "See --help.") from None
