"""The paper's ant colony, which picks the inputs that a worker fuzzes next.

An input's weight is its pheromone, which follows what fuzzing it has yielded, times its heuristic
value, which says how promising it looks.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

GREEDY_SHARE = 0.5
EVAPORATION = 0.1
FIRST_PHEROMONE = 1.0  # This is above any reward, so untried inputs come first.
LEAST_PHEROMONE = 0.01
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
        self._turns: Counter[int] = Counter()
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
        weights = self.pheromones * self._heuristics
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

    def reward(self, inputs: Indices, yields: Sequence[int], regions: Sequence[int]) -> None:
        """Updates the pheromones of the inputs that were fuzzed.

        An input's yield counts its children, and their regions that no other worker has reached.
        `regions` counts such regions of the input itself. Their reward fades with each turn, or a
        few inputs at dead ends would stay on top for good.
        """
        for index, found, own in zip(inputs.tolist(), yields, regions, strict=True):
            amount = float(found)
            if own:
                amount += own * (1 - EVAPORATION) ** self._turns[index]
                self._turns[index] += 1
            level = (1 - EVAPORATION) * self.pheromones.item(index)
            level += EVAPORATION * amount / (amount + 1)
            self.pheromones[index] = max(LEAST_PHEROMONE, level)

    def _best(self, weights: Floats, count: int) -> Indices:
        """Returns the heaviest inputs, newest first among equals.

        Those whose pheromone has run out are left to chance. Otherwise a few inputs that find
        nothing would take half of all picks.
        """
        count = min(count, len(weights))
        if not count:
            return np.empty(0, np.intp)
        heavy = np.flatnonzero(weights >= np.partition(weights, -count)[-count])
        best = heavy[weights[heavy].argsort(kind="stable")[::-1][:count]]
        return best[(self.pheromones[best] > LEAST_PHEROMONE) & (weights[best] > 0)]
