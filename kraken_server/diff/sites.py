"""Finds the comparisons in a diff's lines, under the numbers that the engine knows them by.

Before each comparison, a target calls a hook. The hook's return address, less the address of the
runtime's `image`, is the comparison's site. All of this blocks.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import numpy as np

from kraken_server.coverage.cfg import functions_with_lines
from kraken_server.coverage.elf import Elf, open_module
from kraken_server.coverage.program_graph import Counts
from kraken_server.coverage.sources import SourceTree
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.diff.change_map import ChangeMap, SourcePlace
from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import MAX_SITES

_HOOK = re.compile(rb"(?:__sanitizer_cov_trace_(?:(?:const_)?cmp\d|switch)|__kraken_trace_\w+)\0")
_IMAGE = re.compile(rb"image\0")
_CALL, _CALL_BYTES = 0xE8, 5  # This is the opcode of a direct call, which a 32-bit offset follows.
_MOST_LOOKUPS = 20_000


def wanted_places(change_map: ChangeMap, reach: Counts) -> set[SourcePlace]:
    """Returns the changed lines, and the tests just before those that no input reaches."""
    graph = change_map.graph
    places = {place for line in change_map.lines for place in line.places}
    for block in {block for line in change_map.lines for block in line.blocks if not reach[block]}:
        for choice in filter(None, (graph.choices[each] for each in graph.predecessors[block])):
            places.add(SourcePlace(change_map.scope_files[choice[0]], choice[1]))
    return places


def find_sites(places: set[SourcePlace], sources: SourceTree, paths: Iterable[bytes]) -> list[int]:
    """Returns the sites in one variant's modules. A module without symbols has none."""
    files = {os.path.basename(place.file) for place in places}

    def is_wanted(file: str | None, line: int | None) -> bool:
        return (sources.show(file or ""), line) in places

    sites: list[int] = []
    with closing(Symbolizer()) as symbolizer:
        for path in paths:
            with suppress(KrakenError), open_module(path) as elf:
                starts = functions_with_lines(elf, is_wanted, files)
                calls = _hook_calls(elf, starts)[:_MOST_LOOKUPS]
                bases = list(_addresses_of(elf, _IMAGE))
                for (_, call), frames in symbolizer.resolve((path, each) for each in calls).items():
                    if any(is_wanted(frame.file, frame.line) for frame in frames):
                        sites += ((call + _CALL_BYTES - base) % 2**32 for base in bases)
    return sites[:MAX_SITES]


def _addresses_of(elf: Elf, name: re.Pattern[bytes]) -> Iterator[int]:
    symbols, names = elf.symbols(".symtab", ".strtab")
    offsets = [match.start() for match in name.finditer(names)]
    yield from symbols["value"][np.isin(symbols["name"], offsets)].tolist()


def _hook_calls(elf: Elf, starts: list[int]) -> list[int]:
    """Returns the address of each call of a hook, in the functions at these addresses."""
    symbols, _ = elf.symbols(".symtab", ".strtab")
    chosen = symbols[np.isin(symbols["value"], starts)]
    hooks, (address, code) = set(_addresses_of(elf, _HOOK)), elf.section(".text")
    calls = set()
    for start, size in zip(chosen["value"].tolist(), chosen["size"].tolist(), strict=True):
        at, end = start - address - 1, start - address + size
        while (at := code.find(_CALL, at + 1, end)) >= 0:
            offset = int.from_bytes(code[at + 1 : at + _CALL_BYTES], "little", signed=True)
            if address + at + _CALL_BYTES + offset in hooks:
                calls.add(address + at)
    return sorted(calls)
