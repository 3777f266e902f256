"""Reduces a corpus to a small set of inputs with the same coverage, as afl-cmin does."""

import heapq
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from kraken_server.corpus.load import SeedRunner
from kraken_server.corpus.seed_files import SeedFile, plain_first
from kraken_server.ipc.coverage_map import Numbers, joined, numbers
from kraken_server.ipc.parts import plain
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import Find, Target


def choose_cover(sets: Sequence[Numbers]) -> list[int]:
    """Returns the indexes of a few sets that together hold every item: a greedy set cover.

    Of equally good sets, the earlier is chosen. No chosen set can be left out.
    """
    holders = np.zeros(max((int(items.max(initial=0)) for items in sets), default=0) + 1, np.int32)
    # A set's gain only ever falls, so its last known gain is an upper bound.
    queue = [(-len(items), index) for index, items in enumerate(sets)]
    heapq.heapify(queue)
    chosen = []
    while queue:
        bound, index = heapq.heappop(queue)
        gain = int(np.count_nonzero(holders[sets[index]] == 0))
        if gain and gain == -bound:
            chosen.append(index)
            holders[sets[index]] += 1
        elif gain:
            heapq.heappush(queue, (-gain, index))
    needed = []
    for index in chosen:
        if (holders[sets[index]] > 1).all():
            holders[sets[index]] -= 1
        else:
            needed.append(index)
    return sorted(needed)


class CminResult(NamedTuple):
    """The inputs that were kept, the edges that they cover, and how all the runs ended."""

    inputs: list[bytes]
    edges: int
    outcomes: Counter[Outcome]
    stripped: int  # This many inputs had options that the target could not be given.


def minimise_corpus(target: Target, files: Sequence[SeedFile], with_counts: bool) -> CminResult:
    """Runs the files, and chooses a few that have the coverage of all. It blocks until done.

    The files come smallest first, so only the smallest input for some feature is a candidate.
    """
    finds: list[Find] = []
    outcomes = Counter[Outcome]()
    with closing(SeedRunner(target, [], lambda: False)) as seed_runner:
        for result in seed_runner.measure(file.read() for file in plain_first(files)):
            finds += result.finds
            outcomes.update(result.outcomes)
    sets = [numbers(find.features) >> np.uint32(0 if with_counts else 3) for find in finds]
    chosen = [finds[index] for index in choose_cover(sets)]
    edges = len(np.unique(joined(find.features for find in chosen) >> 3))
    if seed_runner.applies_options or target.socket:
        return CminResult([find.data for find in chosen], edges, outcomes, 0)
    stripped = sum(file.has_parts for file in files)
    return CminResult([plain(find.data) for find in chosen], edges, outcomes, stripped)
