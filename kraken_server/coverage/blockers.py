"""Finds the branches that are reached but never taken, and weighs the code behind each."""

from typing import NamedTuple

import numpy as np

from kraken_server.coverage.program_graph import Counts, ProgramGraph

_MOST_WEIGHED = 5000  # the most often reached; each takes a search of the graph


class BlockedBranch(NamedTuple):
    edges_behind: int
    inputs: int
    test: int  # blocks
    arm: int


def find_blocked_branches(graph: ProgramGraph, reach: Counts) -> list[BlockedBranch]:
    """The one with most code behind it comes first."""
    from scipy.sparse import csr_array  # slow to load, and nothing else here needs it
    from scipy.sparse.csgraph import breadth_first_order

    counts: list[int] = reach.tolist()
    if not counts:
        return []
    links = [
        (block, other)
        for block in np.flatnonzero(reach == 0).tolist()
        for other in (
            *graph.successors[block],
            *(graph.entries[key] for key in graph.calls[block] if key in graph.entries),
        )
        if not counts[other]
    ]
    ends = np.array(links, np.int32).reshape(-1, 2).T
    graph = csr_array((np.ones(len(links)), (ends[0], ends[1])), shape=(len(counts),) * 2)
    weights = np.bincount(graph.edge_blocks[graph.edge_blocks >= 0], minlength=len(counts))
    untaken = [
        (test, arm)
        for test in np.flatnonzero(reach).tolist()
        if graph.choices[test]
        for arm in graph.successors[test]
        if not counts[arm]
    ]
    untaken.sort(key=lambda pair: -counts[pair[0]])
    gates = []
    for test, arm in untaken[:_MOST_WEIGHED]:
        behind = breadth_first_order(graph, arm, return_predecessors=False)
        gates.append(BlockedBranch(int(weights[behind].sum()), counts[test], test, arm))
    return sorted(gates, key=lambda gate: (-gate.edges_behind, -gate.inputs))
