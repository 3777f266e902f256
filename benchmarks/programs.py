"""The programs that are fuzzed."""

from dataclasses import dataclass
from pathlib import Path

RECIPES = Path(__file__).parent / "targets"


@dataclass(frozen=True)
class Program:
    name: str
    recipe: str
    arguments: tuple[str, ...] = ()  # none for a harness
    saturated: bool = False  # every fuzzer covers nearly all that it can, so means leave it out

    @property
    def is_harness(self) -> bool:
        return not self.arguments

    @property
    def seeds(self) -> Path:
        return RECIPES / self.recipe / "seeds"


EMPTY = Program("empty", "empty")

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
