"""The paper's Bayesian estimate of how likely an input is to be new, old or a collision."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

_MOST_UPDATES = 21  # the likelihood of one sample has no maximum, so this cap decides the result
_SETTLED = 0.001
_LEAST_ALPHA = 1e-6  # a count of zero would otherwise take digamma to its pole


def fit(alpha: Vector, counts: Vector, most_updates: int = _MOST_UPDATES) -> Vector:
    """Moves the Dirichlet prior toward the counts, by fixed-point updates."""
    from scipy.special import digamma  # slow to load, and a one-core campaign never gets here

    for _ in range(most_updates):
        total = alpha.sum()
        growth = digamma(counts + alpha) - digamma(alpha)
        scale = digamma(counts.sum() + total) - digamma(total)
        alpha = np.maximum(_LEAST_ALPHA, alpha * growth / scale)
        if abs(alpha.sum() - total) <= _SETTLED:
            break
    return alpha


def posterior_mode(alpha: Vector, counts: Vector) -> Vector:
    mass = np.maximum(0, alpha + counts - 1)
    shares: Vector = mass / mass.sum() if mass.any() else counts / counts.sum()
    return shares
