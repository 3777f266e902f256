"""AFL's way of choosing inputs, which benchmarks compare the ant colony with."""

import numpy as np

from kraken_server.strategy.ant_colony import Floats, Indices
from kraken_server.strategy.seed_score import NewEntries

_OTHERS_SHARE = 0.05


class FavouredSet:
    """Favours, for each edge, the input that takes it with the least run time x length."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._costs: Floats = np.empty(0)  # This and the favourites are indexed by edge.
        self._favourites: Indices = np.empty(0, np.intp)
        self._fuzzed = np.empty(0, np.bool_)
        self._favoured: Indices = np.empty(0, np.intp)

    def add(self, new: NewEntries) -> None:
        """Learns of the next entries of the corpus, which may win edges from earlier ones."""
        first = len(self._fuzzed)
        self._fuzzed = np.pad(self._fuzzed, (0, len(new.sizes)))
        more = (0, max(0, int(new.edges.max(initial=0)) + 1 - len(self._costs)))
        self._costs = np.pad(self._costs, more, constant_values=np.inf)
        self._favourites = np.pad(self._favourites, more, constant_values=-1)
        costs = new.costs_ns * (new.sizes + 1.0)
        for index, edges in enumerate(np.split(new.edges, new.edge_counts.cumsum()[:-1])):
            won = edges[self._costs[edges] > costs[index]]
            self._costs[won], self._favourites[won] = costs[index], first + index
        self._favoured = np.flatnonzero(np.bincount(self._favourites + 1)[1:])

    def draw(self, count: int) -> Indices:
        """Returns the next inputs. Favoured ones that were never fuzzed lead, newest first."""
        picks = self._rng.integers(len(self._fuzzed), size=count)
        if len(self._favoured):
            usual = self._rng.random(count) >= _OTHERS_SHARE
            picks[usual] = self._rng.choice(self._favoured, int(usual.sum()))
        waiting = self._favoured[~self._fuzzed[self._favoured]][::-1][:count]
        picks[: len(waiting)] = waiting
        return picks

    def mark_fuzzed(self, inputs: Indices) -> None:
        """Notes that the inputs have been fuzzed, so that they no longer come first."""
        self._fuzzed[inputs] = True
