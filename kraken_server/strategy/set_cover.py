"""Chooses few sets that between them hold everything."""

import heapq
from collections.abc import Sequence

import numpy as np

from kraken_server.executor.features import Numbers


def choose_cover(sets: Sequence[Numbers]) -> list[int]:
    """Greedily, the earlier of equals first. No chosen set can be left out."""
    holders = np.zeros(max((int(items.max(initial=0)) for items in sets), default=0) + 1, np.int32)
    # A set's gain only ever falls, so an old figure is a bound on it.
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
