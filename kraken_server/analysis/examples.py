"""Finds the smallest input that gets to a test, and what that test compares. All of it blocks."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from kraken_server.analysis.builds import FuzzedBuild
from kraken_server.corpus.coverage_cache import DamagedCacheError, cached_entries
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.coverage.arrays import Numbers, join
from kraken_server.coverage.cfg import function_addresses
from kraken_server.coverage.compiled import CompiledCode
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.sites import sites_in
from kraken_server.coverage.source_graph import Test
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.coverage.units import Relation
from kraken_server.ipc.coverage_map import ModuleMap, edges_of, map_size, numbers
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import StringKind
from kraken_server.suggestions.outcomes import format_number
from kraken_server.util.text import as_c_string

_SEARCH_S = 2  # If no coverage is cached, the corpus is run for at most this long.
_FILES_AT_ONCE = 256
_MOST_OPERANDS = 5
_SITE_BYTES = 4
_MATCHES = (Relation.EQUAL, Relation.UNEQUAL, Relation.SWITCH)  # These may compare characters.


class Example(NamedTuple):
    """An input of the corpus."""

    name: str
    data: bytes


def map_edges(modules: ModuleMap) -> Numbers:
    """Returns the place in an engine's map of each edge, as a report numbers them."""
    return join(np.arange(m.first_edge, m.first_edge + m.edge_count) for m in modules)


class SmallestInputs:
    """Looks for the smallest input that reaches each of some source blocks."""

    def __init__(self, fuzzed: FuzzedBuild, code: CompiledCode, blocks: Sequence[int]) -> None:
        self._fuzzed, self._blocks, self._modules = fuzzed, blocks, fuzzed.module_map
        self.found: dict[int, Example] = {}
        # Each edge has a bit for each block that it proves. The last row is for any other edge.
        proves = np.zeros((map_size(self._modules)[0] + 1, len(blocks)), np.bool_)
        places = map_edges(self._modules)
        for column, block in enumerate(blocks):
            proves[places[code.edges_proving(block)], column] = True
        self._proves = np.packbits(proves, axis=1)
        self._sizes = np.where(proves.any(axis=0), np.inf, -1)

    @property
    def is_done(self) -> bool:
        """Whether each block that any input could be found for has one."""
        return bool(np.isfinite(self._sizes).all())

    def search_cache(self) -> None:
        """Looks through the coverage that the campaign has stored for its next resume."""
        folder = self._fuzzed.folder
        with suppress(DamagedCacheError):
            for name, features, data in cached_entries(folder, self._modules):
                self._offer(Example(name, data), features)

    def search_corpus(self, executor: Executor) -> None:
        """Runs the corpus for a while, smallest first."""
        files, end = list_seeds([str(self._fuzzed.folder / "corpus")]), time.monotonic() + _SEARCH_S
        while files and executor.alive and not self.is_done and time.monotonic() < end:
            some = [Example(file.name, file.read() or b"") for file in files[:_FILES_AT_ONCE]]
            result = executor.measure([example.data for example in some])
            for find in result.finds:
                self._offer(some[find.job], find.features)
            del files[: max(1, len(result.outcomes))]

    def _offer(self, example: Example, features: bytes) -> None:
        if not (is_smaller := len(example.data) < self._sizes).any():
            return
        rows = self._proves.take(edges_of(numbers(features)), axis=0, mode="clip")
        is_reached = np.unpackbits(np.bitwise_or.reduce(rows), count=len(self._blocks))
        columns = np.flatnonzero(is_smaller & is_reached).tolist()
        if columns and (self._fuzzed.folder / "corpus" / example.name).is_file():
            self._sizes[columns] = len(example.data)
            self.found |= {self._blocks[column]: example for column in columns}


def trace_operands(
    report: CoverageReport, code: CompiledCode, executor: Executor, runs: dict[Test, bytes]
) -> dict[Test, list[list[str]]]:
    """Runs an input for each test, and returns the operands that the test had in that run."""
    with closing(Symbolizer()) as symbolizer:
        sites = {test: _sites_of(report, code, test, symbolizer) for test in runs}
    found: dict[Test, list[list[str]]] = {}
    for test, data in runs.items():
        if sites[test] and executor.alive:
            executor.channel.set_sites(sorted(sites[test]))
            executor.probe([data])
            seen = dict.fromkeys(_operands_at(executor, sites[test], test))
            found[test] = list(map(list, seen))[:_MOST_OPERANDS]
    return found


def _sites_of(
    report: CoverageReport, code: CompiledCode, test: Test, symbolizer: Symbolizer
) -> set[int]:
    """Returns the sites of a test's comparison, or else of the call whose result it tests."""
    function = report.graph.home_of(test.block)
    on_line: dict[int, int | None] = {}
    for module, region in code.functions_with(test.block):
        with open_module(module.path, module.id) as elf:
            places = sites_in(elf, module.path, function_addresses(elf, [region]), symbolizer)
        for site, frames in places.items():
            if (frames[0].file, frames[0].line) == (function.file, test.line):
                on_line[site] = frames[0].column
    columns = sorted({each for each in on_line.values() if each and each <= test.column})
    is_of_call = test.callee >= 0 and "cmp" in report.graph.symbols[test.callee]
    wanted = columns[-2:] if is_of_call else [test.column]
    return {site for site, column in on_line.items() if column in wanted or not test.column}


def _operands_at(executor: Executor, sites: set[int], test: Test) -> Iterator[tuple[str, ...]]:
    rows = [
        (kind, one[_SITE_BYTES:], other)
        for kind, one, other in executor.channel.read_strings()
        if kind in (StringKind.INTEGERS_AT_SITE, StringKind.BUFFERS_AT_SITE)
        if int.from_bytes(one[:_SITE_BYTES], "little") in sites
    ]
    # Where strings were compared, the test of the result says nothing more.
    for kind, *pair in [row for row in rows if row[0] == StringKind.BUFFERS_AT_SITE] or rows:
        if kind == StringKind.BUFFERS_AT_SITE:
            yield tuple(map(as_c_string, pair))
        else:
            values = (int.from_bytes(raw, "little", signed=len(raw) > 2) for raw in pair if raw)
            yield tuple(format_number(value, test.relation in _MATCHES) for value in values)
