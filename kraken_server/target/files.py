"""Collects the files that a target needs on another machine: its libraries and its sources.

All of it reads files, and so blocks. The target itself is never run.
"""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from kraken_server.coverage.cfg import source_files
from kraken_server.coverage.elf import ELF64_DYN, NEEDED, RPATH, RUNPATH, DynamicEntry, open_module
from kraken_server.coverage.sources import SourceTree, guess_root
from kraken_server.errors import KrakenError
from kraken_server.ipc.launch import LIBRARIES

FileSet = dict[str, Path]  # files on this machine, by their paths in a bundle

_LIST_CACHE = ["/sbin/ldconfig", "-p"]
# This skips libraries for other architectures, and those that need particular CPU features.
_CACHE_LINE = re.compile(r"\t(.+) \(libc6,x86-64(?:, OS ABI[^)]*)?\) => (.+)")
_SYSTEM_FOLDERS = [
    *("/usr/local/lib", "/usr/local/lib64", "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu"),
    *("/usr/lib64", "/lib64", "/usr/lib", "/lib"),
]
_LIBC = r"ld-linux.*|lib(?:c|m|mvec|dl|rt|pthread|resolv|util|anl)"
_IS_LIBC = re.compile(rf"(?:{_LIBC})\.so[.\d]*")
_IS_RUNTIME = re.compile(
    rf"(?:{_LIBC}|lib(?:gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|atomic|g?omp|clang_rt.*))\.so[.\d]*"
)

_tree_at = lru_cache(maxsize=1)(SourceTree)  # The targets of a push have many sources in common.


def is_runtime(name: str) -> bool:
    """Says whether a library is part of the C or C++ runtime."""
    return bool(_IS_RUNTIME.fullmatch(name))


def is_system_library(path: str) -> bool:
    """Says whether a library lies in one of the distribution's own folders."""
    return path.startswith(("/usr/lib", "/lib"))


def find_libraries(
    program: str, library_path: Sequence[str], preferred: Sequence[str] = ()
) -> dict[str, str | None]:
    """Maps each library that a program needs to its path, or to None if it is not found.

    The search follows the dynamic loader's order, except that the `preferred` folders come before
    all others. The C library's own files are left out.
    """
    found: dict[str, str | None] = {}
    loader_cache = cache(_read_loader_cache)
    waiting: list[tuple[str, list[str]]] = [(program, [])]
    for path, inherited in waiting:
        entries = _dynamic_entries(path)
        rpath, runpath = (_folders(path, entries, tag) for tag in (RPATH, RUNPATH))
        folders = [*library_path, *runpath] if runpath else [*rpath, *inherited, *library_path]
        for text in (entry.text for entry in entries if entry.tag == NEEDED):
            name = os.path.basename(text)
            if name in found or _IS_LIBC.fullmatch(name):
                continue
            places = [os.path.join(folder, name) for folder in preferred]
            if "/" in text:
                places.append(text)
            places += [os.path.join(folder, name) for folder in folders]
            places.append(loader_cache().get(name, ""))
            places += [os.path.join(folder, name) for folder in _SYSTEM_FOLDERS]
            found[name] = place = next(filter(os.path.isfile, places), None)
            if place:
                waiting.append((place, rpath + inherited))
    return found


def _read_loader_cache() -> dict[str, str]:
    """Returns the paths in ld.so.cache by name. It covers the folders that ld.so.conf lists."""
    with suppress(OSError):
        listing = subprocess.run(_LIST_CACHE, capture_output=True, env={}).stdout
        return dict(reversed(_CACHE_LINE.findall(os.fsdecode(listing))))  # The first one wins.
    return {}


def _dynamic_entries(path: str) -> list[DynamicEntry]:
    with suppress(KrakenError), open_module(os.fsencode(path)) as elf:
        return elf.dynamic_entries()
    return []


def _folders(path: str, entries: list[DynamicEntry], tag: int) -> list[str]:
    origin = os.path.dirname(os.path.realpath(path))
    texts = (entry.text.replace("${ORIGIN}", "$ORIGIN") for entry in entries if entry.tag == tag)
    return [part.replace("$ORIGIN", origin) for text in texts for part in text.split(":") if part]


def program_file_set(
    program: str, library_path: Sequence[str], preferred: Sequence[str] = ()
) -> FileSet:
    """Returns a program and the shared libraries that it needs."""
    name = os.path.basename(program)
    libraries = find_libraries(program, library_path, preferred).items()
    file_set = {f"{name}{LIBRARIES}/{library}": Path(path) for library, path in libraries if path}
    return {name: Path(program)} | file_set


def find_sources(
    program: str, modules: Sequence[Path], root: str | None
) -> tuple[SourceTree, FileSet]:
    """Returns the source tree, and the files in it that the modules' debug information names."""
    named: set[str] = set()
    mains: list[str] = []
    for module in modules:
        with suppress(KrakenError), open_module(bytes(module)) as elf:
            own, every = source_files(elf)
            mains, named = mains + own, named | every
    tree = _tree_at(root or guess_root(mains, program))
    found = {name: tree.root / name for name in map(tree.relative, named) if name and tree.root}
    return tree, {name: path for name, path in found.items() if path.is_file()}


def read_portably(path: Path) -> bytes:
    """Returns a file's contents, patched if need be so that it finds its libraries elsewhere.

    A library that is needed by path is then needed by name alone, and RPATH becomes RUNPATH, which
    LD_LIBRARY_PATH can override.
    """
    data = path.read_bytes()
    entries = _dynamic_entries(str(path)) if data.startswith(b"\x7fELF") else []
    entries = [e for e in entries if e.tag == RPATH or (e.tag == NEEDED and "/" in e.text)]
    if not entries:
        return data
    copy = bytearray(data)
    for offset, tag, value, text in entries:
        folder = os.fsencode(text[: text.rfind("/") + 1])
        row = (RUNPATH, value) if tag == RPATH else (NEEDED, value + len(folder))
        ELF64_DYN.pack_into(copy, offset, *row)
    return bytes(copy)
