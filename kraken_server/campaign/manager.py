"""One build's global coverage. It sorts finds into new ones and collisions, and names the new."""

import hashlib
from collections.abc import Callable

import numpy as np

from kraken_server.campaign.journal import Journal
from kraken_server.executor import features, wire
from kraken_server.executor import layout as layouts
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import BatchResult, Find
from kraken_server.worker.messages import Report


class Manager:
    def __init__(
        self, layout: Layout, journal: Journal, on_faults: Callable[[BatchResult], None]
    ) -> None:
        self.layout = layout
        self._journal = journal
        self._on_faults = on_faults
        self._seen = np.zeros(wire.MAX_EDGES, np.uint8)
        self._reached = np.zeros(wire.MAX_REGIONS, np.bool_)
        self._names: list[str] = []  # of the arena's entries
        self._new_regions: list[features.Numbers] = []
        self.regions = 0

    @property
    def edges(self) -> int:
        return int(np.count_nonzero(self._seen[: layouts.extent(self.layout)[0]]))

    def adopt(self, layout: Layout) -> None:
        self.layout = layouts.extend(self.layout, layout)

    def receive(self, report: Report) -> list[Find]:
        """Returns the finds that are new, which must become the arena's next entries."""
        self._on_faults(report.result)
        self._journal.add_runs(report.result.runs)
        names: list[str] = []
        new = []
        for find in report.result.finds:
            names.append(hashlib.sha1(find.data).hexdigest())
            if len(unseen := features.unknown(self._seen, features.numbers(find.features))):
                features.mark(self._seen, unseen)
                parent = names[find.parent] if find.parent is not None else None
                if parent is None and report.entries:
                    parent = self._names[report.entries[find.job]]
                self._admit(find, names[-1], parent)
                new.append(find)
        return new

    def blank_entry(self) -> Find:
        """An empty input to mutate, for an arena that would have none. It is not stored."""
        self._names.append(hashlib.sha1().hexdigest())
        return Find(data=b"", features=b"", regions=b"", cost_ns=1)

    def _admit(self, find: Find, name: str, parent: str | None) -> None:
        self._names.append(name)
        self._journal.add_input(name, find.data, parent)
        regions = features.numbers(find.regions)
        if len(unreached := regions[~self._reached.take(regions)]):
            self._reached[unreached] = True
            self._new_regions.append(unreached)
            self.regions += len(unreached)

    def take_new_regions(self) -> list[tuple[bytes, list[int]]]:
        """The regions first reached since the last call: each module's path, and their indexes."""
        if not self._new_regions:
            return []
        numbers = np.sort(np.concatenate(self._new_regions)).astype(np.int64)
        self._new_regions = []
        groups = []
        for module in self.layout:
            indexes = numbers - module.first_region
            if own := indexes[(indexes >= 0) & (indexes < module.region_count)].tolist():
                groups.append((module.path, own))
        return groups
