"""Reads the control-flow graph (CFG) that Kraken's LLVM pass stores for each function.

A record of the section `__kraken_outline` is three 64-bit numbers and then a `ControlFlowGraph` in
JSON, padded to 8 bytes. The numbers are the length of the JSON, and the distances from the record
to the function's rows in the tables of edges and of regions. Targets built by older releases must
stay readable, so a format may only gain fields at its end. Format 2 added those of `Trace`.
"""

import hashlib
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import msgspec

from kraken_server.coverage.elf import Elf, PythonModule
from kraken_server.coverage.python_source import functions_in
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.coverage.units import UnitFiles
from kraken_server.languages import python
from kraken_server.toolchain.archives import SECTION, find_records
from kraken_server.util.text import printable

_HEADER = struct.Struct("<Qqq")
_CFGS = "__kraken_outline"
_EDGES, _EDGE_BYTES = "__sancov_pcs", 16
_REGIONS, _REGION_BYTES = "__kraken_region_pcs", 8

Place = tuple[int, int]  # the index of a scope, and a line number


class Scope(NamedTuple):
    """A function in the source, which may have been inlined into others."""

    name: str
    file: str
    line: int


class Block(msgspec.Struct, array_like=True, gc=False):
    """A basic block, with its neighbours in the graph and its places in the source."""

    dominator: int  # the immediate dominator, or -1
    successors: list[int]
    calls: list[str]  # the keys of the functions that it calls, or takes the address of
    first: list[Place]  # its first instruction, and then the calls at which that was inlined
    lines: list[Place]
    choice: list[Place]  # the test that it ends in, in the same form as `first`


class _Heading(msgspec.Struct, array_like=True, gc=False):
    """The fields that every record starts with."""

    format: int
    key: str
    scopes: list[Scope]  # the function itself, and then those that were inlined into it


class ControlFlowGraph(_Heading, array_like=True, gc=False):
    """A function's basic blocks, and the block that each of its edges and regions lies in."""

    blocks: list[Block]  # with the entry block first
    edge_blocks: list[int]
    region_blocks: list[int]


class _Files(msgspec.Struct, array_like=True, gc=False):
    """A view of a record that decodes only the names of its source files, for speed."""

    format: int
    key: msgspec.Raw
    scopes: list[tuple[msgspec.Raw, str, int]]


class _Regions(_Heading, array_like=True, gc=False):
    """A view of a record that skips its blocks and edges, for speed."""

    blocks: msgspec.Raw
    edge_blocks: msgspec.Raw
    region_blocks: list[int]


class EdgeKind(IntEnum):
    """Whose code an edge is in."""

    OWN = 0
    SANITIZER = 1  # It is an outcome of a check that a sanitizer has added.
    SYSTEM = 2  # It is an outcome of a test in a system header, which may have been inlined.


class Trace(msgspec.Struct, array_like=True, gc=False):
    """A view of a record that ties a function's blocks to those of its unit's source graph."""

    format: int
    key: msgspec.Raw = msgspec.Raw()
    scopes: msgspec.Raw = msgspec.Raw()
    blocks: msgspec.Raw = msgspec.Raw()
    edge_blocks: list[int] = []
    region_blocks: list[int] = []
    unit: int = 0  # the id of the unit
    # For each block: its dominator, its only successor, and the `EdgeKind` of the way into it.
    links: list[int] = []
    proofs: list[int] = []  # pairs of a block, and a source block that has run if it has
    # For each test: its source block, and the blocks of its outcomes if it has two, or else -1.
    branches: list[int] = []


class TracedFunction(NamedTuple):
    """A function's trace, with the numbers of its first edge and region within its module."""

    trace: Trace
    first_edge: int
    first_region: int


class Function(NamedTuple):
    """A function's graph, with the numbers of its first edge and region within its module."""

    cfg: ControlFlowGraph
    first_edge: int
    first_region: int


