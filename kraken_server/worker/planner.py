"""Connects the ant colony to the arena: which entries to fuzz, and what they yielded."""

import numpy as np

from kraken_server.executor import wire
from kraken_server.executor.arena import ArenaReader
from kraken_server.executor.features import edges_of, numbers
from kraken_server.executor.records import BatchResult
from kraken_server.strategy.colony import AntColony, Indices
from kraken_server.strategy.promise import Arrivals, Promise

_ENTRIES_AT_ONCE = 500  # their features are copied, and a resumed corpus may be large


class Planner:
    def __init__(self, arena: ArenaReader, slot: int, rng: np.random.Generator) -> None:
        self._arena = arena
        self._slot = slot
        self._colony = AntColony(rng)
        self._entry_count = 0
        self._promise = Promise()

    def plan(self, entry_count: int, jobs: int) -> Indices:
        while (start := self._entry_count) < entry_count:
            self._entry_count = min(entry_count, start + _ENTRIES_AT_ONCE)
            self._take_in(start, self._entry_count)
        return self._colony.draw(jobs)

    def _take_in(self, start: int, stop: int) -> None:
        entries = self._arena.entries[start:stop]
        heirs = np.flatnonzero(entries["replaces"] != wire.NONE)
        retired = entries["replaces"][heirs].astype(np.intp)
        arrivals = Arrivals(
            edges=edges_of(self._arena.features(start, stop)),
            own_edges=edges_of(self._arena.own_features(start, stop)),
            own_counts=entries["own_count"],
            has_own_edge=entries["own_edge_count"] > 0,
            sizes=entries["size"],
            costs_ns=entries["cost_ns"],
            retired=retired,
            retired_seeds=self._arena.entries["is_seed"][retired] > 0,
        )
        self._colony.set_heuristics(self._promise.add(arrivals))
        self._colony.pheromones[start + heirs] = self._colony.pheromones[retired]

    def learn(self, entries: Indices, result: BatchResult, degree: int) -> None:
        fuzzed = entries[: len(result.outcomes)]
        yields = [0] * len(entries)
        for find in result.finds:
            yields[find.job] += find.replaces is None
        # A lone worker has nobody to keep away from: every region would count, for every input.
        if degree > 1:
            for job, entry in enumerate(fuzzed.tolist()):
                yields[job] += self._arena.count_unshared(self._arena.regions(entry), self._slot)
            for find in result.finds:
                yields[find.job] += self._arena.count_unshared(numbers(find.regions), self._slot)
        self._colony.reward(fuzzed, yields[: len(fuzzed)])
