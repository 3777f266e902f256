"""Sets how many workers run on a machine: what the controller wants, within the granted cores."""

import time
from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from kraken_server.node.pool import WorkerPool
from kraken_server.node.slot import Slot
from kraken_server.settings import Parallelism
from kraken_server.strategy.adaptive import Adaptive
from kraken_server.strategy.annealing import Annealing
from kraken_server.strategy.controller import Controller, Decision, Epoch, Fixed
from kraken_server.strategy.core_sharing import Grant
from kraken_server.util.clock import Stopwatch

# A worker that is silent for this long, because it is starved or its runs hang, counts as idle.
_LONGEST_WAIT_S = 15


class EpochStats:
    """Measures epochs for as long as the number of workers stays the same."""

    def __init__(self, slots: Sequence[Slot], now: float) -> None:
        self._slots = slots
        self._since = now
        self._before: list[Slot] | None = None

    def read(self, epoch_s: float, now: float) -> Epoch | None:
        """Returns the epoch once it is over. The first starts when every worker has reported."""
        if self._before is None:
            if self._have_all_reported(now):
                self._before, self._since = list(map(copy, self._slots)), now
            return None
        if now - self._since < epoch_s or not self._have_all_reported(now):
            return None
        pairs = list(zip(self._slots, self._before, strict=True))
        new = sum(slot.new - was.new for slot, was in pairs)
        collisions = sum(slot.collisions - was.collisions for slot, was in pairs)
        runs = sum(slot.runs - was.runs for slot, was in pairs)
        # Each worker is timed over its own reports, so it does not matter where batches end.
        spans = [(slot, was, slot.busy_s - was.busy_s) for slot, was in pairs]
        throughput = sum((slot.work - was.work) / span for slot, was, span in spans if span)
        cpus = sum((slot.cpu_ns - was.cpu_ns) / 1e9 / span for slot, was, span in spans if span)
        self._before, self._since = list(map(copy, self._slots)), now
        speed = sum(slot.lifetime_speed for slot in self._slots)
        old = max(0, runs - new - collisions)
        return Epoch(len(self._slots), new, old, collisions, speed, throughput, cpus)

    def _have_all_reported(self, now: float) -> bool:
        overdue = now - self._since > _LONGEST_WAIT_S
        return overdue or all(slot.reported_at > self._since for slot in self._slots)


class Autoscaler:
    """Feeds a controller with measurements of a pool, and resizes the pool as it decides.

    Call `desired`, ask for that many cores, and pass the grant to `apply`. `on_degree` is told of
    each change in the number of workers.
    """

    def __init__(
        self, pool: WorkerPool, rng: np.random.Generator, on_degree: Callable[[Decision], None]
    ) -> None:
        self._pool = pool
        self._rng = rng
        self._on_degree = on_degree
        self._strategy: Parallelism | None = None
        self._controller: Controller = Fixed()
        self._epoch_stats = EpochStats([], 0)
        self._desired = Decision(0, "")
        self._was_short = self._has_set_degree = False
        self._stopwatch = Stopwatch()
        self.ceiling = 0
        self.speedups: list[float] = []  # This is empty unless the controller estimates them.

    def desired(self, strategy: Parallelism, ceiling: int) -> int:
        """Returns how many workers the controller wants. Call it several times a second."""
        self._pool.check()
        self._stopwatch.lap()
        if self._stopwatch.had_gap:  # This process was held up, so the epoch would look slow.
            self._epoch_stats = EpochStats(self._pool.active, time.monotonic())
        was, self.ceiling = self.ceiling, ceiling
        if strategy is not self._strategy:
            self._strategy, self.speedups = strategy, []
            self._controller = _create_controller(strategy, self._rng)
            self._desired = self._controller.begin(ceiling)
        elif ceiling < self._desired.degree:
            self._desired = Decision(ceiling, f"the ceiling was lowered to {ceiling}")
        elif was == 1 < ceiling:
            self._desired = self._controller.begin(ceiling)
        elif self._pool.degree and (
            epoch := self._epoch_stats.read(self._controller.epoch_s, time.monotonic())
        ):
            self._desired = self._controller.decide(epoch, ceiling)
            curve = self._controller.speedups()
            self.speedups = [] if curve is None else curve.tolist()
        return self._desired.degree

    def apply(self, grant: Grant) -> None:
        """Runs as many of the desired workers as the grant allows."""
        degree, reason = min(self._desired.degree, grant.cores), self._desired.reason
        is_short = degree < self._desired.degree
        share = f"its share of the daemon's cores is {grant.share:.2g}"
        if is_short:
            turn = "other campaigns have their turn" if degree < grant.share else "it has its turn"
            reason = share if degree == grant.share else f"{turn}: {share}"
        elif self._was_short:
            reason = f"cores have come free: {share}"
        self._was_short = is_short
        if degree != self._pool.degree or not self._has_set_degree:
            self.set_degree(Decision(degree, reason))

    def set_degree(self, decision: Decision) -> None:
        """Resizes the pool, whatever the controller wants, and starts a new epoch."""
        self._has_set_degree = True
        self._on_degree(decision)
        self._pool.resize(decision.degree)
        self._epoch_stats = EpochStats(self._pool.active, time.monotonic())


def _create_controller(strategy: Parallelism, rng: np.random.Generator) -> Controller:
    if strategy is Parallelism.FIXED:
        return Fixed()
    return Adaptive(rng) if strategy is Parallelism.ADAPTIVE else Annealing(rng)
