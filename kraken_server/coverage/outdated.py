"""Finds the source files that have been edited since a build was made. All of this blocks."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kraken_server.coverage.cfg import recorded_files
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.sources import SourceTree
from kraken_server.errors import KrakenError
from kraken_server.languages import python


def edited_sources(modules: Iterable[bytes], sources: SourceTree) -> list[str]:
    """Returns the files that are newer than their module, and lack the checksum that it records.

    The checksum alone is not enough, since a build may generate a file that the checkout also has.
    """
    if sources.is_copy:
        return []
    compiled = (module for module in modules if not python.is_source(os.fsdecode(module)))
    return sorted({file for module in compiled for file in _edited_in(module, sources)})


def _edited_in(module: bytes, sources: SourceTree) -> Iterator[str]:
    try:
        with open_module(module) as elf:
            built_ns, files = os.stat(module).st_mtime_ns, recorded_files(elf)
    except KrakenError:
        return  # A report on coverage says that the module cannot be read.
    for file, checksum in files:
        if checksum and (path := sources.locate(file)) and _is_edited(path, built_ns, checksum):
            yield sources.show(file)


def _is_edited(path: Path, built_ns: int, checksum: str) -> bool:
    try:
        if path.stat().st_mtime_ns <= built_ns:
            return False
        return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() != checksum
    except OSError:
        return True  # It is newer than the build, and nothing shows that it is the same.
