"""Connects the ant colony to the arena: which entries to fuzz, and what they yielded."""

import numpy as np

from kraken_server.executor.arena import ArenaReader
from kraken_server.executor.features import numbers
from kraken_server.executor.records import BatchResult
from kraken_server.strategy.colony import AntColony, Indices, cheapness


class Planner:
    def __init__(self, arena: ArenaReader, slot: int, rng: np.random.Generator) -> None:
        self._arena = arena
        self._slot = slot
        self._colony = AntColony(rng)
        self._entry_count = 0

    def plan(self, entry_count: int, jobs: int) -> Indices:
        if entry_count != self._entry_count:
            self._entry_count = entry_count
            entries = self._arena.entries[:entry_count]
            costs = entries["cost_ns"].astype(np.float64) * entries["size"]
            self._colony.set_heuristics(cheapness(costs))
        return self._colony.draw(jobs)

    def learn(self, entries: Indices, result: BatchResult, degree: int) -> None:
        fuzzed = entries[: len(result.outcomes)]
        yields = [0] * len(entries)
        for find in result.finds:
            yields[find.job] += 1
        # A lone worker has nobody to keep away from: every region would count, for every input.
        if degree > 1:
            for job, entry in enumerate(fuzzed.tolist()):
                yields[job] += self._arena.count_unshared(self._arena.regions(entry), self._slot)
            for find in result.finds:
                yields[find.job] += self._arena.count_unshared(numbers(find.regions), self._slot)
        self._colony.reward(fuzzed, yields[: len(fuzzed)])
