"""Finds and reads the files that a campaign starts from."""

import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kraken_server.errors import KrakenError
from kraken_server.executor import wire

_VERSION_CONTROL = {".git", ".hg", ".svn"}

# For a campaign without seeds, or one whose seeds all crash.
STAND_INS = [b"", b"\n", b"0", b"hello world\n", bytes(64), bytes(range(256)), b"A" * 4096]


class SeedFile(NamedTuple):
    size: int
    path: str

    def read(self) -> bytes | None:
        """The start of a long file; nothing for one that has become unreadable."""
        try:
            with open(self.path, "rb") as file:
                return file.read(wire.MAX_INPUT)
        except OSError:
            return None


def list_seeds(paths: Iterable[str]) -> list[SeedFile]:
    """Smallest first, so that of two inputs with the same coverage, the smaller is kept."""
    files = set()
    for path in paths:
        if not os.path.exists(path):
            raise KrakenError(
                f"The seed path {path} does not exist.", "Correct it, or leave it out."
            )
        if not os.access(path, os.R_OK):
            raise KrakenError(f"Cannot read the seed path {path}.", "Check its permissions.")
        for name in _walk(path) if os.path.isdir(path) else [path]:
            try:
                status = os.stat(name)
            except OSError:
                continue  # a link to nothing
            if stat.S_ISREG(status.st_mode):
                files.add(SeedFile(status.st_size, name))
    return sorted(files)


def _walk(top: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = set(subfolders) - _VERSION_CONTROL
        yield from (os.path.join(folder, name) for name in names)
