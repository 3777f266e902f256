"""The programs that are fuzzed."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from benchmarks.work import WORK

RECIPES = Path(__file__).parent / "targets"


class ProgramSet(StrEnum):
    """Kraken's constants may be chosen on the tuning set, and never on the held-out set."""

    TUNING = "tuning"
    HELD_OUT = "held-out"


@dataclass(frozen=True)
class Patch:
    """A changed copy of a recipe's sources. It is in `folder`/src, and is built in `folder`."""

    folder: Path
    identity: str  # This changes whenever the sources do.
    link_flags: str


@dataclass(frozen=True)
class Program:
    name: str
    recipe: str
    arguments: tuple[str, ...] = ()  # none for a harness
    saturated: bool = False  # every fuzzer covers nearly all that it can, so means leave it out
    program_set: ProgramSet = ProgramSet.TUNING
    patch: Patch | None = None

    @property
    def is_harness(self) -> bool:
        return not self.arguments

    @property
    def seeds(self) -> Path:
        return RECIPES / self.recipe / "seeds"

    @property
    def builds(self) -> Path:
        """The folder that has a subfolder for each variant."""
        return self.patch.folder if self.patch else WORK


EMPTY = Program("empty", "empty")
_HELD_OUT = ("libsndfile", "libtiff", "faad2", "dav1d", "harfbuzz", "duktape", "libconfig")

PROGRAMS = {
    program.name: program
    for program in (
        EMPTY,
        Program("cjson", "cjson", saturated=True),
        Program("libpng", "libpng"),
        Program("libxml2", "libxml2"),
        Program("lua", "lua"),
        Program("sqlite", "sqlite"),
        Program("xmllint", "libxml2", ("--noout", "--nonet", "@@")),
        Program("luac", "lua", ("-p", "@@")),
        Program("nasm", "nasm", ("-f", "elf64", "--keep-all", "-o", "output", "@@")),
        *(Program(name, name, program_set=ProgramSet.HELD_OUT) for name in _HELD_OUT),
    )
}

# These are fuzzed with and without their options. Each has one usual command line.
TOOLS = {
    program.name: program
    for program in (
        Program("xmllint-full", "xmllint-full", ("--noout", "@@")),
        PROGRAMS["nasm"],
        Program("tiffcp", "tiffcp", ("@@", "output")),
        Program("djpeg", "djpeg", ("@@",)),
        Program("readelf", "readelf", ("-a", "@@")),
    )
}
