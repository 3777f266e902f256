"""The graph of the code that no input reaches, and how much of it lies behind each way in."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from kraken_server.coverage.arrays import (
    Arcs,
    Digraph,
    Flags,
    Numbers,
    Weights,
    first_by,
    flags_at,
    join,
)
from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.source_graph import SourceGraph, Test
from kraken_server.suggestions.values import Values

# Measuring a candidate takes a search of the graph. To keep the time in step with the program's
# size, each round of a ranking measures only this many, which an estimate has chosen.
_MEASURED = 150
_ESTIMATE_DEPTH = 12


class Unreached:
    """Unreached code, in parts that lead to each other by branches, calls and function pointers.

    A part is an unreached block whose dominator is reached, with all that it dominates. So it is a
    whole function, or the code behind one outcome of a test. Symbols and pointers are nodes too.
    """

    def __init__(self, graph: SourceGraph, reach: Numbers, values: Values) -> None:
        self.graph, self.reach = graph, reach
        is_reached, own = reach > 0, np.arange(graph.size)
        dominators = graph.blocks["dominator"]
        tops = np.where((dominators < 0) | is_reached[dominators], own, dominators)
        while not np.array_equal(higher := tops[tops], tops):
            tops = higher
        self.part_blocks = np.flatnonzero((tops == own) & ~is_reached)  # the first block of each
        # This gives the part of each block, or -1 if it is reached. The index -1 gives -1 too.
        self.parts = np.append(np.where(is_reached, -1, self.part_blocks.searchsorted(tops)), -1)

        (later, earlier), addresses = values.pointer_arcs()
        pointers = np.unique(join([later, earlier, addresses, values.pointers]))
        symbols = len(self.part_blocks) + np.arange(len(graph.symbols))
        self.size = len(self.part_blocks) + len(symbols) + len(pointers)

        def pointer(holders: Numbers) -> Numbers:
            return pointers.searchsorted(holders) + (self.size - len(pointers))

        parts, uses, members = self.parts, graph.uses, graph.members
        starts, ends = parts[graph.successors["block"]], parts[graph.successors["successor"]]
        self.arcs: list[Arcs] = [
            (starts[starts != ends], ends[starts != ends]),
            (parts[uses["block"]], symbols[uses["symbol"]]),
            (symbols, parts[graph.symbol_entries]),
            (symbols[members["owner"]], symbols[members["symbol"]]),
            (parts[graph.indirect_calls["block"]], pointer(values.pointers)),
            (pointer(later), pointer(earlier)),
            (pointer(addresses), symbols[values.symbols[addresses]]),
        ]

    def untaken(self) -> list[tuple[Test, int]]:
        """Returns each test that is reached, with each of its arms that is not."""
        graph = self.graph
        rows = first_by(graph.size, graph.tests["block"], np.arange(len(graph.tests)), -1)
        blocks, arms = graph.successors["block"], graph.successors["successor"]
        chosen = (rows[blocks] >= 0) & (self.reach[blocks] > 0) & (self.reach[arms] == 0)
        # With no arm reached, the run ended in the test, or the optimiser has removed its branch.
        chosen &= flags_at(graph.size, blocks[self.reach[arms] > 0])[blocks]
        tests = map(Test._make, graph.tests[rows[blocks[chosen]]].tolist())
        return list(zip(tests, arms[chosen].tolist(), strict=True))

    def last_test_before(self, blocks: Numbers) -> tuple[Test, int] | None:
        """Returns the last untaken outcome on the shortest way to some unreached blocks."""
        ways = {self.parts.item(arm): (test, arm) for test, arm in self.untaken()}
        goal = (self.parts[blocks], np.full(len(blocks), self.size))
        before = Digraph(self.size + 1, *self.arcs, goal).reversed().search(self.size)
        return next((ways[node] for node in before.tolist() if node in ways), None)


class Ranking:
    """Measures and ranks candidates, each of which is a list of parts that it leads into."""

    def __init__(
        self,
        report: CoverageReport,
        unreached: Unreached,
        arcs: Arcs,
        candidates: Sequence[Sequence[int]],
    ) -> None:
        """`arcs` are further ones, from parts to those that they would open the way to."""
        self._first = unreached.size
        nodes = self._first + np.arange(len(candidates))
        starts = np.repeat(nodes, list(map(len, candidates)))
        ends = np.array([part for parts in candidates for part in parts], np.int64)
        size = self._first + len(candidates)
        self._graph = Digraph(size, *unreached.arcs, arcs, (starts, ends))
        self.behind = cache(self._behind)
        self.lines = lines_of_parts(report, unreached, size)
        parts = unreached.parts[:-1]
        self.edges = np.bincount(parts[parts >= 0], report.tallies["edges_total"][parts >= 0], size)
        self.estimates = self._graph.sums(self.lines, _ESTIMATE_DEPTH)  # by node

    def all_behind(self, candidates: Sequence[int]) -> Flags:
        """Flags the nodes that any of these candidates leads to."""
        starts = np.zeros(self._graph.size, np.bool_)
        starts[self._first + np.array(candidates, np.int64)] = True
        return self._graph.closure(starts)

    def in_order(self, factors: dict[int, float]) -> Iterator[tuple[int, Weights]]:
        """Yields these candidates, each with the lines by node that it adds to those before it.

        The lines are multiplied by each candidate's factor. One with no lines at all is left out.
        """
        numbers = np.array(list(factors), np.int64)
        weights = np.array(list(factors.values())) * (self.estimates[self._first + numbers] > 0)
        left = self.lines.copy()
        while weights.any():
            guesses = self._graph.sums(left, _ESTIMATE_DEPTH)[self._first + numbers] * weights
            if not guesses.any():  # The rest are other ways to the same code.
                guesses = self.estimates[self._first + numbers] * weights
            best = (-1.0, 0.0, 0)
            for index in np.argsort(-guesses, kind="stable")[:_MEASURED].tolist():
                if not guesses[index] or guesses[index] < best[0]:
                    break
                nodes = self.behind(numbers.item(index))
                scores = (each[nodes].sum() * weights[index] for each in (left, self.lines))
                best = max(best, (next(scores), next(scores), -index))
            chosen = numbers.item(-best[2])
            added, nodes = np.zeros_like(left), self.behind(chosen)
            added[nodes] = left[nodes]
            yield chosen, added
            left[nodes] = weights[-best[2]] = 0

    def _behind(self, candidate: int) -> Numbers:
        return self._graph.search(self._first + candidate)


def lines_of_parts(report: CoverageReport, unreached: Unreached, size: int) -> Weights:
    """Returns the number of unreached lines in each node. A line is counted only once."""
    is_missed = report.line_inputs[report.row_lines] == 0
    parts = unreached.parts[report.rows["block"][is_missed]]
    owners = first_by(len(report.line_inputs), report.row_lines[is_missed], parts, -1)
    return np.bincount(owners[owners >= 0], minlength=size).astype(np.float64)
