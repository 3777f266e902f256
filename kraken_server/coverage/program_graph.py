"""The control-flow graph of a whole build, and how many inputs reach each of its blocks."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraken_server.coverage.cfg import Function, Place, Scope, clean_scope, read_functions
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.sources import is_system_file
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.store.changes import ModuleCoverage

Counts = NDArray[np.int64]


class ModuleKey(NamedTuple):
    """What identifies an instrumented module, as a key for caching its graph."""

    path: bytes
    id: bytes
    edge_count: int
    region_count: int
    has_regions: bool


def module_keys(modules: Sequence[ModuleCoverage]) -> tuple[ModuleKey, ...]:
    """Returns the cache key of each module in a campaign's stored coverage."""
    return tuple(
        ModuleKey(m.path, m.id, len(m.edges) // 4, len(m.regions), m.has_regions) for m in modules
    )


def functions_of(module: ModuleKey, symbolizer: Symbolizer) -> list[Function]:
    """Returns a module's instrumented functions. A module of extra counters has none."""
    if not module.path:
        return []
    with open_module(module.path, module.id) as elf:
        return read_functions(elf, module.path, module.has_regions, symbolizer)


class ProgramGraph:
    """The basic blocks of a whole build, with their places in the source.

    It depends on the build alone, and not on what was covered. Blocks, edges and regions are
    numbered from 0 through all modules, with no gaps, and -1 stands for none.
    """

    def __init__(self, modules: Sequence[ModuleKey]) -> None:
        self.scopes: list[Scope] = []
        self._numbers: dict[Scope, int] = {}
        self._is_system: list[bool] = []
        # These five lists have an item for each block.
        self.dominators: list[int] = []
        self.successors: list[list[int]] = []
        self.calls: list[list[str]] = []
        self.places: list[Place] = []
        self.choices: list[Place | None] = []
        self.entries: dict[str, int] = {}  # the first block of each function, by its key
        self.edge_blocks = np.full(sum(module.edge_count for module in modules), -1)
        self.region_blocks = np.full(sum(module.region_count for module in modules), -1)
        self._lines: list[int] = []
        symbolizer = Symbolizer()
        first_edge = first_region = 0
        for module in modules:
            for function in functions_of(module, symbolizer):
                self._add(function, first_edge, first_region)
            first_edge += module.edge_count
            first_region += module.region_count
        # Each row holds a block, and the scope and number of a line that it has code from.
        self.lines = np.array(self._lines, np.int64).reshape(-1, 3)
        self._lines = []

    @cached_property
    def predecessors(self) -> list[list[int]]:
        """The blocks that lead to each block, by a branch or by a call."""
        found: list[list[int]] = [[] for _ in self.places]
        for block in range(len(self.places)):
            for other in self.next_blocks(block):
                found[other].append(block)
        return found

    def next_blocks(self, block: int) -> list[int]:
        """Returns the blocks that a block leads to, by a branch or by a call."""
        return [*self.successors[block], *self.callees(block)]

    def callees(self, block: int) -> list[int]:
        """Returns the first block of each function of the build that a block calls."""
        return [self.entries[key] for key in self.calls[block] if key in self.entries]

    def dominator_chain(self, block: int) -> Iterator[int]:
        """Yields a block, and then those of its function that every run to it passes through."""
        while block >= 0:
            yield block
            block = self.dominators[block]

    def _add(self, function: Function, first_edge: int, first_region: int) -> None:
        cfg, base = function.cfg, len(self.places)
        scopes = list(map(self._number, cfg.scopes))
        own = (scopes[0], cfg.scopes[0].line)
        self.entries.setdefault(cfg.key, base)
        self._lines += (base, *own) if own[1] else ()
        for index, block in enumerate(cfg.blocks):
            self.dominators.append(base + block.dominator if block.dominator >= 0 else -1)
            self.successors.append([base + successor for successor in block.successors])
            self.calls.append(block.calls)
            self.choices.append(self._users_place(block.choice, scopes))
            place = self._users_place(block.first, scopes) if index else own
            self.places.append(place or (scopes[0], 0))
            for scope, line in block.lines:
                self._lines += (base + index, scopes[scope], line)
        for table, first, blocks in (
            (self.edge_blocks, first_edge + function.first_edge, cfg.edge_blocks),
            (self.region_blocks, first_region + function.first_region, cfg.region_blocks),
        ):
            if blocks:
                table[first : first + len(blocks)] = [base + block for block in blocks]

    def _number(self, scope: Scope) -> int:
        if scope not in self._numbers:
            clean = clean_scope(scope)
            if clean not in self._numbers:
                self._numbers[clean] = len(self.scopes)
                self.scopes.append(clean)
                self._is_system.append(is_system_file(clean.file))
            self._numbers[scope] = self._numbers[clean]
        return self._numbers[scope]

    def _users_place(self, places: list[Place], scopes: list[int]) -> Place | None:
        """Returns the first place outside system headers, so inlined code counts for its caller."""
        for scope, line in places:
            if not self._is_system[scopes[scope]]:
                return scopes[scope], line
        return None


load_graph = lru_cache(maxsize=4)(ProgramGraph)


def reach_of_blocks(graph: ProgramGraph, edges: Counts, regions: NDArray[np.bool_]) -> Counts:
    """Returns how many inputs reach each block.

    Clang gives only about half of the blocks a counter. The number is exact for those, and a lower
    bound for the others.
    """
    reach = np.zeros(len(graph.places) + 1, np.int64)  # The extra item absorbs the index -1.
    reach[graph.region_blocks[regions]] = 1
    reach[graph.edge_blocks] = edges
    is_counted = np.zeros(len(reach), np.bool_)
    is_counted[graph.edge_blocks] = True
    counts, counted = reach[:-1].tolist(), is_counted.tolist()
    # The most reached blocks come first, so that each block is raised only once.
    order = np.argsort(-reach[:-1], kind="stable")[: np.count_nonzero(reach[:-1])]
    for start in order.tolist():
        waiting = [start]
        while waiting:
            block = waiting.pop()
            successors = graph.successors[block]
            for other in (graph.dominators[block], *(successors if len(successors) == 1 else ())):
                if other >= 0 and not counted[other] and counts[other] < counts[start]:
                    counts[other] = counts[start]
                    waiting.append(other)
    return np.array(counts, np.int64)
