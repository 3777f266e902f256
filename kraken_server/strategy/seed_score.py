"""Scores how promising each input is to fuzz. This is the ant colony's heuristic term.

An input's own features are those that no earlier input had. It is promising if they lie on edges
that few other inputs take, and if it is short and quick.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraken_server.strategy.ant_colony import Floats, Indices

# Rarity and the discount are each worth about 5% of the edges of a short campaign. Their exact
# values do not matter, within a factor of two.
_COUNTS_ONLY = 0.08  # This discounts an input that adds only new hit counts, and no new edge.
_RARITY_POWER = 0.7
_COST_POWER = 0.25  # This is mild, because a job is timed, so a slow input gets fewer runs anyway.
_SHORTEST = 16  # These bytes are added to each size, so that tiny inputs cost about the same.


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
    """Scores every input of the corpus by the rarity of its own edges and by its cost."""

    def __init__(self) -> None:
        self._takers = np.zeros(0, np.int64)  # This counts the inputs that take each edge.
        self._own_edges: Indices = np.empty(0, np.intp)
        self._owners: Indices = np.empty(0, np.intp)
        self._factors: Floats = np.empty(0)

    def add(self, new: NewEntries) -> None:
        """Learns of the next entries of the corpus."""
        takers = np.bincount(new.edges, minlength=len(self._takers))
        takers[: len(self._takers)] += self._takers
        self._takers = takers

        owners = np.arange(len(new.sizes)).repeat(new.own_counts) + len(self._factors)
        self._owners = np.concatenate((self._owners, owners))
        self._own_edges = np.concatenate((self._own_edges, new.own_edges))
        costs = (new.costs_ns + 1.0) * (new.sizes + float(_SHORTEST))
        factors = np.where(new.has_own_edge, 1.0, _COUNTS_ONLY) / costs**_COST_POWER
        self._factors = np.concatenate((self._factors, factors))
        # A replaced seed keeps its score, since it may have structure that coverage does not show.
        self._factors[new.retired[~new.retired_seeds]] = 0

    def values(self) -> Floats:
        """Returns the score of each input."""
        count = len(self._factors)
        rarity = np.bincount(self._owners, 1 / self._takers[self._own_edges], count) + 1 / count
        values: Floats = self._factors * rarity**_RARITY_POWER
        return values
