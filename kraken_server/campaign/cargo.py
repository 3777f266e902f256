"""The files that a target needs on another machine, by their paths in a bundle. Calls block."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kraken_server.campaign.libraries import find_libraries, links_of
from kraken_server.errors import KrakenError
from kraken_server.executor.environment import LIBRARIES
from kraken_server.insight.elf import DYNAMIC_ROW, NEEDED, RPATH, RUNPATH, open_module
from kraken_server.insight.outline import every_source_file, source_files
from kraken_server.insight.sources import SourceTree, guess_root

Cargo = dict[str, Path]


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
            named |= every_source_file(elf)
            mains += [] if root else source_files(elf)
    tree = SourceTree(root or guess_root(mains, program))
    found = {name: tree.root / name for name in map(tree.relative, named) if name and tree.root}
    return {name: path for name, path in found.items() if path.is_file()}


def read_portably(path: Path) -> bytes:
    """With a library's path made a mere name, and RPATH made RUNPATH, which can be overridden."""
    data = bytearray(path.read_bytes())
    for link in links_of(str(path)) if data.startswith(b"\x7fELF") else ():
        folder = os.fsencode(link.text[: link.text.rfind("/") + 1]) if link.tag == NEEDED else b""
        tag = RUNPATH if link.tag == RPATH else link.tag
        DYNAMIC_ROW.pack_into(data, link.place, tag, link.value + len(folder))
    return bytes(data)
