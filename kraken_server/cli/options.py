"""The options and arguments that commands share, including one for each campaign setting."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic import ValidationError

from kraken_server.errors import KrakenError
from kraken_server.settings import Parallelism, Runner, Settings, explain
from kraken_server.util.text import is_utf8, parse_duration, parse_size

T = TypeVar("T")
Given = dict[str, Any]  # the settings that the user gave, by field


def option(metavar: str, text: str, **details: Any) -> Any:
    """Declares an option that takes a value, with its help text."""
    return typer.Option(metavar=metavar, help=text, **details)


def _parser(parse: Callable[[str], T]) -> Callable[[str], T]:
    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return convert


def _check_text(text: str) -> str:
    if not is_utf8(text):
        raise ValueError("it must be valid UTF-8")
    return text


def _parse_percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (percent := float(text.strip().removesuffix("%"))) <= 100:
            return percent
    raise ValueError(f"{text!r} is not a percentage; write a number from 0 to 100")


PERCENT: dict[str, Any] = {"metavar": "PERCENT", "parser": _parser(_parse_percent)}
TEXT: dict[str, Any] = {"metavar": "TEXT", "parser": _parser(_check_text)}
TIME: dict[str, Any] = {"metavar": "TIME", "parser": _parser(parse_duration)}
SIZE: dict[str, Any] = {"metavar": "SIZE", "parser": _parser(parse_size)}

DATA_FOLDER = Path("kraken-data")  # the default of --data

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A campaign's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, in the API's format.")]
TARGET_HELP = "The target's command. @@ stands for the input file; without it, the input is stdin."
Command = Annotated[
    list[str] | None, typer.Argument(metavar="-- TARGET [ARG | @@]", help=TARGET_HELP)
]


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    """Splits arguments at `--`. The parser drops that word, so its place comes from `sys.argv`."""
    count = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    return words[: len(words) - count], words[len(words) - count :]


def _setting(kind: Any, *flags: str, **details: Any) -> tuple[Any, tuple[str, ...], dict[str, Any]]:
    return kind, flags, details


_DIFF_HELP = "Aim at the changes since a Git revision, or in a patch, and say which were reached."
_OPTIONS = {
    "seeds": _setting(list[str], "-i", "--seeds", metavar="PATH"),
    "dictionaries": _setting(list[str], "-x", "--dictionary", metavar="FILE"),
    "sanitized": _setting(list[str], "--sanitized", metavar="BINARY"),
    "source_root": _setting(str, "--source-root", metavar="DIR"),
    "ignore_frames": _setting(list[str], "--ignore-frame", metavar="PATTERN"),
    "split_functions": _setting(list[str], "--split-function", metavar="PATTERN"),
    "duration_s": _setting(float, "--duration", **TIME),
    "plateau_s": _setting(float, "--plateau", **TIME),
    "execs": _setting(int, "--execs", metavar="N"),
    "until_bug": _setting(bool, "--until-bug"),
    "max_cores": _setting(int, "--max-cores", "-j", metavar="N"),
    "seed": _setting(int, "--seed", metavar="N"),
    "timeout_s": _setting(float, "--timeout", **TIME),
    "memory_bytes": _setting(int, "--memory", **SIZE),
    "max_len": _setting(int, "--max-len", **SIZE),
    "leaks": _setting(bool, "--leaks/--no-leaks"),
    "cwd": _setting(str, "--cwd", metavar="DIR"),
    "extension": _setting(str, "--extension", metavar=".EXT"),
    "runner": _setting(Runner, "--runner"),
    "pinning": _setting(bool, "--pinning/--no-pinning"),
    "parallelism": _setting(Parallelism, "--parallelism"),
    "environment": _setting(list[str], "--env", metavar="NAME[=VALUE]"),
    "writable": _setting(list[str], "--writable", metavar="PATH"),
    "network": _setting(bool, "--network/--no-network"),
    "confinement": _setting(bool, "--confinement/--no-confinement"),
    "fuzz_options": _setting(bool, "--fuzz-options/--no-fuzz-options"),
    "skip_options": _setting(list[str], "--skip-option", metavar="NAME"),
    "socket": _setting(str, "--socket", metavar="KIND:PLACE"),
    "name": _setting(str, "--name", metavar="TEXT"),
    "project": _setting(str, "--project", metavar="TEXT"),
    "revision": _setting(str, "--revision", metavar="TEXT"),
    "diff": _setting(str, "--diff", metavar="REF|FILE", help=_DIFF_HELP),
    "labels": _setting(list[str], "--label", metavar="TEXT"),
    "weight": _setting(float, "--weight", metavar="N"),
}
# These settings say how the target is run.
RUNNING = (
    *("timeout_s", "memory_bytes", "max_len", "cwd", "extension", "runner", "pinning"),
    *("environment", "writable", "network", "confinement", "socket"),
)
LOCAL = tuple(field for field in _OPTIONS if field not in ("labels", "weight"))
ALL = tuple(_OPTIONS)


def with_settings(*fields: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command an option for each field. Those that are set reach it as `given`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**values: Any) -> None:
            given = {field: values.pop(field) for field in fields}
            given = {field: value for field, value in given.items() if value not in (None, [])}
            if "environment" in given:
                given["environment"] = dict(map(_variable, given["environment"]))
            if "skip_options" in given:  # An empty name clears the list that a campaign has kept.
                given["skip_options"] = list(filter(None, given["skip_options"]))
            if "diff" in given:
                from kraken_server.cli.diffs import read_diff

                given["diff"] = read_diff(given["diff"], given.get("source_root"))
            command(given=given, **values)

        own = [each for each in signature(command).parameters.values() if each.name != "given"]
        parameters = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own]
        parameters += map(_parameter, fields)
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def validate(given: Given) -> Settings:
    """Returns the settings, or raises an error that names the options at fault."""
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        cause = " ".join(explain([_flag(str(e["loc"][0]))], e) for e in error.errors())
        raise KrakenError(cause, "See --help.") from None


def _flag(field: str) -> str:
    return (
        _OPTIONS[field][1][0] if field in _OPTIONS else {"tokens": "--token"}.get(field, "TARGET")
    )


def _parameter(field: str) -> Parameter:
    kind, flags, details = _OPTIONS[field]
    details = {"help": Settings.model_fields[field].description} | details
    declared = typer.Option(*flags, show_default=False, **details)
    annotation = Annotated[kind | None, declared]  # type: ignore[valid-type]
    return Parameter(field, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _variable(word: str) -> tuple[str, str]:
    name, sign, value = word.partition("=")
    if not sign and name not in os.environ:
        raise KrakenError(f"--env {name}: that variable is not set.", f"Write {name}=VALUE.")
    return name, value if sign else os.environ[name]
