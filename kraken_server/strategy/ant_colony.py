"""The paper's ant colony, which picks the inputs that a worker fuzzes next.

An input's weight is a power of its pheromone, which evaporates as it is fuzzed in vain, times its
heuristic value, which says how promising it looks.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

GREEDY_SHARE = 0.5
FIRST_PHEROMONE = 1.0  # It only falls from here, so untried inputs come first.
PHEROMONE_POWER = 1.3
LEAST_HEURISTIC = 0.05  # By the paper's formula alone, the costliest input is never picked.


def cheapness(costs: Floats) -> Floats:
    """Returns 1 for the cheapest input, falling linearly toward 0 for the costliest."""
    spread = costs.max() - costs.min()
    if spread == 0:
        return np.ones_like(costs)
    values: Floats = np.maximum(LEAST_HEURISTIC, (costs.max() - costs) / spread)
    return values


class AntColony:
    """Holds each input's pheromone and heuristic value, and draws inputs by their product."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._current: int | None = None
        self.pheromones: Floats = np.empty(0)
        self._heuristics: Floats = np.empty(0)

    def set_heuristics(self, values: Floats) -> None:
        """Sets every input's heuristic value. Inputs beyond the known ones are new."""
        added = np.full(len(values) - len(self.pheromones), FIRST_PHEROMONE)
        self.pheromones = np.concatenate((self.pheromones, added))
        self._heuristics = values

    def inherit(self, inputs: Indices, replaced: Indices) -> None:
        """Gives each of the inputs the pheromone of the one that it replaces."""
        self.pheromones[inputs] = self.pheromones[replaced]

    def draw(self, count: int) -> Indices:
        """Returns the next `count` inputs. About half are picked greedily, and the rest by weight.

        Pheromones do not change during a batch, so its greedy picks go down the ranking instead of
        repeating the top input.
        """
        weights = self.pheromones**PHEROMONE_POWER * self._heuristics
        if self._current is not None and np.count_nonzero(weights) > 1:
            weights[self._current] = 0
        totals = weights.cumsum()
        greed, chance = self._rng.random((2, count))
        picks: Indices = totals.searchsorted(chance * totals[-1], side="right")
        greedy = np.flatnonzero(greed <= GREEDY_SHARE)
        best = self._best(weights, len(greedy))
        picks[greedy[: len(best)]] = best
        self._current = int(picks[-1])
        return picks

    def reward(self, inputs: Indices, yields: Sequence[int]) -> None:
        """Evaporates the pheromones of the inputs that were fuzzed, less so for a higher yield.

        After n jobs that found nothing, 1/(n + 1) is left, since that is about how the chance of a
        find falls. An input's yield counts its children that have a new edge, and their regions
        that no other worker has reached.
        """
        for index, found in zip(inputs.tolist(), yields, strict=True):
            level = self.pheromones.item(index)
            self.pheromones[index] = level / (1 + level / (1 + found))

    def _best(self, weights: Floats, count: int) -> Indices:
        """Returns the heaviest inputs, newest first among equals."""
        count = min(count, len(weights))
        if not count:
            return np.empty(0, np.intp)
        heavy = np.flatnonzero(weights >= np.partition(weights, -count)[-count])
        best = heavy[weights[heavy].argsort(kind="stable")[::-1][:count]]
        return best[weights[best] > 0]
