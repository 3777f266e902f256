"""Directed seed scheduling: chooses the inputs that reach a diff's lines, or come closest to them.

An input's distance from a goal is the least distance of any edge that it takes. Only the inputs at
the least distance so far are chosen. For a goal that is not reached, those are the inputs that get
as far as the branch which blocks it.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from kraken_server.ipc.coverage_map import edges_of, numbers
from kraken_server.ipc.shared_corpus import SharedCorpusReader

FAR = 255  # This is the distance of an edge that a goal does not list.
_ENTRIES_AT_ONCE = 200
_SHORTEST = 16  # These bytes are added to each size, so that tiny inputs count about the same.


class Goal(Struct, frozen=True):
    """Changed code to aim at, described by the edges that lead to it."""

    edges: bytes  # These are 32-bit numbers.
    distances: bytes  # For each edge, this is the number of branches between it and the goal.
    share: float  # The goals of one hunk have shares that add up to 1.


class DirectedPicker:
    """Splits jobs between goals, and gives each job an input that is closest to its goal."""

    def __init__(
        self, corpus: SharedCorpusReader, goals: Sequence[Goal], rng: np.random.Generator
    ) -> None:
        self._corpus = corpus
        self._rng = rng
        self._shares = np.array([goal.share for goal in goals])
        edges = np.unique(numbers(b"".join(goal.edges for goal in goals)))
        # The table has a row for each edge that a goal lists. Row 0 stands for all the others.
        self._rows = np.zeros(int(edges.max(initial=0)) + 2, np.int32)
        self._rows[edges] = np.arange(1, len(edges) + 1)
        self._table = np.full((len(edges) + 1, len(goals)), FAR, np.uint8)
        for column, goal in enumerate(goals):
            distances = np.frombuffer(goal.distances, np.uint8)
            self._table[self._rows[numbers(goal.edges)], column] = distances
        self._least = [FAR] * len(goals)
        self._closest: list[NDArray[np.intp]] = [np.empty(0, np.intp)] * len(goals)
        self._turns = np.zeros(0)  # This counts the jobs that each entry has had.

    def pick(self, entry_count: int, jobs: int) -> list[int]:
        """Returns the inputs for a batch, or none if no input is near any goal."""
        for start in range(len(self._turns), entry_count, _ENTRIES_AT_ONCE):
            self._add(start, min(entry_count, start + _ENTRIES_AT_ONCE))
        counts = np.array([len(entries) for entries in self._closest])
        if not counts.any():
            return []
        # Code that many inputs reach is also fuzzed by the batches that are not directed.
        weights = np.where(counts, self._shares / np.log2(counts + 4), 0)
        picks = []
        for goal, count in enumerate(self._rng.multinomial(jobs, weights / weights.sum())):
            picks += self._draw(self._closest[goal], count) if count else []
        self._rng.shuffle(picks)  # A batch may end before its last jobs.
        return picks

    def _draw(self, entries: NDArray[np.intp], count: int) -> list[int]:
        """Draws inputs that have had few turns.

        Half of the draws also prefer short and quick inputs, in which a mutation is likelier to
        matter. The other half do not, since a fault may need a large input.
        """
        sizes, costs = (self._corpus.entries[name][entries] for name in ("size", "cost_ns"))
        fresh = 1 / (1 + self._turns[entries])
        small = fresh / ((sizes + _SHORTEST) * (costs + 1.0)) ** 0.5
        picks = self._rng.choice(entries, count, p=(fresh / fresh.sum() + small / small.sum()) / 2)
        np.add.at(self._turns, picks, 1)
        return list(map(int, picks))

    def _add(self, start: int, stop: int) -> None:
        rows = self._rows.take(edges_of(self._corpus.features(start, stop)), mode="clip")
        owners = np.arange(start, stop).repeat(self._corpus.entries["feature_count"][start:stop])
        self._turns = np.concatenate((self._turns, np.zeros(stop - start)))
        entries, firsts = np.unique(owners[rows > 0], return_index=True)
        if not len(entries):
            return
        by_goal = np.minimum.reduceat(self._table[rows[rows > 0]], firsts).T
        for goal, distances in enumerate(by_goal):
            if (least := int(distances.min())) < FAR and least <= self._least[goal]:
                kept = self._closest[goal][: None if least == self._least[goal] else 0]
                self._closest[goal] = np.concatenate((kept, entries[distances == least]))
                self._least[goal] = least
