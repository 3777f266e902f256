"""How much new coverage a campaign can expect from more effort.

Effort is in seconds of a lone worker. Coverage grows about as the logarithm of effort, so the last
doubling says what the next will bring.
"""

import math
from bisect import bisect_right

_RESOLUTION = 1.02  # between the efforts that are remembered
_LEAST_EFFORT = 3.0  # before which nothing can be said


class Prospect:
    def __init__(self, coverage: int) -> None:
        self.effort = 0.0
        self._coverage = coverage
        self._efforts = [0.0]
        self._coverages = [coverage]

    def record(self, effort: float, coverage: int) -> None:
        """Adds to the effort, and sets the coverage."""
        self.effort += effort
        self._coverage = coverage
        if self.effort > self._efforts[-1] * _RESOLUTION:
            self._efforts.append(self.effort)
            self._coverages.append(coverage)

    @property
    def harvest(self) -> float | None:
        """New coverage for each factor of e in effort, once that is known."""
        if self.effort < _LEAST_EFFORT:
            return None
        halfway = self._coverages[bisect_right(self._efforts, self.effort / 2) - 1]
        return (self._coverage - halfway + 1) / math.log(2)
