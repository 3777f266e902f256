"""Seed scheduling: chooses which inputs of the corpus a worker mutates next."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from kraken_server.ablation import Scheduling
from kraken_server.ipc import protocol
from kraken_server.ipc.coverage_map import edges_of, numbers
from kraken_server.ipc.records import BatchResult
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.strategy.ant_colony import AntColony, Indices, cheapness
from kraken_server.strategy.favoured_set import FavouredSet
from kraken_server.strategy.seed_score import NewEntries, SeedScore

_ENTRIES_AT_ONCE = 500  # Their features are copied, and a resumed corpus may be large.
# A draw takes time in proportion to the corpus, so it covers one batch more per so many entries.
_ENTRIES_PER_BATCH = 5000


class SeedScheduler(Protocol):
    """A policy for choosing inputs. It knows the corpus's entries by their indexes."""

    def add(self, new: NewEntries) -> None:
        """Learns of the next entries of the corpus."""

    def update(self, entry_count: int, degree: int) -> None:
        """Gets ready to draw, after the number of entries or of workers has changed."""

    def draw(self, count: int) -> Indices:
        """Returns the next inputs to fuzz."""

    def learn(self, fuzzed: Indices, result: BatchResult, degree: int) -> None:
        """Learns what fuzzing those inputs found, while `degree` workers were running."""


class AntColonyScheduler:
    """The paper's scheduler. It prefers inputs that have led to finds that no other worker made."""

    def __init__(
        self, corpus: SharedCorpusReader, slot: int, colony: AntColony, without: int
    ) -> None:
        self._corpus = corpus
        self._slot = slot
        self._without = without
        self._colony = colony
        self._score = SeedScore()

    def add(self, new: NewEntries) -> None:
        """Scores the next entries of the corpus."""
        self._score.add(new)

    def update(self, entry_count: int, degree: int) -> None:
        """Sets each input's heuristic value to its score, and raises it for this worker's share."""
        first, entries = len(self._colony.pheromones), self._corpus.entries[:entry_count]
        if self._without & Scheduling.SEED_SCORE:
            values = cheapness(entries["cost_ns"] * (entries["size"] + 0.0))
        else:
            values = self._score.values()
        # Every worker has the same scores, and so all would otherwise fuzz the same few inputs. The
        # square leaves a worker about one pick in `degree` for inputs outside its share.
        if degree > 1 and not self._without & Scheduling.SHARES:
            values[self._slot :: degree] *= degree**2
        self._colony.set_heuristics(values)
        smaller = first + np.flatnonzero(entries["replaces"][first:] != protocol.NONE)
        self._colony.inherit(smaller, entries["replaces"][smaller])

    def draw(self, count: int) -> Indices:
        """Returns the next inputs to fuzz."""
        return self._colony.draw(count)

    def learn(self, fuzzed: Indices, result: BatchResult, degree: int) -> None:
        """Rewards the inputs for new edges, and for regions that no other worker has reached."""
        finds = [find for find in result.finds if find.replaces is None]
        yields = [0] * protocol.MAX_JOBS
        for find in finds:
            own_edges = edges_of(numbers(find.features)[: find.new_count])
            yields[find.job] += self._score.has_new_edge(own_edges)
            # A lone worker has nobody to keep away from: every region would count.
            if degree > 1 and not self._without & Scheduling.REGIONS:
                yields[find.job] += self._corpus.count_unshared(numbers(find.regions), self._slot)
        self._colony.reward(fuzzed, yields[: len(fuzzed)])


class FavouredScheduler(FavouredSet):
    """AFL's scheduler, which benchmarks compare ours with."""

    def update(self, entry_count: int, degree: int) -> None:
        """Does nothing, since `add` keeps the favoured set up to date."""

    def learn(self, fuzzed: Indices, result: BatchResult, degree: int) -> None:
        """Notes that the inputs have been fuzzed."""
        self.mark_fuzzed(fuzzed)


class SeedPicker:
    """Keeps a worker's scheduler in step with the shared corpus, and asks it for each batch."""

    def __init__(
        self, corpus: SharedCorpusReader, slot: int, rng: np.random.Generator, without: int
    ) -> None:
        self._corpus = corpus
        self.colony = AntColony(rng)
        self._scheduler: SeedScheduler = (
            FavouredScheduler(rng)
            if without & Scheduling.COLONY
            else AntColonyScheduler(corpus, slot, self.colony, without)
        )
        self._entry_count = 0  # This many entries have been read.
        self._degree = 0
        self._drawn: Indices = np.empty(0, np.intp)

    def pick(self, entry_count: int, jobs: int, degree: int) -> Indices:
        """Returns the inputs for the next batch, from the first `entry_count` entries."""
        if not len(self._drawn):
            if entry_count > self._entry_count or degree != self._degree:
                for new in self._read(self._entry_count, entry_count):
                    self._scheduler.add(new)
                self._entry_count, self._degree = entry_count, degree
                self._scheduler.update(entry_count, degree)
            self._drawn = self._scheduler.draw(jobs * (1 + entry_count // _ENTRIES_PER_BATCH))
        batch, self._drawn = self._drawn[:jobs], self._drawn[jobs:]
        return batch

    def learn(self, entries: Indices, result: BatchResult, degree: int) -> None:
        """Tells the scheduler what a batch found. The batch may have ended before its last jobs."""
        self._scheduler.learn(entries[: len(result.outcomes)], result, degree)

    def _read(self, first: int, end: int) -> Iterator[NewEntries]:
        for start in range(first, end, _ENTRIES_AT_ONCE):
            stop = min(end, start + _ENTRIES_AT_ONCE)
            entries = self._corpus.entries[start:stop]
            retired = entries["replaces"][entries["replaces"] != protocol.NONE].astype(np.intp)
            yield NewEntries(
                edges=edges_of(self._corpus.features(start, stop)),
                edge_counts=entries["feature_count"],
                own_edges=edges_of(self._corpus.own_features(start, stop)),
                own_counts=entries["own_count"],
                has_own_edge=entries["own_edge_count"] > 0,
                sizes=entries["size"],
                costs_ns=entries["cost_ns"],
                retired=retired,
                retired_seeds=self._corpus.entries["is_seed"][retired] > 0,
            )
