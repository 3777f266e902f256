"""An input with command-line options. executor/engine/option_input.h mirrors this.

Its parts are the input file, a second file, and then one for each option. An option's part is its
name, and may go on with a separator and a value. A name without a dash is a subcommand.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from kraken_server.ipc import parts
from kraken_server.ipc.protocol import OUTPUT_SUFFIX, SECOND_SUFFIX

SEPARATE = b"\0"  # The value is the next argument.
JOINED = b"\1"  # The value is in the same argument, right after the name.
SECOND_FILE = b"\2"  # This value stands for the path of the second file.
OUTPUT_FILE = b"\3"  # This value stands for a path that the target may write to.

_OPTION = re.compile(rb"([^\0\1]*)([\0\1]?)(.*)", re.DOTALL)


class Option(NamedTuple):
    """One option or subcommand of an input."""

    name: bytes
    separator: bytes = b""  # This is empty for an option that has no value.
    value: bytes = b""

    @classmethod
    def parse(cls, part: bytes) -> Self:
        """Reads an option's part."""
        match = _OPTION.fullmatch(part)
        assert match
        return cls(*match.groups())

    @property
    def key(self) -> str:
        """The name by which users know it: `--level` for `--level=3`."""
        return self.name.decode("ascii", "replace").removesuffix("=")

    def words(self, input_path: str) -> list[str]:
        """Returns its arguments, for a run whose input file is at that path."""
        paths = {SECOND_FILE: input_path + SECOND_SUFFIX, OUTPUT_FILE: input_path + OUTPUT_SUFFIX}
        name = self.name.decode("ascii", "replace")
        value = paths.get(self.value) or self.value.decode("ascii", "replace")
        return [name, value] if self.separator == SEPARATE else [name + value]


class OptionInput(NamedTuple):
    """An input file, with the options that it is run with and the second file that they name."""

    file: bytes
    options: Sequence[Option] = ()
    second_file: bytes = b""

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Reads any input. A plain file has no options."""
        file, second_file, *options = [*parts.split(data), b""]
        return cls(file, [Option.parse(part) for part in options[:-1]], second_file)

    @property
    def uses_second_file(self) -> bool:
        """Whether an option names the second file."""
        return any(option.value == SECOND_FILE for option in self.options)

    def pack(self) -> bytes:
        """Returns the input as bytes. Without options, that is the plain file."""
        if not self.options:
            return self.file
        second_file = self.second_file if self.uses_second_file else b""
        return parts.join([self.file, second_file, *map(b"".join, self.options)])

    def words(self, input_path: str) -> list[str]:
        """Returns the arguments of all its options, for a run whose input file is at that path."""
        return [word for option in self.options for word in option.words(input_path)]
