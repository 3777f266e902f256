"""The files that a target needs on another machine, by their paths in a bundle. Calls block."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from kraken_server.coverage.cfg import source_files
from kraken_server.coverage.elf import (
    DYNAMIC_ROW,
    NEEDED,
    RPATH,
    RUNPATH,
    NeededLibraries,
    open_module,
)
from kraken_server.coverage.sources import SourceTree, guess_root
from kraken_server.errors import KrakenError
from kraken_server.ipc.launch import LIBRARIES

_SYSTEM_FOLDERS = [
    *("/usr/local/lib", "/usr/local/lib64", "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu"),
    *("/usr/lib64", "/lib64", "/usr/lib", "/lib"),
]
_LIBC = r"ld-linux.*|lib(?:c|m|mvec|dl|rt|pthread|resolv|util|anl)"
_IS_LIBC = re.compile(rf"(?:{_LIBC})\.so[.\d]*")
_IS_RUNTIME = re.compile(
    rf"(?:{_LIBC}|lib(?:gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|atomic|g?omp|clang_rt.*))\.so[.\d]*"
)


# Finds the shared libraries that a program needs, as the loader would, but without running it.


def is_runtime(name: str) -> bool:
    """Of the C or C++ language."""
    return bool(_IS_RUNTIME.fullmatch(name))


def is_system_library(path: str) -> bool:
    return path.startswith(("/usr/lib", "/lib"))


def links_of(path: str) -> list[NeededLibraries]:
    with suppress(KrakenError), open_module(os.fsencode(path)) as elf:
        return elf.links()
    return []


def find_libraries(
    program: str, library_path: Sequence[str], preferred: Sequence[str] = ()
) -> dict[str, str | None]:
    """Each one's path, by its name, less the C library's own. None if it cannot be found.

    The `preferred` folders come before even the program's own paths.
    """
    found: dict[str, str | None] = {}
    waiting: list[tuple[str, list[str]]] = [(program, [])]
    for path, inherited in waiting:
        links = links_of(path)
        rpath, runpath = (_folders(path, links, tag) for tag in (RPATH, RUNPATH))
        first = [] if runpath else rpath + inherited
        folders = [*first, *library_path, *runpath, *_SYSTEM_FOLDERS]
        for text in (link.text for link in links if link.tag == NEEDED):
            name = os.path.basename(text)
            if name in found or _IS_LIBC.fullmatch(name):
                continue
            places = [os.path.join(folder, name) for folder in preferred]
            places += [text] * ("/" in text) + [os.path.join(folder, name) for folder in folders]
            found[name] = place = next(filter(os.path.isfile, places), None)
            waiting += [(place, rpath + inherited)] if place else []
    return found


def _folders(path: str, links: list[NeededLibraries], tag: int) -> list[str]:
    origin = os.path.dirname(os.path.realpath(path))
    texts = (link.text.replace("${ORIGIN}", "$ORIGIN") for link in links if link.tag == tag)
    return [part.replace("$ORIGIN", origin) for text in texts for part in text.split(":") if part]


FileSet = dict[str, Path]

_tree_at = lru_cache(maxsize=1)(SourceTree)  # the targets of a push have many sources in common


def program_file_set(
    program: str, library_path: Sequence[str], preferred: Sequence[str] = ()
) -> FileSet:
    name = os.path.basename(program)
    libraries = find_libraries(program, library_path, preferred).items()
    file_set = {f"{name}{LIBRARIES}/{library}": Path(path) for library, path in libraries if path}
    return {name: Path(program)} | file_set


def source_file_set(program: str, modules: Sequence[Path], root: str | None) -> FileSet:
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
