"""Reads the outlines of functions that llvm_pass/outline.cpp leaves in a module.

A record of the section `__kraken_outline` is three 64-bit numbers and then an `Outline` in JSON,
padded to 8 bytes. The numbers are the length of that, and the distances from the record to the
function's rows in the tables of edges and of regions. Targets outlive releases, so a format is
never changed, only succeeded.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from kraken_server.coverage.elf import Elf
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.util.text import printable

_HEADER = struct.Struct("<Qqq")
_CFGS = "__kraken_outline"
_EDGES, _EDGE_BYTES = "__sancov_pcs", 16
_REGIONS, _REGION_BYTES = "__kraken_region_pcs", 8

Place = tuple[int, int]  # a scope, and a line


class Scope(NamedTuple):
    """A function in the source."""

    name: str
    file: str
    line: int


class Block(msgspec.Struct, array_like=True, gc=False):
    dominator: int  # or -1
    successors: list[int]
    calls: list[str]  # the keys of the functions that it calls, or takes the address of
    first: list[Place]  # of its first instruction, and then of the calls that this was inlined at
    lines: list[Place]
    choice: list[Place]  # likewise, of the test that it ends in


class _Heading(msgspec.Struct, array_like=True, gc=False):
    format: int
    key: str
    scopes: list[Scope]  # its own, and then those that were inlined


class ControlFlowGraph(_Heading, array_like=True, gc=False):
    blocks: list[Block]  # the entry first
    edge_blocks: list[int]
    region_blocks: list[int]


class _Files(msgspec.Struct, array_like=True, gc=False):
    format: int
    key: msgspec.Raw
    scopes: list[tuple[msgspec.Raw, str, int]]


class _Regions(_Heading, array_like=True, gc=False):
    blocks: msgspec.Raw
    edge_blocks: msgspec.Raw
    region_blocks: list[int]


class Function(NamedTuple):
    cfg: ControlFlowGraph
    first_edge: int  # within its module
    first_region: int


def source_files(elf: Elf) -> tuple[list[str], set[str]]:
    """The file of each function; and all files, with those whose code was only inlined."""
    decode = msgspec.json.Decoder(_Files).decode
    found = [decode(text).scopes for text, _, _ in _records(elf)]
    return [scopes[0][1] for scopes in found], {file for scopes in found for _, file, _ in scopes}


def calls(elf: Elf, prefix: str) -> bool:
    return f'"{prefix}'.encode() in elf.section(_CFGS).data


def clean_scope(scope: Scope) -> Scope:
    return Scope(printable(scope.name), _clean_path(scope.file), scope.line)


@lru_cache(maxsize=4096)
def _clean_path(file: str) -> str:
    return printable(os.path.normpath(file)) if file else ""


def read_region_owners(elf: Elf, path: bytes, has_regions: bool) -> list[tuple[Scope, int, int]]:
    """Each function that has regions, the first of those, and their number."""
    found: Iterable[tuple[ControlFlowGraph | _Regions, int]]
    if has_regions:
        decode, start = msgspec.json.Decoder(_Regions).decode, elf.section(_REGIONS).address
        found = ((decode(text), (at - start) // _REGION_BYTES) for text, _, at in _records(elf))
    else:
        functions = read_functions(elf, path, has_regions, Symbolizer())
        found = ((function.cfg, function.first_region) for function in functions)
    return [(f.scopes[0], first, len(f.region_blocks)) for f, first in found if f.region_blocks]


def read_functions(
    elf: Elf, path: bytes, has_regions: bool, symbolizer: Symbolizer
) -> list[Function]:
    decode = msgspec.json.Decoder(ControlFlowGraph).decode
    edges, regions = elf.section(_EDGES).address, elf.section(_REGIONS).address
    functions = [
        Function(decode(text), (edge - edges) // _EDGE_BYTES, (region - regions) // _REGION_BYTES)
        for text, edge, region in _records(elf)
    ]
    outlined = {function.first_edge for function in functions if function.cfg.edge_blocks}
    return functions + _sketch_others(elf, path, outlined, has_regions, symbolizer)


def _records(elf: Elf) -> Iterator[tuple[memoryview, int, int]]:
    address, data = elf.section(_CFGS)
    at = 0
    while at + _HEADER.size <= len(data):
        size, edges, regions = _HEADER.unpack_from(data, at)
        start = at + _HEADER.size
        if size:
            yield (
                memoryview(data)[start : start + size],
                address + at + edges,
                address + at + regions,
            )
        at = (start + size + 7) & ~7 if size else at + 8


def _sketch_others(
    elf: Elf, path: bytes, outlined: set[int], has_regions: bool, symbolizer: Symbolizer
) -> list[Function]:
    """Of code that was built without the pass, only the line of each edge is known."""
    addresses, flags = elf.words(_EDGES).reshape(-1, 2).T
    starts = (flags & 1).nonzero()[0].tolist()
    spans = {
        number: addresses[start:end].tolist()
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=False))
        if start not in outlined
    }
    known = symbolizer.resolve((path, address) for span in spans.values() for address in span)
    functions = []
    for number, span in spans.items():
        scopes: dict[Scope, int] = {}
        blocks: list[Block] = []
        for address in span:
            places = []
            for frame in reversed(known[path, address]):
                scope = Scope(frame.function, frame.file or "", frame.function_line or 0)
                places.append((scopes.setdefault(scope, len(scopes)), frame.line or 0))
            places = [place for place in reversed(places) if place[1]]
            blocks.append(Block(0 if blocks else -1, [], [], places, places, []))
        stand_in = [] if has_regions else [0]
        cfg = ControlFlowGraph(1, "", list(scopes), blocks, list(range(len(span))), stand_in)
        functions.append(Function(cfg, starts[number], number))
    return functions
