"""Counts how many inputs of the corpus reach each edge, to be stored for `kraken cover`."""

import time

import numpy as np
from numpy.typing import NDArray

from kraken_server.ipc import protocol
from kraken_server.ipc.coverage_map import ModuleMap, edges_of, map_size
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.store.changes import ModuleCoverage

_ENTRIES_AT_ONCE = 500
_EDGES_PER_S = 25_000  # The counts are stored whole, so a larger program's are stored less often.
_LONGEST_GAP_S = 30


class EdgeCounts:
    """The number of inputs that reach each edge, brought up to date from the shared corpus."""

    def __init__(self, shared: SharedCorpusReader) -> None:
        self._shared = shared
        self._counts = np.zeros(protocol.MAX_EDGES, np.uint32)
        self._counted = -1
        self._due = 0.0

    def is_due(self, is_last: bool) -> bool:
        """Returns whether there are entries to count, and it is time to count them."""
        return self._counted < self._shared.length and (is_last or time.monotonic() >= self._due)

    def take(
        self, modules: ModuleMap, length: int, regions: NDArray[np.uint8]
    ) -> list[ModuleCoverage]:
        """Returns each module's coverage by the first `length` entries. It blocks."""
        end = map_size(modules)[0]
        self._due = time.monotonic() + min(_LONGEST_GAP_S, end / _EDGES_PER_S)
        for start in range(max(0, self._counted), length, _ENTRIES_AT_ONCE):
            entries = self._shared.entries[start : min(length, start + _ENTRIES_AT_ONCE)]
            edges = edges_of(self._shared.features(start, start + len(entries)))
            # A smaller input that replaces another is not counted again.
            is_new = np.repeat(entries["replaces"] == protocol.NONE, entries["feature_count"])
            counts = np.bincount(edges[is_new], minlength=end)  # Some edges may be in no module.
            self._counts[: len(counts)] += counts.astype(np.uint32)
        self._counted = length
        return [
            ModuleCoverage(
                module.path,
                module.id,
                module.has_regions,
                self._counts[module.first_edge :][: module.edge_count].tobytes(),
                regions[module.first_region :][: module.region_count].tobytes(),
            )
            for module in modules
        ]
