"""Gathers the files that a build needs on a node. Calls block."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kraken_server.campaign.cargo import program_cargo, read_portably
from kraken_server.cluster.messages import Consignment
from kraken_server.errors import KrakenError
from kraken_server.executor.environment import library_folders
from kraken_server.executor.layout import Layout
from kraken_server.executor.marks import marks_of
from kraken_server.executor.records import Target

_MOST_FILES = 20_000
_MOST_BYTES = 8 << 30
_MACHINES_OWN = ("/dev/", "/proc/", "/sys/")


class Load(NamedTuple):
    consignment: Consignment
    sources: dict[str, Path]  # by digest


def gather_load(target: Target, layout: Layout, gaps: list[str]) -> Load:
    """Its programs and libraries, its uploads, its working folder, and the files that it names."""
    places: dict[str, Path] = {}
    for variant in target.variants():
        if not marks_of(program := variant.command[0]).is_instrumented:
            raise KrakenError(f"{program} is a script.", "Name the program that it runs.")
        cargo = program_cargo(program, library_folders(variant))
        places |= {f"{os.path.dirname(program)}/{name}": path for name, path in cargo.items()}
    libraries = set(map(os.path.realpath, places.values()))
    plug_ins = (os.fsdecode(module.path) for module in layout)
    named = [path for path in plug_ins if os.path.realpath(path) not in libraries]
    named += filter(os.path.isfile, _paths_in([*target.command[1:], *target.environment.values()]))
    try:
        for path in _files(named, [*target.fence.readable, *filter(None, [target.cwd])], target):
            places.setdefault(str(path), path)
        files = {name: hashlib.sha256(read_portably(p)).hexdigest() for name, p in places.items()}
    except OSError as error:
        raise KrakenError(f"Cannot read {error.filename}: {error.strerror}.", "Check it.") from None
    origins = {name: str(path) for name, path in places.items() if name != str(path)}
    sources = {digest: places[name] for name, digest in files.items()}
    return Load(Consignment(target, files, origins, gaps), sources)


def _paths_in(words: list[str]) -> list[str]:
    """By themselves, or as --option=PATH."""
    values = (word.partition("=")[2] if word.startswith("-") else word for word in words)
    return [text for text in values if text.startswith("/") and not text.startswith(_MACHINES_OWN)]


def _files(named: list[str], folders: list[str], target: Target) -> Iterator[Path]:
    """But none that the target may not read."""
    hidden, readable = (
        tuple(f"{os.path.realpath(path)}/" for path in paths)
        for paths in (target.fence.hidden, target.fence.readable)
    )
    count = size = 0
    for paths in (map(Path, named), *(Path(folder).rglob("*") for folder in folders)):
        for path in filter(Path.is_file, paths):
            real = f"{path.resolve()}/"
            if real.startswith(readable) or not real.startswith(hidden):
                count, size = count + 1, size + path.stat().st_size
                if count > _MOST_FILES or size > _MOST_BYTES:
                    cause = f"It has more than {_MOST_FILES:,} files, or {_MOST_BYTES >> 30} GiB."
                    raise KrakenError(cause, "Give it a smaller working folder.")
                yield path
