"""Operations on the tables and graphs of a large program, which Python's loops are too slow for.

SciPy takes a while to import, so it is loaded only when a graph is searched.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Weights = NDArray[np.float64]
Table = NDArray[np.void]
Arcs = tuple[Numbers, Numbers]  # the node that each arc starts at, and the one that it ends at


def join(parts: Iterable[Numbers]) -> Numbers:
    """Returns arrays of numbers end to end, even if there are none."""
    return np.concatenate([np.zeros(0, np.int64), *parts])


def flags_at(size: int, places: Numbers) -> Flags:
    """Returns flags that are set at these places. Negative places stand for none."""
    flags = np.zeros(size, np.bool_)
    flags[places[places >= 0]] = True
    return flags


def largest_by(size: int, keys: Numbers, values: Numbers) -> Numbers:
    """Returns the largest value that each key has, or 0."""
    largest = np.zeros(size, np.int64)
    np.maximum.at(largest, keys, values)
    return largest


def first_by(size: int, keys: Numbers, values: Numbers, default: int) -> Numbers:
    """Returns the first value that each key has, or the default."""
    first = np.full(size, default, np.int64)
    found, rows = np.unique(keys, return_index=True)
    first[found] = values[rows]
    return first


class Index:
    """The rows of a table, looked up by a key."""

    def __init__(self, rows: NDArray[Any], keys: Numbers) -> None:
        order = np.argsort(keys, kind="stable")
        self._rows, self._keys = rows[order], keys[order]

    def __getitem__(self, key: int) -> list[Any]:
        """Returns the rows that have this key, in their order, as Python's own values."""
        start, end = self._keys.searchsorted((key, key + 1))
        rows: list[Any] = self._rows[start:end].tolist()
        return rows


class Digraph:
    """A directed graph whose nodes are numbered from 0. An arc with a negative end is left out."""

    def __init__(self, size: int, *arcs: Arcs) -> None:
        from scipy.sparse import csr_array

        starts, ends = (join(each[side] for each in arcs) for side in (0, 1))
        kept = (starts >= 0) & (ends >= 0)
        pairs = (starts[kept].astype(np.int32), ends[kept].astype(np.int32))
        self.size = size
        self._matrix = csr_array((np.ones(len(pairs[0])), pairs), shape=(size, size))
        self._matrix.data[:] = 1

    def reversed(self) -> "Digraph":
        """Returns the graph with each arc turned around."""
        starts, ends = self._matrix.nonzero()
        return Digraph(self.size, (ends, starts))

    def search(self, start: int) -> Numbers:
        """Returns a node and all that it leads to, the nearest first."""
        from scipy.sparse.csgraph import breadth_first_order

        found: Numbers = breadth_first_order(self._matrix, start, return_predecessors=False)
        return found

    def closure(self, starts: Flags) -> Flags:
        """Flags these nodes, and all that they lead to."""
        from scipy.sparse.csgraph import breadth_first_order

        sources = np.flatnonzero(starts)
        matrix = self._with_source(sources, np.ones(len(sources)))
        found = breadth_first_order(matrix, self.size, return_predecessors=False)
        return flags_at(self.size, found[1:])

    def spread(self, counts: Numbers) -> Numbers:
        """Gives each node the largest count of any node that leads to it, itself included."""
        from scipy.sparse.csgraph import dijkstra

        # The larger a count, the shorter its path. The graph's own arcs add less than one step.
        step, most, sources = self.size + 1, int(counts.max(initial=0)), np.flatnonzero(counts)
        matrix = self._with_source(sources, 1.0 + step * (most - counts[sources]))
        distances = dijkstra(matrix, indices=self.size)[:-1]
        return np.asarray(most - np.minimum(distances, step * most) // step, np.int64)

    def sums(self, weights: Weights, depth: int) -> Weights:
        """Adds up the weights that each node leads to, once for each path of up to that length."""
        sums = weights
        for _ in range(depth):
            sums = weights + self._matrix @ sums
        return sums

    def _with_source(self, nodes: Numbers, lengths: NDArray[Any]) -> Any:
        """Returns the matrix with one more node, which has arcs of these lengths to these nodes."""
        from scipy.sparse import csr_array

        matrix = self._matrix
        rows = np.append(matrix.indptr, matrix.nnz + len(nodes)).astype(np.int32)
        ends = np.append(matrix.indices, nodes).astype(np.int32)
        return csr_array((np.append(matrix.data, lengths), ends, rows), shape=(self.size + 1,) * 2)
