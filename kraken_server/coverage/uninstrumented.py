"""Finds the user's functions that are linked into an instrumented module, but have no coverage.

They are the functions in the symbol table that hold no address from the module's tables of edges
and regions, except those that the toolchain brings: start-up code, Kraken's runtime, sanitizers and
the languages' own libraries. Many of those have ordinary names, so they are also recognised by the
file that they came from, and by where the linker put them.
"""

import os
import re
import stat
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.elf import Elf, open_module
from kraken_server.errors import KrakenError

_FUNCTION, _FILE = 2, 4  # types of symbol

# These patterns match the names of symbols, which are mangled in C++.
_SCOPE = r"_ZZ?(?:N[rVK]*[RO]?)?(?:12_GLOBAL__N_1)?L?"
_KRAKEN_NAME = re.compile(r"__kraken_|LLVMFuzzer(?:RunDriver|Mutate)$")
# Only a sanitizer's runtime or a language's library defines these.
_LIBRARY_NAME = re.compile(
    rf"(?:{_SCOPE}\d+)?_?__(?:(?:[almt]|ub|df|hwa)san|sanitizer|interce|cxa_|cxxabiv1|gxx_|llvm_)"
    r"(?!_cov_|_on_print|_default_|_is_turned_off|_on_error)|_Unwind_"
)
# A compiler may put these into any object, they start the program, or a sanitizer replaces them.
_GENERATED_NAME = re.compile(
    rf"__|{_SCOPE}(?:S[a-z]|\d+__)|_Z(?:n[wa]|d[la]|[TG])|_GLOBAL_|_sub_[ID]_|\.|\w+\.module_[cd]tor|"
    r"_(?:start|init|fini|dl_relocate_static_pie)$|(?:atexit|at_quick_exit|pthread_atfork)$|"
    r"(?:(?:sig)?setjmp|vfork)$|LLVMFuzzer(?!TestOneInput)"
)
_TOOLCHAIN_FILE = re.compile(
    r"(?:crtstuff|crtbegin|crtend|cp-demangle|cxa_\w+|eh_\w+|unwind-\w+(?:-\w+)*|"
    r"(?:sanitizer|interception|[almt]san|ubsan)(?:_\w+)?)\.(?:c|cc|cpp|S|o)(?:\.o)?$"
)
# A user's file may have the same name as one of Kraken's, so one of its functions must confirm it.
# The first of them can seem to have coverage, by sharing its address with an empty function.
_KRAKEN_FILES = {
    ("core.c", "start"),
    ("shim.c", "read_notes"),
    ("shim.c", "register_image"),
    ("driver.c", "initialise"),
    ("driver.c", "replay_file"),
}
_NAME_PART = re.compile(r"L?(\d+)")


class Uncovered(NamedTuple):
    """The user's functions in a module that are not instrumented."""

    names: list[str]  # for people to read, the largest function first
    starts: list[int]  # sorted addresses, as the module's file numbers them
    ends: list[int]

    def holds(self, address: int) -> bool:
        """Says whether an address lies in one of these functions."""
        index = bisect_right(self.starts, address) - 1
        return index >= 0 and address < self.ends[index]


class _Symbol(NamedTuple):
    """A function from the symbol table."""

    start: int
    size: int
    name: str
    section: int
    file: tuple[int, str] | None  # its source file's row and name, if the symbol is local
    covered_before: int  # how many functions with coverage lie at lower addresses


_NONE = Uncovered([], [], [])


