"""Reads the sections of a program or a shared library.

The tables of symbols and relocations are read with NumPy, because those of a large program have
millions of rows.
"""

import hashlib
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

_MAGIC = b"\x7fELF\2\1"  # with 64 bits, and little-endian
_FILE_HEADER = struct.Struct("<6s34xQ12xHH")  # the magic, e_shoff, e_shnum and e_shstrndx
_SECTION_HEADER = struct.Struct("<I12xQQQI20x")
_IN_FIRST_SECTION = 0xFFFF
_NOTE_HEADER_BYTES = 16  # with the name "GNU"
_RELOCATION = np.dtype([("place", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),  # an offset in the string table
        ("info", "u1"),  # the binding in the upper four bits, and the type in the lower
        ("visibility", "u1"),
        ("section", "<u2"),
        ("value", "<i8"),
        ("size", "<i8"),
    ]
)
ELF64_DYN = struct.Struct("<qQ")  # a row of the dynamic section: a tag and its value
NEEDED, RPATH, RUNPATH = 1, 15, 29


class _SectionHeader(NamedTuple):
    """The fields of a section's header that Kraken uses."""

    name: int  # an offset in the table of names
    address: int
    offset: int
    size: int
    link: int


class Section(NamedTuple):
    """A section's address in memory, and its contents."""

    address: int
    data: bytes


class DynamicEntry(NamedTuple):
    """An entry of the dynamic section that names a library, or folders to search for them."""

    offset: int  # in the file
    tag: int
    value: int  # the offset of its text in the string table
    text: str


class Elf:
    """An open 64-bit ELF file. A section that it lacks reads as empty."""

    def __init__(self, file: BinaryIO) -> None:
        self.path = os.fsencode(file.name)
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self._headers = self._read_headers()

    def _read_headers(self) -> dict[str, _SectionHeader]:
        magic, start, count, names_row = _FILE_HEADER.unpack(self._read(0, _FILE_HEADER.size))
        if magic != _MAGIC or not start:
            raise ValueError("It is not a 64-bit ELF file with sections.")
        # A number that does not fit in the file's header is in the first section's.
        first = _SectionHeader(*_SECTION_HEADER.unpack(self._read(start, _SECTION_HEADER.size)))
        count = count or first.size
        table = self._read(start, count * _SECTION_HEADER.size)
        headers = list(map(_SectionHeader._make, _SECTION_HEADER.iter_unpack(table)))
        if len(headers) < count:
            raise ValueError("The table of sections is cut short.")
        found = headers[first.link if names_row == _IN_FIRST_SECTION else names_row]
        names = self._read(found.offset, found.size)
        return {os.fsdecode(names[each.name : names.index(0, each.name)]): each for each in headers}

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(min(offset, self._size))
        return self._file.read(min(size, self._size))

    def section(self, name: str) -> Section:
        """Reads the section with this name."""
        if not (header := self._headers.get(name)):
            return Section(0, b"")
        return Section(header.address, self._read(header.offset, header.size))

    def has_section(self, name: str) -> bool:
        """Says whether the file has a section with this name."""
        return name in self._headers

    def symbols(self, table: str, strings: str) -> tuple[NDArray[np.void], bytes]:
        """Returns the rows of a symbol table, and the string table that holds their names."""
        return np.frombuffer(self.section(table).data, _SYMBOL), self.section(strings).data

    def build_id(self) -> bytes | None:
        """Returns the GNU build id, cut or padded to the length of a module's id."""
        found = self.section(".note.gnu.build-id").data[_NOTE_HEADER_BYTES:]
        return found[: protocol.ID_BYTES].ljust(protocol.ID_BYTES, b"\0") if found else None

    def dynamic_entries(self) -> list[DynamicEntry]:
        """Returns the NEEDED, RPATH and RUNPATH entries, whose text need not be UTF-8."""
        entries, strings = [], self.section(".dynstr").data
        for row, (tag, at) in enumerate(ELF64_DYN.iter_unpack(self.section(".dynamic").data)):
            if tag in (NEEDED, RPATH, RUNPATH):
                offset = self._headers[".dynamic"].offset + row * ELF64_DYN.size
                text = os.fsdecode(strings[at : strings.index(0, at)])
                entries.append(DynamicEntry(offset, tag, at, text))
        return entries

    def words(self, name: str) -> NDArray[np.int64]:
        """Returns a section of addresses, as they would be if the module were loaded at 0."""
        address, data = self.section(name)
        words = np.frombuffer(data, np.int64).copy()
        rows = np.frombuffer(self.section(".rela.dyn").data, _RELOCATION)
        rows = rows[(rows["place"] >= address) & (rows["place"] < address + len(data))]
        if len(rows):
            symbols = np.frombuffer(self.section(".dynsym").data, _SYMBOL)
            values = symbols["value"][rows["symbol"]] + rows["addend"]
            words[(rows["place"] - address) // 8] = values
        return words


class PythonModule(Elf):
    """A Python file, which takes the place of an ELF file that has no sections."""

    def _read_headers(self) -> dict[str, _SectionHeader]:
        return {}

    def source(self) -> bytes:
        """Returns the whole file."""
        return self._read(0, self._size)

    def build_id(self) -> bytes:
        """Returns the hash by which python_target/imports.py identifies the file."""
        return hashlib.sha1(self.source()).digest().ljust(protocol.ID_BYTES, b"\0")


@contextmanager
def open_module(path: bytes, module_id: bytes | None = None) -> Iterator[Elf]:
    """Opens a module's file, and checks that its build id is `module_id` if that is given.

    Raises KrakenError if the file has changed, or proves unreadable or damaged while it is open.
    """
    remedy = "Run the campaign again, to measure the build that is there now."
    try:
        with open(path, "rb") as file:
            elf = PythonModule(file) if path.endswith(b".py") else Elf(file)
            if module_id and elf.build_id() not in (module_id, None):
                raise KrakenError(f"{printable(path)} has changed since it was fuzzed.", remedy)
            yield elf
    except OSError as error:
        raise KrakenError(f"Cannot read {printable(path)}: {error.strerror}.", remedy) from None
    except (struct.error, DecodeError, ValueError, IndexError):
        raise KrakenError(f"{printable(path)} is damaged.", "Build it again.") from None
