"""Options and arguments that several commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from kraken_server.text import is_utf8
from kraken_server.units import parse_duration, parse_size

T = TypeVar("T")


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


TEXT: dict[str, Any] = {"metavar": "TEXT", "parser": _parser(_check_text)}
TIME: dict[str, Any] = {"metavar": "TIME", "parser": _parser(parse_duration)}
SIZE: dict[str, Any] = {"metavar": "SIZE", "parser": _parser(parse_size)}

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A campaign's folder.")]
BugId = Annotated[str, typer.Argument(metavar="BUG", help="A bug's id, or the start of it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print what the API would give.")]


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    """The parser drops the `--`, so its place is counted from the end."""
    count = len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0
    return words[: len(words) - count], words[len(words) - count :]
