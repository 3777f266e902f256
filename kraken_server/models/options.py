"""The command-line options that Kraken has found in a target."""

from enum import StrEnum

from pydantic import Field

from kraken_server.models.base import Model


class OptionValue(StrEnum):
    """What an option takes: nothing, any text, a file that it reads, or a file that it writes."""

    NONE = "none"
    TEXT = "text"
    FILE = "file"
    OUTPUT = "output"


class FoundOption(Model):
    """An option or subcommand of a target, and what fuzzing it has reached."""

    name: str
    subcommand: str | None = Field(None, description="The subcommand that it belongs to.")
    value: OptionValue = OptionValue.NONE
    keywords: list[str] = Field([], description="Values that the target is known to look for.")
    source: str = Field(
        description="Where it was found: `getopt`, `comparison`, `help`, or `trial` of a word."
    )
    dropped: str | None = Field(None, description="Why it is not fuzzed, if it is not.")
    edges: int = Field(0, description="The edges that only inputs with this option reach.")
