"""Finds the source files that have been edited since a build was made. All of this blocks."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from kraken_server.coverage.elf import open_module
from kraken_server.coverage.sources import SourceTree
from kraken_server.coverage.units import UnitFiles
from kraken_server.errors import KrakenError
from kraken_server.languages import python
from kraken_server.toolchain.archives import SECTION, find_records


def edited_sources(modules: Iterable[bytes], sources: SourceTree) -> list[str]:
    """Returns the files that are newer than their module, and lack the checksum that it records.

    The checksum alone is not enough, since a build may generate a file that the checkout also has.
    """
    found: set[str] = set()
    for module in modules:
        if not (sources.is_copy or python.is_source(os.fsdecode(module))):
            with suppress(KrakenError, OSError):
                found.update(_edited_in(module, sources))
    return sorted(found)


def _edited_in(module: bytes, sources: SourceTree) -> Iterator[str]:
    built = os.stat(module).st_mtime_ns
    with open_module(module) as elf:
        records = find_records(elf.section(SECTION).data)
        named = {f for _, text in records for f in msgspec.json.decode(text, type=UnitFiles).files}
    for file, _, checksum in (each.partition("\0") for each in named):
        if not (checksum and (path := sources.locate(file)) and path.stat().st_mtime_ns > built):
            continue
        if hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() != checksum:
            yield sources.show(file)
