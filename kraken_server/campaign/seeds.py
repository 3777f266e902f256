"""Finds and reads the files that a campaign starts from."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kraken_server.errors import KrakenError
from kraken_server.executor import wire
from kraken_server.store import archives
from kraken_server.store.campaign_reader import DATABASE

_NO_SEEDS = {".git", ".hg", ".svn", "__MACOSX", ".state"}  # the last is AFL++'s
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
_AFL_FILES = {"fuzzer_stats", "fuzzer_setup", "plot_data", "cmdline"}
_AFL_FOLDERS = ("queue", "crashes", "hangs")  # on resuming, it adds a date to the last two

# For a campaign without seeds, or one whose seeds all crash.
STAND_INS = [b"", b"\n", b"0", b"hello world\n", bytes(64), bytes(range(256)), b"A" * 4096]


class SeedFile(NamedTuple):
    size: int
    path: str
    data: bytes | None = None  # if it is in an archive

    def read(self) -> bytes | None:
        """The start of a long file; nothing for one that has become unreadable."""
        if self.data is not None:
            return self.data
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
        if is_seed_archive(path):
            members = archives.read_files(Path(path), wire.MAX_INPUT)
            files |= {SeedFile(size, f"{path}/{name}", data) for name, size, data in members}
            continue
        for name in _walk(path) if os.path.isdir(path) else [path]:
            try:
                status = os.stat(name)
            except OSError:
                continue  # a link to nothing
            if stat.S_ISREG(status.st_mode):
                files.add(SeedFile(status.st_size, name))
    return sorted(files, key=lambda file: (file.size, file.path, file.data or b""))


def is_seed_archive(path: str) -> bool:
    """Only one that is named by itself is opened. Within a folder, an archive is a seed."""
    return path.lower().endswith(_ARCHIVES) and os.path.isfile(path)


def _walk(top: str) -> Iterator[str]:
    visited = set()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders[:] = []
            continue
        visited.add(real)
        subfolders[:] = sorted(set(subfolders) - _NO_SEEDS)
        if DATABASE in names:
            subfolders[:], names = [name for name in subfolders if name == "corpus"], []
        elif "queue" in subfolders and _AFL_FILES & set(names):
            subfolders[:], names = (
                [name for name in subfolders if name.startswith(_AFL_FOLDERS)],
                [],
            )
        elif os.path.basename(real).startswith("crashes"):
            names = [name for name in names if name != "README.txt"]
        yield from (os.path.join(folder, name) for name in names)
