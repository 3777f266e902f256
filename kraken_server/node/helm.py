"""Sets a node's degree: what its controller wants, as far as the cores that it is granted allow."""

import time
from collections.abc import Callable

import numpy as np

from kraken_server.clock import Stopwatch
from kraken_server.node.meter import Meter
from kraken_server.node.node import Node
from kraken_server.settings import Parallelism
from kraken_server.strategy.adaptive import Adaptive
from kraken_server.strategy.annealing import Annealing
from kraken_server.strategy.controller import Controller, Decision, Fixed
from kraken_server.strategy.core_budget import Grant


class Helm:
    def __init__(
        self, node: Node, rng: np.random.Generator, on_degree: Callable[[Decision], None]
    ) -> None:
        self._node = node
        self._rng = rng
        self._on_degree = on_degree
        self._strategy: Parallelism | None = None
        self._controller: Controller = Fixed()
        self._meter = Meter([], 0)
        self._wish = Decision(0, "")
        self._was_short = self._has_spoken = False
        self._stopwatch = Stopwatch()
        self.ceiling = 0
        self.speedups: list[float] = []  # if the controller estimates them

    def consult(self, strategy: Parallelism, ceiling: int) -> int:
        """Called several times a second. Returns the degree that the controller wants."""
        self._node.crew.tend()
        self._stopwatch.lap()
        if self._stopwatch.had_gap:  # the epoch would look slow
            self._meter = Meter(self._node.crew.active, time.monotonic())
        was, self.ceiling = self.ceiling, ceiling
        if strategy is not self._strategy:
            self._strategy, self.speedups = strategy, []
            self._controller = _create(strategy, self._rng)
            self._wish = self._controller.begin(ceiling)
        elif ceiling < self._wish.degree:
            self._wish = Decision(ceiling, f"the ceiling was lowered to {ceiling}")
        elif was == 1 < ceiling:
            self._wish = self._controller.begin(ceiling)
        elif self._node.crew.degree and (
            epoch := self._meter.read(self._controller.epoch_s, time.monotonic())
        ):
            self._wish = self._controller.decide(epoch, ceiling)
            curve = self._controller.speedups()
            self.speedups = [] if curve is None else curve.tolist()
        return self._wish.degree

    def follow(self, grant: Grant) -> None:
        degree, reason = min(self._wish.degree, grant.cores), self._wish.reason
        is_short = degree < self._wish.degree
        share = f"its share of the daemon's cores is {grant.share:.2g}"
        if is_short:
            turn = "other campaigns have their turn" if degree < grant.share else "it has its turn"
            reason = share if degree == grant.share else f"{turn}: {share}"
        elif self._was_short:
            reason = f"cores have come free: {share}"
        self._was_short = is_short
        if degree != self._node.crew.degree or not self._has_spoken:
            self.set_degree(Decision(degree, reason))

    def set_degree(self, decision: Decision) -> None:
        self._has_spoken = True
        self._on_degree(decision)
        self._node.resize(decision.degree)
        self._meter = Meter(self._node.crew.active, time.monotonic())


def _create(strategy: Parallelism, rng: np.random.Generator) -> Controller:
    if strategy is Parallelism.FIXED:
        return Fixed()
    return Adaptive(rng) if strategy is Parallelism.ADAPTIVE else Annealing(rng)
