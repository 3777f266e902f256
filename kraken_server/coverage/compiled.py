"""Reads a build's optimised code, and works out which blocks of the source its counters prove."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from kraken_server.coverage.arrays import Digraph, Flags, Numbers, first_by, flags_at, join
from kraken_server.coverage.cfg import (
    EdgeKind,
    TracedFunction,
    read_functions,
    read_traced_functions,
)
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.program_graph import ModuleKey
from kraken_server.coverage.source_graph import SourceGraph
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.coverage.units import BlockFlag, Unit
from kraken_server.coverage.untraced import as_unit
from kraken_server.store.changes import ModuleCoverage
from kraken_server.toolchain.archives import SECTION, find_records

_MOST_VANISHING_BLOCKS = 4  # A function of this size may be inlined without leaving any trace.


class CompiledCode:
    """The optimised blocks of one build, tied to the source graph.

    Its edges and regions are numbered from 0 through all of its modules, with no gaps.
    """

    def __init__(
        self,
        graph: SourceGraph,
        modules: Sequence[ModuleKey],
        functions: Sequence[list[TracedFunction]],
    ) -> None:
        """`functions` has a list for each module."""
        self._graph = graph
        self.modules = modules
        self._functions = every = [each for listed in functions for each in listed]
        self._modules = np.repeat(np.arange(len(modules)), list(map(len, functions)))
        self.is_partly_untraced = any(each.trace.format < 2 for each in every)
        sizes = np.array([len(each.trace.links) // 3 for each in every], np.int64)
        self._bases = sizes.cumsum() - sizes
        self._size = int(sizes.sum())

        links, bases = self._rows("links", 3)
        self._dominators, self._next = (np.where(c >= 0, c + bases, -1) for c in links.T[:2])
        proofs, bases = self._rows("proofs", 2)
        self._proofs = (proofs[:, 0] + bases, self._in_graph("proofs", proofs[:, 1], 2))
        branches, bases = self._rows("branches", 3)
        self._tests = self._in_graph("branches", branches[:, 0], 3)
        self._outcomes = np.where(branches[:, 1:] >= 0, branches[:, 1:] + bases[:, None], -1)

        self._edge_blocks = self._place("edge_blocks", "first_edge", "edge_count")
        self._region_blocks = self._place("region_blocks", "first_region", "region_count")
        owners = np.append(self._find_owners(), -1)
        kinds = np.append(links[:, 2], EdgeKind.OWN)[self._edge_blocks]
        self.is_check: Flags = kinds == EdgeKind.SANITIZER.value
        # These give the source block of each edge and region, or -1 if it is not the project's.
        self.edge_owners = np.where(kinds == EdgeKind.OWN.value, owners[self._edge_blocks], -1)
        self.region_owners = owners[self._region_blocks]
        self.has_code = flags_at(graph.size, self._proofs[1])  # by source block
        self.has_branch = flags_at(graph.size, self._tests)

    def reach(self, edges: Numbers, regions: Flags) -> Numbers:
        """Returns at least how many inputs reach each source block, given those of each edge."""
        counts = np.zeros(self._implications.size + 1, np.int64)  # The last absorbs the index -1.
        counts[self._region_blocks[regions]] = 1
        counts[self._edge_blocks] = edges
        counts = self._implications.spread(counts[:-1])
        # Where a compiled branch has gone both ways, so has the source's, whichever way is which.
        both = np.append(counts, 0)[self._outcomes].min(axis=1, initial=1) > 0
        tests, source = self._graph.tests, counts[self._size :]
        taken = tests[flags_at(self._graph.size, self._tests[both])[tests["block"]]]
        arms = join([taken["if_true"], taken["if_false"]])
        if len(missed := arms[(arms >= 0) & (source[arms] == 0)]):
            source[missed] = 1
            source = self._implications.spread(counts)[self._size :]
        # If the optimiser has decided a test, a run that came out after it took its empty arm.
        blocks, ways = self._graph.blocks, self._graph.successors
        has_gone_on = flags_at(len(source), ways["block"][source[ways["successor"]] > 0])
        empty = np.flatnonzero(self._graph.has_flag(BlockFlag.IS_EMPTY))
        empty = empty[~has_gone_on[blocks["dominator"][empty]]]
        source[empty] = np.minimum(*(source[blocks[end][empty]] for end in ("dominator", "next")))
        return source

    def edges_proving(self, block: int) -> Flags:
        """Flags the edges of which any one proves that a run has reached a source block."""
        before = self._reasons.search(self._size + block)
        found: Flags = flags_at(self._reasons.size + 1, before)[self._edge_blocks]
        return found

    def functions_with(self, block: int) -> list[tuple[ModuleKey, int]]:
        """Returns the module and the first region of each function that has a block's code."""
        compiled = self._proofs[0][self._proofs[1] == block]
        numbers = np.unique(self._bases.searchsorted(compiled, "right") - 1).tolist()
        return [(self.modules[self._modules[n]], self._functions[n].first_region) for n in numbers]

    @cached_property
    def _implications(self) -> Digraph:
        """An arc says that if one block has run, so has another. The source's blocks come last.

        Clang gives a counter to only about half of the optimised blocks.
        """
        graph, own = self._graph, np.arange(self._size)
        has_counter = flags_at(self._size + 1, self._edge_blocks)
        among_compiled = [
            (own, np.where(has_counter[others], -1, others))
            for others in (self._dominators, self._next)
        ]
        blocks, has_code = graph.blocks, np.append(self.has_code, True)
        follows = graph.has_flag(BlockFlag.ALWAYS_GOES_ON) | ~has_code[blocks["next"]]
        callers, callees = graph.near_calls
        sizes = np.bincount(blocks["function"], minlength=len(graph.functions))
        entries = graph.function_entries[callees]
        may_vanish = (sizes[callees] <= _MOST_VANISHING_BLOCKS) | ~has_code[entries]
        in_source = [
            (np.arange(graph.size), blocks["dominator"]),
            (np.flatnonzero(follows), blocks["next"][follows]),
            (callers[may_vanish], entries[may_vanish]),
        ]
        return Digraph(
            self._size + graph.size,
            *among_compiled,
            (self._proofs[0], self._shifted(self._proofs[1])),
            *((self._shifted(starts), self._shifted(ends)) for starts, ends in in_source),
        )

    @cached_property
    def _reasons(self) -> Digraph:
        return self._implications.reversed()

    def _shifted(self, blocks: Numbers) -> Numbers:
        return np.where(blocks >= 0, blocks + self._size, -1)

    def _rows(self, table: str, width: int) -> tuple[Numbers, Numbers]:
        """Returns one table of all functions, and the first block of the function of each row."""
        parts = [getattr(each.trace, table) for each in self._functions]
        rows = np.array([value for part in parts for value in part], np.int64).reshape(-1, width)
        return rows, np.repeat(self._bases, [len(part) // width for part in parts])

    def _in_graph(self, table: str, blocks: Numbers, width: int) -> Numbers:
        """Turns a column of source blocks, as each unit numbers them, into those of the graph."""
        maps = self._graph.block_maps
        starts = dict(zip(maps, np.cumsum([0, *map(len, maps.values())]).tolist(), strict=False))
        traces = [each.trace for each in self._functions]
        shifts = np.array([starts[each.unit] for each in traces], np.int64)
        counts = [len(getattr(each, table)) // width for each in traces]
        found: Numbers = join(maps.values())[blocks + np.repeat(shifts, counts)]
        return found

    def _place(self, table: str, first: str, count: str) -> Numbers:
        """Returns the optimised block of each edge or region, or -1."""
        offsets = np.cumsum([0, *(getattr(module, count) for module in self.modules)])
        firsts = np.array([getattr(each, first) for each in self._functions], np.int64)
        sizes = np.array([len(getattr(each.trace, table)) for each in self._functions], np.int64)
        shifts = offsets[self._modules] + firsts - (sizes.cumsum() - sizes)
        blocks, bases = self._rows(table, 1)
        placed = np.full(offsets[-1], -1)
        places = np.arange(len(blocks)) + np.repeat(shifts, sizes)
        # An object from another compiler may list edges for which the module has no counters.
        is_counted = places < np.repeat(offsets[self._modules + 1], sizes)
        placed[places[is_counted]] = (blocks[:, 0] + bases)[is_counted]
        return placed

    def _find_owners(self) -> Numbers:
        """Returns the source block of each optimised one. One with no line has its dominator's."""
        owners = first_by(self._size, *self._proofs, -1)
        above = self._dominators.copy()
        while len(waiting := np.flatnonzero((owners < 0) & (above >= 0))):
            owners[waiting], above[waiting] = owners[above[waiting]], above[above[waiting]]
        return owners


class Code(NamedTuple):
    """The source graph of some builds, and the compiled code of each."""

    graph: SourceGraph
    builds: list[CompiledCode]


def check_modules(modules: Sequence[ModuleCoverage]) -> None:
    """Raises KrakenError if the file of a module is gone, or has changed since it was fuzzed."""
    for module in (each for each in modules if each.path):
        with open_module(module.path, module.id):
            pass


@lru_cache(maxsize=4)
def load_code(builds: tuple[tuple[ModuleKey, ...], ...]) -> Code:
    """Reads the modules of some builds. It raises KrakenError if one has changed or is damaged."""
    units: dict[int, Unit] = {}
    functions: dict[ModuleKey, list[TracedFunction]] = defaultdict(list)
    for module in dict.fromkeys(module for build in builds for module in build if module.path):
        with open_module(module.path, module.id) as elf:
            for unit, text in find_records(elf.section(SECTION).data):
                if unit not in units:
                    units[unit] = msgspec.json.decode(text, type=Unit)
            every = read_traced_functions(elf)
            traced = [each for each in every if each.trace.format > 1 and each.trace.unit in units]
            edges = sum(len(each.trace.edge_blocks) for each in traced)
            if len(traced) < len(every) or edges < module.edge_count:
                known = {(each.first_edge, each.first_region) for each in traced}
                listed = read_functions(elf, module.path, module.has_regions, Symbolizer())
                others = [each for each in listed if each[1:] not in known]
                unit = -1 - len(units)  # No unit of the pass has a negative id.
                units[unit], untraced = as_unit(others, unit)
                traced += untraced
            functions[module] = traced
    graph = SourceGraph(units)
    return Code(graph, [CompiledCode(graph, each, [functions[m] for m in each]) for each in builds])
