"""Finds the shared libraries that a program needs, as the loader would, but without running it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from kraken_server.errors import KrakenError
from kraken_server.insight.elf import NEEDED, RPATH, RUNPATH, Link, open_module

_SYSTEM_FOLDERS = [
    *("/usr/local/lib", "/usr/local/lib64", "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu"),
    *("/usr/lib64", "/lib64", "/usr/lib", "/lib"),
]
_LIBC = r"ld-linux.*|lib(?:c|m|mvec|dl|rt|pthread|resolv|util|anl)"
_IS_LIBC = re.compile(rf"(?:{_LIBC})\.so[.\d]*")
_IS_RUNTIME = re.compile(
    rf"(?:{_LIBC}|lib(?:gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|atomic|g?omp|clang_rt.*))\.so[.\d]*"
)


def is_runtime(name: str) -> bool:
    """Of the C or C++ language."""
    return bool(_IS_RUNTIME.fullmatch(name))


def is_systems(path: str) -> bool:
    return path.startswith(("/usr/lib", "/lib"))


def links_of(path: str) -> list[Link]:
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


def _folders(path: str, links: list[Link], tag: int) -> list[str]:
    origin = os.path.dirname(os.path.realpath(path))
    texts = (link.text.replace("${ORIGIN}", "$ORIGIN") for link in links if link.tag == tag)
    return [part.replace("$ORIGIN", origin) for text in texts for part in text.split(":") if part]
