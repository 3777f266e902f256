"""Connects the scheduler to the arena: which entries to fuzz, and what they yielded."""

import numpy as np

from kraken_server.executor import wire
from kraken_server.executor.arena import ArenaReader
from kraken_server.executor.features import edges_of, numbers
from kraken_server.executor.records import BatchResult
from kraken_server.strategy.colony import AntColony, Indices, cheapness
from kraken_server.strategy.favoured import FavouredSet
from kraken_server.strategy.promise import Arrivals, Promise
from kraken_server.switches import Scheduling

_ENTRIES_AT_ONCE = 500  # their features are copied, and a resumed corpus may be large
# A plan takes time in proportion to the corpus, so it covers a batch more per so many entries.
_ENTRIES_PER_BATCH = 5000


class Planner:
    def __init__(
        self, arena: ArenaReader, slot: int, rng: np.random.Generator, without: int
    ) -> None:
        self._arena = arena
        self._slot = slot
        self._without = without
        self._colony = AntColony(rng)
        self._promise = Promise()
        self._rival = FavouredSet(rng) if without & Scheduling.COLONY else None
        self._entry_count = 0
        self._planned: Indices = np.empty(0, np.intp)

    def plan(self, entry_count: int, jobs: int) -> Indices:
        if not len(self._planned):
            if entry_count > self._entry_count:
                self._take_in(entry_count)
            batches = 1 + entry_count // _ENTRIES_PER_BATCH
            self._planned = (self._rival or self._colony).draw(jobs * batches)
        batch, self._planned = self._planned[:jobs], self._planned[jobs:]
        return batch

    def learn(self, entries: Indices, result: BatchResult, degree: int) -> None:
        fuzzed = entries[: len(result.outcomes)]
        if self._rival:
            self._rival.mark_fuzzed(fuzzed)
            return
        finds = [find for find in result.finds if find.replaces is None]
        yields, regions = [0] * len(entries), [0] * len(fuzzed)
        for find in finds:
            yields[find.job] += 1
        # A lone worker has nobody to keep away from: every region would count, for every input.
        if degree > 1 and not self._without & Scheduling.REGIONS:
            for job, entry in enumerate(fuzzed.tolist()):
                regions[job] = self._arena.count_unshared(self._arena.regions(entry), self._slot)
            for find in finds:
                yields[find.job] += self._arena.count_unshared(numbers(find.regions), self._slot)
        self._colony.reward(fuzzed, yields[: len(fuzzed)], regions)

    def _take_in(self, entry_count: int) -> None:
        first, self._entry_count = self._entry_count, entry_count
        for start in range(first, entry_count, _ENTRIES_AT_ONCE):
            arrivals = self._read(start, min(entry_count, start + _ENTRIES_AT_ONCE))
            (self._rival or self._promise).add(arrivals)
        if self._rival:
            return
        entries = self._arena.entries[:entry_count]
        if self._without & Scheduling.PROMISE:
            self._colony.set_heuristics(cheapness(entries["cost_ns"] * (entries["size"] + 0.0)))
        else:
            self._colony.set_heuristics(self._promise.values())
        heirs = first + np.flatnonzero(entries["replaces"][first:] != wire.NONE)
        self._colony.pheromones[heirs] = self._colony.pheromones[entries["replaces"][heirs]]

    def _read(self, start: int, stop: int) -> Arrivals:
        entries = self._arena.entries[start:stop]
        retired = entries["replaces"][entries["replaces"] != wire.NONE].astype(np.intp)
        return Arrivals(
            edges=edges_of(self._arena.features(start, stop)),
            edge_counts=entries["feature_count"],
            own_edges=edges_of(self._arena.own_features(start, stop)),
            own_counts=entries["own_count"],
            has_own_edge=entries["own_edge_count"] > 0,
            sizes=entries["size"],
            costs_ns=entries["cost_ns"],
            retired=retired,
            retired_seeds=self._arena.entries["is_seed"][retired] > 0,
        )
