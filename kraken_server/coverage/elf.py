"""The parts of a module's file that describe its instrumentation.

Every campaign reads one as it starts, and loading an ELF library would add a fifth to that time.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np
from msgspec import DecodeError
from numpy.typing import NDArray

from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.util.text import printable

_FILE_HEADER = struct.Struct("<40xQ12xHH")  # the section table's place and length, and its names
_SECTION_HEADER = struct.Struct("<I12xQQQ24x")  # name, address, place and size
_NOTE_HEADER_BYTES = 16  # with the name "GNU"
_RELOCATION = np.dtype([("place", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),  # where it starts among the strings
        ("info", "u1"),  # the binding in the upper four bits, and the type in the lower
        ("visibility", "u1"),
        ("section", "<u2"),
        ("value", "<i8"),
        ("size", "<i8"),
    ]
)
DYNAMIC_ROW = struct.Struct("<qQ")
NEEDED, RPATH, RUNPATH = 1, 15, 29
_LARGEST_SECTION = 1 << 32


class Section(NamedTuple):
    address: int
    data: bytes


class NeededLibraries(NamedTuple):
    """A row of the dynamic section that names a library, or folders to look for them in."""

    place: int  # in the file
    tag: int
    value: int  # where its text is among the strings
    text: str


class Elf:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        table, count, names_index = _FILE_HEADER.unpack(self._read(0, _FILE_HEADER.size))
        rows = list(_SECTION_HEADER.iter_unpack(self._read(table, count * _SECTION_HEADER.size)))
        names = self._read(*rows[names_index][2:])
        self._sections = {names[at : names.index(0, at)]: rest for at, *rest in rows}

    def section(self, name: str) -> Section:
        address, place, size = self._sections.get(name.encode(), (0, 0, 0))
        return Section(address, self._read(place, size))

    def has_section(self, name: str) -> bool:
        return name.encode() in self._sections

    def symbols(self) -> tuple[NDArray[np.void], bytes]:
        """The rows of the full symbol table, and the strings that hold their names."""
        return np.frombuffer(self.section(".symtab").data, _SYMBOL), self.section(".strtab").data

    def build_id(self) -> bytes | None:
        found = self.section(".note.gnu.build-id").data[_NOTE_HEADER_BYTES:]
        return found[: protocol.ID_BYTES].ljust(protocol.ID_BYTES, b"\0") if found else None

    def links(self) -> list[NeededLibraries]:
        start, strings = self._sections.get(b".dynamic", (0, 0))[1], self.section(".dynstr").data
        rows = enumerate(DYNAMIC_ROW.iter_unpack(self.section(".dynamic").data))
        return [
            NeededLibraries(
                start + i * DYNAMIC_ROW.size,
                tag,
                at,
                os.fsdecode(strings[at : strings.index(0, at)]),
            )
            for i, (tag, at) in rows
            if tag in (NEEDED, RPATH, RUNPATH)
        ]

    def words(self, name: str) -> NDArray[np.int64]:
        """A section of addresses, as they would be if the module were loaded at 0."""
        address, data = self.section(name)
        words = np.frombuffer(data, np.int64).copy()
        rows = np.frombuffer(self.section(".rela.dyn").data, _RELOCATION)
        rows = rows[(rows["place"] >= address) & (rows["place"] < address + len(data))]
        if len(rows):
            symbols = np.frombuffer(self.section(".dynsym").data, _SYMBOL)
            values = symbols["value"][rows["symbol"]] + rows["addend"]
            words[(rows["place"] - address) // 8] = values
        return words

    def _read(self, place: int, size: int) -> bytes:
        self._file.seek(place)
        return self._file.read(min(size, _LARGEST_SECTION))


@contextmanager
def open_module(path: bytes, module_id: bytes | None = None) -> Iterator[Elf]:
    remedy = "Run the campaign again, to measure the build that is there now."
    try:
        with open(path, "rb") as file:
            elf = Elf(file)
            if module_id and elf.build_id() not in (module_id, None):
                raise KrakenError(f"{printable(path)} has changed since it was fuzzed.", remedy)
            yield elf
    except OSError as error:
        raise KrakenError(f"Cannot read {printable(path)}: {error.strerror}.", remedy) from None
    except (struct.error, DecodeError, ValueError, IndexError):
        raise KrakenError(f"{printable(path)} is damaged.", "Build it again.") from None