def source_files(elf: Elf) -> tuple[list[str], set[str]]:
    """Returns the file of each function, and the set of all files, even of dropped code."""
    if not elf.has_section(_CFGS):
        files = [scope.file for scope in _entry_scopes(elf) if scope.file]
        return files, set(files)
    decode = msgspec.json.Decoder(_Files).decode
    found = [decode(text).scopes for text, _, _ in _records(elf)]
    every = {file for scopes in found for _, file, _ in scopes}
    return [scopes[0][1] for scopes in found], every | {file for file, _ in recorded_files(elf)}


def recorded_files(elf: Elf) -> set[tuple[str, str]]:
    """Returns each file that the compiler read, with its MD5 checksum if that was recorded."""
    records = find_records(elf.section(SECTION).data)
    named = {f for _, text in records for f in msgspec.json.decode(text, type=UnitFiles).files}
    return {each.partition("\0")[::2] for each in named}


def functions_with_lines(
    elf: Elf, is_wanted: Callable[[str, int], bool], files: set[str]
) -> list[int]:
    """Returns the address of each function that has code from a wanted line of these files.

    The files are given by their last names, and are only there to make this quick.
    """
    headings = msgspec.json.Decoder(_Files).decode
    decode = msgspec.json.Decoder(ControlFlowGraph).decode
    table, addresses = elf.section(_REGIONS).address, elf.words(_REGIONS)
    found = []
    for text, _, region in _records(elf):
        if any(os.path.basename(file) in files for _, file, _ in headings(text).scopes):
            cfg = decode(text)
            places = {place for block in cfg.blocks for place in block.lines}
            if any(is_wanted(_clean_path(cfg.scopes[scope].file), line) for scope, line in places):
                found.append(int(addresses[(region - table) // _REGION_BYTES]))
    return found


def calls(elf: Elf, prefix: str) -> bool:
    """Says whether any instrumented function calls one whose name starts with `prefix`."""
    # A graph names the functions that it calls by their keys, so the names come from the symbols.
    pattern = re.escape(prefix.encode()) + rb"\w+"
    names = {name.decode() for name in re.findall(pattern, elf.section(".dynstr").data)}
    graphs = elf.section(_CFGS).data
    return any(f'"{key_of(name)}"'.encode() in graphs for name in names)


def key_of(name: str) -> str:
    """Returns the key of a function that is not static, as `keyOf` in llvm_pass/cfg.cpp does."""
    digest = hashlib.md5(f":{name}".encode(), usedforsecurity=False).digest()
    return f"{int.from_bytes(digest[:8], 'little'):X}"


def clean_scope(scope: Scope) -> Scope:
    """Returns the scope with a normalised path, and with text that is safe to print."""
    return Scope(printable(scope.name), _clean_path(scope.file), scope.line)


@lru_cache(maxsize=4096)
def _clean_path(file: str) -> str:
    return printable(os.path.normpath(file)) if file else ""


def read_region_owners(elf: Elf, has_regions: bool) -> list[tuple[Scope, int, int]]:
    """Returns each function that has regions, with its first region and its count of them."""
    if not has_regions:
        return [(scope, region, 1) for region, scope in enumerate(_entry_scopes(elf))]
    decode, start = msgspec.json.Decoder(_Regions).decode, elf.section(_REGIONS).address
    found = ((decode(text), (at - start) // _REGION_BYTES) for text, _, at in _records(elf))
    return [(f.scopes[0], first, len(f.region_blocks)) for f, first in found if f.region_blocks]


def read_functions(
    elf: Elf, path: bytes, has_regions: bool, symbolizer: Symbolizer
) -> list[Function]:
    """Returns every instrumented function of a module, even if it was built without the pass."""
    if isinstance(elf, PythonModule):
        return _python_functions(elf)
    decode = msgspec.json.Decoder(ControlFlowGraph).decode
    edges, regions = elf.section(_EDGES).address, elf.section(_REGIONS).address
    functions = [
        Function(decode(text), (edge - edges) // _EDGE_BYTES, (region - regions) // _REGION_BYTES)
        for text, edge, region in _records(elf)
    ]
    with_cfg = {function.first_edge for function in functions if function.cfg.edge_blocks}
    return functions + _functions_without_cfg(elf, path, with_cfg, has_regions, symbolizer)


def read_traced_functions(elf: Elf) -> list[TracedFunction]:
    """Returns each function that the pass has recorded. One of format 1 has no ties to a unit."""
    decode = msgspec.json.Decoder(Trace).decode
    edges, regions = elf.section(_EDGES).address, elf.section(_REGIONS).address
    found = []
    for text, edge, region in _records(elf):
        trace = decode(text)
        trace.key = trace.scopes = trace.blocks = (
            msgspec.Raw()
        )  # They would keep the whole section.
        firsts = (edge - edges) // _EDGE_BYTES, (region - regions) // _REGION_BYTES
        found.append(TracedFunction(trace, *firsts))
    return found


def function_addresses(elf: Elf, first_regions: list[int]) -> list[int]:
    """Returns the addresses of the functions that start with these regions."""
    addresses = elf.words(_REGIONS)
    return [int(addresses[region]) for region in first_regions if region < len(addresses)]


def _records(elf: Elf) -> Iterator[tuple[memoryview, int, int]]:
    """Yields each record's JSON, and the addresses of its first edge and its first region."""
    address, data = elf.section(_CFGS)
    at = 0
    while at + _HEADER.size <= len(data):
        size, edges, regions = _HEADER.unpack_from(data, at)
        start = at + _HEADER.size
        if size:
            text = memoryview(data)[start : start + size]
            yield text, address + at + edges, address + at + regions
        at = (start + size + 7) & ~7 if size else at + 8


def _entry_scopes(elf: Elf) -> list[Scope]:
    """Returns the functions of a module that was built without the pass."""
    if isinstance(elf, PythonModule):
        return [function.cfg.scopes[0] for function in _python_functions(elf)]
    addresses, flags = elf.words(_EDGES).reshape(-1, 2).T
    entries = tuple(addresses[flags & 1 > 0].tolist())
    return _scopes_at(elf.path, os.stat(elf.path).st_mtime_ns, entries)


@lru_cache(maxsize=8)
def _scopes_at(path: bytes, modified_ns: int, addresses: tuple[int, ...]) -> list[Scope]:
    with closing(Symbolizer()) as symbolizer:
        known = symbolizer.resolve((path, address) for address in addresses)
    frames = (known[path, address][-1] for address in addresses)
    return [Scope(each.function, each.file or "", each.function_line or 0) for each in frames]


def _python_functions(module: PythonModule) -> list[Function]:
    """Makes up graphs for a Python file, with a block for each counter."""
    file, found, first_edge = os.fsdecode(module.path), [], 0
    for number, each in enumerate(functions_in(module.path, module.source())):
        scope = Scope(python.name_in(file, each.scopes), file, each.line)
        places = ([(0, line)] if line else [] for line in each.lines)
        blocks = [Block(0 if i else -1, [], [], at, at, []) for i, at in enumerate(places)]
        cfg = ControlFlowGraph(1, "", [scope], blocks, list(range(len(blocks))), [0])
        found.append(Function(cfg, first_edge, number))
        first_edge += len(blocks)
    return found


def _functions_without_cfg(
    elf: Elf, path: bytes, with_cfg: set[int], has_regions: bool, symbolizer: Symbolizer
) -> list[Function]:
    """Makes up graphs for code built without the pass, where only each edge's line is known."""
    addresses, flags = elf.words(_EDGES).reshape(-1, 2).T
    starts = (flags & 1).nonzero()[0].tolist()
    spans = {
        number: addresses[start:end].tolist()
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=False))
        if start not in with_cfg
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
        region_blocks = [] if has_regions else [0]
        cfg = ControlFlowGraph(1, "", list(scopes), blocks, list(range(len(span))), region_blocks)
        functions.append(Function(cfg, starts[number], number))
    return functions
