"""Works out how many inputs reach each block. Clang gives only about half of them a counter."""

import numpy as np
from numpy.typing import NDArray

from kraken_server.insight.atlas import Atlas

Counts = NDArray[np.int64]


def reach_of_blocks(atlas: Atlas, edges: Counts, regions: NDArray[np.bool_]) -> Counts:
    """Exact for a block with a counter; for the others, the least that it can be."""
    reach = np.zeros(len(atlas.places) + 1, np.int64)  # the last takes what has no block
    reach[atlas.region_blocks[regions]] = 1
    reach[atlas.edge_blocks] = edges
    is_counted = np.zeros(len(reach), np.bool_)
    is_counted[atlas.edge_blocks] = True
    counts, counted = reach[:-1].tolist(), is_counted.tolist()
    # The most reached come first, so that each block is raised only once.
    order = np.argsort(-reach[:-1], kind="stable")[: np.count_nonzero(reach[:-1])]
    for start in order.tolist():
        waiting = [start]
        while waiting:
            block = waiting.pop()
            successors = atlas.successors[block]
            for other in (atlas.dominators[block], *(successors if len(successors) == 1 else ())):
                if other >= 0 and not counted[other] and counts[other] < counts[start]:
                    counts[other] = counts[start]
                    waiting.append(other)
    return np.array(counts, np.int64)
