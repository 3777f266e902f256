"""The model: how fast a target runs with so many workers, and what its runs cover."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

HOURS_3 = 3 * 3600
Curve = Callable[[int, float], float]  # from workers and seconds to the speed-up

_RUNS_PER_S = 1000
_OPEN_EDGES = 100
_PERIOD_S = 20  # for which the walk and the noise are stated
_JUMP_S = 300


@dataclass(frozen=True)
class Law:
    """The Universal Scalability Law."""

    contention: float
    crosstalk: float = 0

    def __call__(self, c: int, _: float) -> float:
        return c and c / (1 + self.contention * (c - 1) + self.crosstalk * c * (c - 1))


linear = Law(0.001)
peak10, peak26 = Law(0.03, 0.0097), Law(0.02, 0.00145)


def knee32(c: int, _: float) -> float:
    return min(c, 32) + 0.05 * max(0, c - 32)


def neighbour(c: int, time: float) -> float:
    """In the second hour, another job has all but 12 of the cores."""
    crowded = 3600 <= time < 7200 and c > 12
    return linear(12, time) / (1 + 0.015 * (c - 12)) if crowded else linear(c, time)


@dataclass(frozen=True)
class Scenario:
    curve: Curve
    ceiling: int = 64
    overlap: float = 0  # the part of a worker's runs that repeat each other worker's
    noisiness: float = 1
    is_jumpy: bool = False
    edges: int = 3000
    rarest: float = 1e-10  # chance per run of hitting an edge that is within reach


SCENARIOS = {
    "peak10": Scenario(peak10),
    "peak26": Scenario(peak26),
    "linear": Scenario(linear),
    "knee32": Scenario(knee32),
    "neighbour": Scenario(neighbour),
    "overlap": Scenario(linear, overlap=0.1),
    "noisy peak26": Scenario(peak26, noisiness=3),
    "noisy linear": Scenario(linear, noisiness=3),
    "jumpy peak26": Scenario(peak26, is_jumpy=True),
    "linear, 8 cores": Scenario(linear, 8),
    "linear, 2 cores": Scenario(linear, 2),
    "one lock, 8 cores": Scenario(Law(1), 8),
    "linear, 256 cores": Scenario(linear, 256),
    "peak26, 256 cores": Scenario(peak26, 256),
}


class World:
    """One draw of a scenario. Every controller meets the same one."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.scenario = scenario
        self._rng = rng
        times = np.arange(0, HOURS_3 + _PERIOD_S, _PERIOD_S)
        drift = rng.normal(0, 0.01 * scenario.noisiness, len(times)).cumsum()
        if scenario.is_jumpy:
            drift += rng.normal(0, 0.5, HOURS_3 // _JUMP_S + 1)[times // _JUMP_S]
        self._speeds = (_RUNS_PER_S * (0.6 + 0.4 * np.exp(-times / 1800)) * np.exp(drift)).tolist()

        # An edge comes within reach when a random earlier one is found.
        chances = np.exp(rng.uniform(math.log(scenario.rarest), math.log(1e-2), scenario.edges))
        found_after = rng.exponential(1 / chances)
        for edge in range(_OPEN_EDGES, scenario.edges):
            found_after[edge] += found_after[rng.integers(edge)]
        self._found_after = np.sort(found_after)

    def speed(self, workers: int, time: float) -> float:
        base: float = self._speeds[int(time // _PERIOD_S)]
        return base * self.scenario.curve(workers, time) if workers else 0

    def useful_part(self, workers: int) -> float:
        return 1 / (1 + self.scenario.overlap * max(0, workers - 1))

    def misreading(self, workers: int, seconds: float) -> float:
        """The factor by which an epoch's speed is off. The noise is white: worse in short ones."""
        spread = self.scenario.noisiness * math.sqrt(
            (0.04**2 + 0.2**2 / workers) * _PERIOD_S / seconds
        )
        return math.exp(spread * math.sqrt(3 / 5) * self._rng.standard_t(5))

    def coverage(self, useful_runs: float) -> int:
        return int(self._found_after.searchsorted(useful_runs))

    def coverage_at_fixed(self, workers: int) -> int:
        runs = sum(self.speed(workers, time) for time in range(0, HOURS_3, _PERIOD_S)) * _PERIOD_S
        return self.coverage(runs * self.useful_part(workers))
