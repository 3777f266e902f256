"""Learns how a target's speed grows with its workers, from throughput alone.

It weighs a few hundred candidate curves. Each follows its own drifting base speed, so only changes
that come with a change of degree tell them apart.
"""

import math

import numpy as np

from kraken_server.strategy.colony import Floats

_LEAST_NOISE = 0.02  # noise is the standard deviation of the logarithm of throughput
_TRACKING = 0.4  # of each surprise, the part that is put down to the base speed
_REGIME_CHANGE = 16  # variances


def _scalability(degrees: Floats, contention: float, crosstalk: float = 0) -> Floats:
    """The Universal Scalability Law."""
    return degrees / (1 + contention * (degrees - 1) + crosstalk * degrees * (degrees - 1))


def _families(ceiling: int) -> list[list[Floats]]:
    """Curves that level off, curves that peak, and curves with a knee."""
    degrees = np.arange(1.0, ceiling + 1)
    contentions = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
    peaks = np.geomspace(2, 2 * ceiling, 16)
    return [
        [_scalability(degrees, contention) for contention in contentions],
        [_scalability(degrees, c, (1 - c) / peak**2) for c in contentions for peak in peaks],
        [
            _scalability(np.minimum(degrees, knee), c) * np.maximum(degrees / knee, 1) ** slope
            for c in (0, 0.01, 0.05, 0.2)
            for knee in np.geomspace(1, ceiling, 25)[:-1]
            for slope in (-0.4, 0, 0.3)
        ],
    ]


class ScalingModel:
    """A curve's first element is the speed-up with one worker, which is 1."""

    def __init__(self, ceiling: int, noise: float = 0.15) -> None:
        families = _families(ceiling)
        self._curves = np.concatenate(families)
        self._prior = np.concatenate([np.full(len(f), 1 / 3 / len(f)) for f in families])
        self._weights = self._prior
        self._evidence = np.zeros(len(self._curves))
        self._bases: Floats | None = None
        self._variance = noise**2

    @property
    def noise(self) -> float:
        return math.sqrt(self._variance)

    def observe(self, degree: int, throughput: float, retention: float) -> bool:
        """Old evidence is scaled by `retention`. Returns true if no curve explains the news."""
        bases = math.log(throughput) - np.log(self._curves[:, degree - 1])
        if self._bases is None:
            self._bases = bases
            return False
        surprises = bases - self._bases
        # Student's t with four degrees of freedom, so that one wild epoch decides nothing.
        misfits = 2.5 * np.log1p(surprises**2 / (4 * self._variance))
        self._weigh(retention * self._evidence - misfits)
        error = float(self._weights @ surprises**2)
        if changed := error > _REGIME_CHANGE * self._variance:
            self._weigh(self._evidence / 4)
        self._bases = bases if changed else self._bases + _TRACKING * surprises
        self._variance = 0.9 * self._variance + 0.1 * min(error, 9 * self._variance)
        self._variance = max(self._variance, _LEAST_NOISE**2)
        return changed

    def mean(self) -> Floats:
        curve: Floats = self._weights @ self._curves
        return curve

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """The mean of so many curves, each drawn by its weight."""
        totals = self._weights.cumsum()
        curve: Floats = self._curves[totals.searchsorted(rng.random(count) * totals[-1])].mean(0)
        return curve

    def _weigh(self, evidence: Floats) -> None:
        self._evidence = evidence
        weights = self._prior * np.exp(evidence - evidence.max())
        self._weights = weights / weights.sum()
