"""Finds the branches that are reached but never taken, and ranks them by the code behind them."""

from typing import NamedTuple

import numpy as np

from kraken_server.coverage.program_graph import Counts, ProgramGraph

# Ranking a branch takes a search of the graph, so only the most often reached are ranked.
_MAX_RANKED = 5000


class BlockedBranch(NamedTuple):
    """A branch whose test some inputs reach, but which none of them takes."""

    edges_behind: int  # the uncovered edges that it leads to
    inputs: int  # the inputs that reach the test
    test: int  # the block that ends in the test
    arm: int  # the successor that is never reached


def find_blocked_branches(graph: ProgramGraph, reach: Counts) -> list[BlockedBranch]:
    """Returns the blocked branches, starting with the one that hides the most uncovered edges."""
    # SciPy is slow to import, and nothing else in this package needs it.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    counts: list[int] = reach.tolist()
    if not counts:
        return []
    arcs = [
        (block, other)
        for block in np.flatnonzero(reach == 0).tolist()
        for other in graph.next_blocks(block)
        if not counts[other]
    ]
    ends = np.array(arcs, np.int32).reshape(-1, 2).T
    unreached = csr_array((np.ones(len(arcs)), (ends[0], ends[1])), shape=(len(counts),) * 2)
    weights = np.bincount(graph.edge_blocks[graph.edge_blocks >= 0], minlength=len(counts))
    untaken = [
        (test, arm)
        for test in np.flatnonzero(reach).tolist()
        if graph.choices[test]
        for arm in graph.successors[test]
        if not counts[arm]
    ]
    untaken.sort(key=lambda pair: -counts[pair[0]])
    branches = []
    for test, arm in untaken[:_MAX_RANKED]:
        behind = breadth_first_order(unreached, arm, return_predecessors=False)
        branches.append(BlockedBranch(int(weights[behind].sum()), counts[test], test, arm))
    return sorted(branches, key=lambda branch: (-branch.edges_behind, -branch.inputs))
