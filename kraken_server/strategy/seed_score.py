"""How promising each input is to fuzz: the ant colony's heuristic term.

An input's own features are those that no earlier input had. It is promising if they lie on edges
that few other inputs take, and if it is short and quick.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraken_server.strategy.ant_colony import Floats, Indices

# Leaving out rarity, or the discount for inputs that only add hit counts, each cost about 5% of the
# edges in short trials. Within a factor of two, the values made no difference.
_COUNTS_ONLY = 0.08
_RARITY_POWER = 0.7
_COST_POWER = 0.25  # mild, because a job's budget is time: a slow input gets fewer runs anyway
_SHORTEST = 16


@dataclass(frozen=True)
class NewEntries:
    """Inputs that have joined the corpus, with a value for each unless it says otherwise."""

    edges: Indices  # that they take, end to end
    edge_counts: NDArray[np.uint32]
    own_edges: Indices  # of their own features, end to end
    own_counts: NDArray[np.uint32]
    has_own_edge: NDArray[np.bool_]
    sizes: NDArray[np.uint32]
    costs_ns: NDArray[np.uint32]
    retired: Indices  # earlier inputs that they replace
    retired_seeds: NDArray[np.bool_]  # which of those are seeds


class SeedScore:
    def __init__(self) -> None:
        self._takers = np.zeros(0, np.int64)  # by edge
        self._own_edges: Indices = np.empty(0, np.intp)
        self._owners: Indices = np.empty(0, np.intp)
        self._factors: Floats = np.empty(0)

    def add(self, new: NewEntries) -> None:
        takers = np.bincount(new.edges, minlength=len(self._takers))
        takers[: len(self._takers)] += self._takers
        self._takers = takers

        owners = np.arange(len(new.sizes)).repeat(new.own_counts) + len(self._factors)
        self._owners = np.concatenate((self._owners, owners))
        self._own_edges = np.concatenate((self._own_edges, new.own_edges))
        costs = (new.costs_ns + 1.0) * (new.sizes + float(_SHORTEST))
        factors = np.where(new.has_own_edge, 1.0, _COUNTS_ONLY) / costs**_COST_POWER
        self._factors = np.concatenate((self._factors, factors))
        # A seed stays, for it may have structure that coverage does not show.
        self._factors[new.retired] *= new.retired_seeds

    def values(self) -> Floats:
        count = len(self._factors)
        rarity = np.bincount(self._owners, 1 / self._takers[self._own_edges], count) + 1 / count
        values: Floats = self._factors * rarity**_RARITY_POWER
        return values
