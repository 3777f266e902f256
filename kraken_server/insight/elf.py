"""The parts of a module's file that describe its instrumentation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from kraken_server.errors import KrakenError
from kraken_server.executor import wire
from kraken_server.text import printable

_RELOCATION = np.dtype([("place", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_SYMBOL = np.dtype([("name", "<u4"), ("kind", "<u4"), ("value", "<i8"), ("size", "<u8")])


class Section(NamedTuple):
    address: int
    data: bytes


class Elf:
    def __init__(self, file: Any) -> None:
        self._sections = {section.name: section for section in ELFFile(file).iter_sections()}

    def section(self, name: str) -> Section:
        found = self._sections.get(name)
        return Section(found["sh_addr"], found.data()) if found else Section(0, b"")

    def build_id(self) -> bytes | None:
        notes = self._sections.get(".note.gnu.build-id")
        ids = [bytes.fromhex(note["n_desc"]) for note in notes.iter_notes()] if notes else []  # type: ignore[attr-defined]
        return ids[0][: wire.ID_BYTES].ljust(wire.ID_BYTES, b"\0") if ids else None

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


@contextmanager
def open_module(path: bytes, module_id: bytes) -> Iterator[Elf]:
    remedy = "Run the campaign again, to measure the build that is there now."
    try:
        with open(path, "rb") as file:
            elf = Elf(file)
            if elf.build_id() not in (module_id, None):
                raise KrakenError(f"{printable(path)} has changed since it was fuzzed.", remedy)
            yield elf
    except OSError as error:
        raise KrakenError(f"Cannot read {printable(path)}: {error.strerror}.", remedy) from None
    except (ELFError, ValueError, IndexError):
        raise KrakenError(f"{printable(path)} is damaged.", "Build it again.") from None
