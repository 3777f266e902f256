"""Scores how promising each input is to fuzz. This is the ant colony's heuristic term.

An input is promising if its path has edges that few other inputs take, if those lie next to code
that no input has reached, and if it is short and quick.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraken_server.strategy.ant_colony import Floats, Indices

# The form of the score comes from a regression of each job's new edges on facts about its input.
# The exact values do not matter, within a factor of two.
_COUNTS_ONLY = 0.2  # This discounts an input that adds only new hit counts, and no new edge.
_WORTH_POWER = 0.85
_LEAST_WORTH = 0.05  # An input with no rare edge still has this much.
_EDGE_WORTH = 0.5  # This is the worth of a rare edge itself. Each unreached neighbour adds 1.
_COST_POWER = 0.35  # This is mild, because a job is timed, so a slow input gets fewer runs anyway.
_SHORTEST = 16  # These bytes are added to each size, so that tiny inputs cost about the same.
_RARE = 16  # An edge counts for only the first so many inputs that take it.
# Clang numbers a function's edges in the order of its blocks, so the code next to an edge is mostly
# within these steps of it. Unlike the control-flow graph, this is known at once for every target.
_NEIGHBOURS = (-2, -1, 1, 2)


@dataclass(frozen=True)
class NewEntries:
    """Inputs that have joined the corpus. An array has a value for each, unless noted."""

    edges: Indices  # the edges that each input takes, concatenated
    edge_counts: NDArray[np.uint32]
    own_edges: Indices  # the edges of each input's own features, concatenated
    own_counts: NDArray[np.uint32]
    has_own_edge: NDArray[np.bool_]
    sizes: NDArray[np.uint32]
    costs_ns: NDArray[np.uint32]
    retired: Indices  # the earlier inputs that these replace
    retired_seeds: NDArray[np.bool_]  # whether each retired input is a seed


class SeedScore:
    """Scores every input of the corpus by its rare edges, the code next to them, and its cost."""

    def __init__(self) -> None:
        # For each edge, these count the inputs that take it, and its neighbours that are reached.
        self._takers = np.zeros(0, np.int32)
        self._reached_neighbours = np.zeros(max(_NEIGHBOURS), np.int8)
        # These list the rare edges of all inputs, and the input that each is listed for.
        self._rare_edges: Indices = np.empty(0, np.intp)
        self._inputs: Indices = np.empty(0, np.intp)
        self._factors: Floats = np.empty(0)

    def add(self, new: NewEntries) -> None:
        """Learns of the next entries of the corpus."""
        self._count_takers(new.edges)
        indexes = np.arange(len(new.sizes)) + len(self._factors)
        is_rare = self._takers[new.edges] <= _RARE
        is_common = self._takers[new.own_edges] > _RARE  # Its own edges count even so.
        self._rare_edges = np.concatenate(
            (self._rare_edges, new.edges[is_rare], new.own_edges[is_common])
        )
        takers, owners = indexes.repeat(new.edge_counts), indexes.repeat(new.own_counts)
        self._inputs = np.concatenate((self._inputs, takers[is_rare], owners[is_common]))

        costs = (new.costs_ns + 1.0) * (new.sizes + float(_SHORTEST))
        factors = np.where(new.has_own_edge, 1.0, _COUNTS_ONLY) / costs**_COST_POWER
        self._factors = np.concatenate((self._factors, factors))
        # A replaced seed keeps its score, since it may have structure that coverage does not show.
        self._factors[new.retired[~new.retired_seeds]] = 0

    def values(self) -> Floats:
        """Returns the score of each input."""
        count, edges = len(self._factors), self._rare_edges
        unreached = len(_NEIGHBOURS) - self._reached_neighbours[edges]
        worth = np.bincount(self._inputs, (_EDGE_WORTH + unreached) / self._takers[edges], count)
        values: Floats = self._factors * (worth + _LEAST_WORTH) ** _WORTH_POWER
        return values

    def has_new_edge(self, edges: Indices) -> bool:
        """Returns whether no entry so far takes one of these edges."""
        return bool(edges.max(initial=0) >= len(self._takers) or not self._takers[edges].all())

    def _count_takers(self, edges: Indices) -> None:
        added = np.bincount(edges, minlength=len(self._takers))
        if more := len(added) - len(self._takers):
            self._takers = np.pad(self._takers, (0, more))
            self._reached_neighbours = np.pad(self._reached_neighbours, (0, more))
        first_reached = np.flatnonzero((added > 0) & (self._takers == 0))
        for step in _NEIGHBOURS:
            neighbours = first_reached + step
            self._reached_neighbours[neighbours[neighbours >= 0]] += 1
        self._takers += added
