"""The paper's controller (its Algorithm 1), which chooses the number of workers by annealing.

It rests on a Bayesian estimate of how likely an input is to be new, old or a collision.
"""

import math

import numpy as np

from kraken_server.strategy.ant_colony import Floats
from kraken_server.strategy.controller import Decision, Epoch

_FIRST_DEGREE = 2  # The paper starts with one worker and its main process, which also fuzzes.

_MOST_UPDATES = 21  # The likelihood of one sample has no maximum, so this cap decides the result.
_SETTLED = 0.001
_LEAST_ALPHA = 1e-6  # A count of zero would otherwise take digamma to its pole.


def fit(alpha: Floats, counts: Floats, most_updates: int = _MOST_UPDATES) -> Floats:
    """Moves the Dirichlet prior toward the counts, by fixed-point updates."""
    from scipy.special import digamma  # It is slow to load, and one core never needs it.

    for _ in range(most_updates):
        total = alpha.sum()
        growth = digamma(counts + alpha) - digamma(alpha)
        scale = digamma(counts.sum() + total) - digamma(total)
        alpha = np.maximum(_LEAST_ALPHA, alpha * growth / scale)
        if abs(alpha.sum() - total) <= _SETTLED:
            break
    return alpha


def posterior_mode(alpha: Floats, counts: Floats) -> Floats:
    """Returns the most likely share of each outcome, given the prior and the counts."""
    mass = np.maximum(0, alpha + counts - 1)
    shares: Floats = mass / mass.sum() if mass.any() else counts / counts.sum()
    return shares


class Annealing:
    """A controller that adds or stops one worker per epoch, by how efficient the epoch was."""

    epoch_s = 20.0  # The paper decides after each seed, which is too short to measure.

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._alphas: dict[int, Floats] = {}
        self._highest = -math.inf
        self._lowest = math.inf
        self._best_degree = 0

    def begin(self, ceiling: int) -> Decision:
        """Starts with two workers, if two are allowed."""
        if ceiling < _FIRST_DEGREE:
            return Decision(ceiling, "one core is allowed")
        return Decision(_FIRST_DEGREE, "annealing starts with two workers")

    def decide(self, epoch: Epoch, ceiling: int) -> Decision:
        """Takes one step from the epoch's number of workers, within the ceiling."""
        if ceiling < _FIRST_DEGREE or epoch.degree < _FIRST_DEGREE:
            return self.begin(ceiling)
        if epoch.new + epoch.old + epoch.collisions == 0:
            return Decision(min(epoch.degree, ceiling), "nothing ran")
        step = self.step(epoch.degree, self.efficiency(epoch))
        return Decision(min(step.degree, ceiling), step.reason)

    def speedups(self) -> None:
        """Returns None, because this controller estimates no scaling curve."""

    def efficiency(self, epoch: Epoch) -> float:
        """Updates the prior, and returns the speed, raised by finds and lowered by collisions."""
        counts = np.array([epoch.new, epoch.old, epoch.collisions], np.float64)
        alpha = fit(self._alphas.get(epoch.degree, np.ones(3)), counts)
        self._alphas[epoch.degree] = alpha
        new, _, collision = posterior_mode(alpha, counts)
        return float((1 + new) / (1 + collision) * epoch.speed)

    def step(self, degree: int, efficiency: float) -> Decision:
        """Adds a worker after the best epoch so far, and otherwise moves one step at random."""
        self._lowest = min(self._lowest, efficiency)
        if efficiency >= self._highest:
            self._highest, self._best_degree = efficiency, degree
            return Decision(degree + 1, f"efficiency {efficiency:,.0f} is the best so far")
        distance = max(self._highest - efficiency, efficiency - self._lowest)
        toward_best = self._rng.random() < distance / (self._highest - self._lowest)
        add = toward_best == (degree < self._best_degree)
        reason = (
            f"efficiency {efficiency:,.0f} is below the best, {self._highest:,.0f} with "
            f"{self._best_degree} workers; trying {{}}"
        )
        # Holding at the lowest degree could trap a slowing target there for good.
        if add or degree == _FIRST_DEGREE:
            return Decision(degree + 1, reason.format("one more"))
        return Decision(degree - 1, reason.format("one fewer"))
