"""The files that a target needs on another machine, by their paths in a bundle. Calls block."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from kraken_server.campaign.libraries import find_libraries, links_of
from kraken_server.errors import KrakenError
from kraken_server.executor.environment import LIBRARIES
from kraken_server.insight.elf import DYNAMIC_ROW, NEEDED, RPATH, RUNPATH, open_module
from kraken_server.insight.outline import source_files
from kraken_server.insight.sources import SourceTree, guess_root

Cargo = dict[str, Path]

_tree_at = lru_cache(maxsize=1)(SourceTree)  # the targets of a push have many sources in common


def program_cargo(
    program: str, library_path: Sequence[str], preferred: Sequence[str] = ()
) -> Cargo:
    name = os.path.basename(program)
    libraries = find_libraries(program, library_path, preferred).items()
    cargo = {f"{name}{LIBRARIES}/{library}": Path(path) for library, path in libraries if path}
    return {name: Path(program)} | cargo


def source_cargo(program: str, modules: Sequence[Path], root: str | None) -> Cargo:
    """Only what their debug information names, under the root."""
    named: set[str] = set()
    mains: list[str] = []
    for module in modules:
        with suppress(KrakenError), open_module(bytes(module)) as elf:
            own, every = source_files(elf)
            mains, named = mains + own, named | every
    tree = _tree_at(root or guess_root(mains, program))
    found = {name: tree.root / name for name in map(tree.relative, named) if name and tree.root}
    return {name: path for name, path in found.items() if path.is_file()}


def read_portably(path: Path) -> bytes:
    """With a library's path made a mere name, and RPATH made RUNPATH, which can be overridden."""
    data = path.read_bytes()
    links = links_of(str(path)) if data.startswith(b"\x7fELF") else []
    links = [
        link for link in links if link.tag == RPATH or (link.tag == NEEDED and "/" in link.text)
    ]
    if not links:
        return data
    copy = bytearray(data)
    for link in links:
        folder = os.fsencode(link.text[: link.text.rfind("/") + 1])
        row = (RUNPATH, link.value) if link.tag == RPATH else (NEEDED, link.value + len(folder))
        DYNAMIC_ROW.pack_into(copy, link.place, *row)
    return bytes(copy)