def find_uncovered(path: bytes) -> Uncovered:
    """Returns the user's uninstrumented functions in a module.

    It finds none in a file that is stripped, unreadable, or built without Kraken's LLVM pass.
    """
    with suppress(OSError, ValueError, KrakenError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return _find_in_version(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    return _NONE


@lru_cache(maxsize=32)
def _find_in_version(path: bytes, _version: tuple[int, ...]) -> Uncovered:
    with open_module(path) as elf:
        # Clang gives no edge to a function that can only die. Only its region shows it as covered.
        if not elf.has_section("__kraken_region_pcs"):
            return _NONE
        symbols = _without_coverage(elf)
    users = _user_symbols(symbols)
    # A name that starts with _ is reserved, so it does not show by itself that a user wrote it.
    names = (_readable(s.name) for s in sorted(users, key=lambda s: -s.size))
    if not (shown := [name for name in dict.fromkeys(names) if not re.match("_(?!Z)", name)]):
        return _NONE
    return Uncovered(shown, [s.start for s in users], [s.start + s.size for s in users])


def _without_coverage(elf: Elf) -> list[_Symbol]:
    """Returns the functions that hold no edge and no region, sorted by address."""
    table, strings = elf.symbols(".symtab", ".strtab")

    def name_at(start: int) -> str:
        return strings[start : strings.index(0, start)].decode(errors="replace")

    kinds = table["info"] & 0xF
    rows = np.flatnonzero((kinds == _FUNCTION) & (table["section"] > 0) & (table["size"] > 0))
    rows = rows[np.argsort(table["value"][rows], kind="stable")]
    starts, sizes = table["value"][rows], table["size"][rows]
    pcs = np.sort(np.append(elf.words("__sancov_pcs")[::2], elf.words("__kraken_region_pcs")))
    is_covered = np.searchsorted(pcs, starts) < np.searchsorted(pcs, starts + sizes)

    # A local symbol follows the symbol of its file, unless it is local for being hidden.
    file_rows = np.maximum.accumulate(np.where(kinds == _FILE, np.arange(len(table)), 0))
    file_rows[(table["info"] >> 4 > 0) | (table["visibility"] > 0)] = 0
    covered_before, rows = np.cumsum(is_covered)[~is_covered], rows[~is_covered]
    files = {
        row: (row, os.path.basename(name_at(int(table["name"][row]))))
        for row in set(file_rows[rows].tolist())
        if row
    }
    columns = [table[column][rows] for column in ("value", "size", "name", "section")]
    columns += [file_rows[rows], covered_before]
    return [
        _Symbol(start, size, name_at(name), section, files.get(file), before)
        for start, size, name, section, file, before in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]


def _user_symbols(symbols: list[_Symbol]) -> list[_Symbol]:
    """Returns the symbols that are left when the toolchain's and Kraken's are taken out."""
    is_harness = any(symbol.name == "LLVMFuzzerRunDriver" for symbol in symbols)
    runtime = [symbol for symbol in symbols if _KRAKEN_NAME.match(symbol.name)]
    # Kraken's runtime is linked after all of the user's inputs, and before the compiler's own.
    foreign = {
        symbol.start
        for symbol in symbols
        if runtime and symbol.section == runtime[-1].section and symbol.start > runtime[-1].start
    }
    foreign.update(symbol.start for symbol in _within_libraries(symbols))
    files = {
        symbol.file
        for symbol in symbols
        if symbol.file and symbol.file[1]
        if symbol.start in foreign
        or (symbol.file[1], symbol.name) in _KRAKEN_FILES
        or _TOOLCHAIN_FILE.match(symbol.file[1])
    }
    # Functions are excluded by address, since one may have several names.
    foreign.update(symbol.start for symbol in runtime)
    foreign.update(
        symbol.start
        for symbol in symbols
        if symbol.file in files
        or _GENERATED_NAME.match(symbol.name)
        or (is_harness and symbol.name == "main")
    )
    users = [symbol for symbol in symbols if symbol.start not in foreign]
    # The optimiser splits parts such as parse.cold off a function. They go with that function,
    # unless it was inlined, as it may be in a file that has other functions without coverage.
    whole = [symbol for symbol in users if "." not in symbol.name]
    names, sources = {symbol.name for symbol in whole}, {symbol.file for symbol in whole}
    return [
        symbol
        for symbol in users
        if symbol.name.partition(".")[0] in names
        or (symbol.file and symbol.file in sources)
        or re.search(r"\.(?:isra|constprop|part)\.\d+$", symbol.name)  # Only gcc makes these.
    ]


def _within_libraries(symbols: list[_Symbol]) -> Iterator[_Symbol]:
    """Yields the functions of runtime libraries.

    A library is linked in one piece, so it owns whatever lies between two of its functions.
    """
    for _, stretch in groupby(symbols, lambda symbol: symbol.covered_before):
        waiting: list[_Symbol] | None = None
        for symbol in stretch:
            if _LIBRARY_NAME.match(symbol.name):
                yield from [*(waiting or []), symbol]
                waiting = []
            elif _KRAKEN_NAME.match(symbol.name):
                waiting = None
            elif waiting is not None:
                waiting.append(symbol)


def _readable(symbol: str) -> str:
    """Demangles simple names, such as _ZN4shop6Parser5parseEv to shop::Parser::parse."""
    name = symbol.partition(".")[0]
    if not (scope := re.match(_SCOPE, name)):
        return name
    parts: list[str] = []
    at = scope.end()
    while (part := _NAME_PART.match(name, at)) and ("N" in scope[0] or not parts):
        at = part.end() + int(part[1])
        parts.append(name[part.end() : at])
    return "::".join(part for part in parts if part != "_GLOBAL__N_1") or name
