"""One build's global coverage. It sorts finds into new ones and collisions, and names the new."""

import hashlib
import math
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from kraken_server.executor import features, wire
from kraken_server.executor import layout as layouts
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import Find
from kraken_server.store.changes import reached_by
from kraken_server.worker.messages import Report

_RESTART_NOTES_S = 0.5
_ENTRY_OVERHEAD_BYTES = 1000  # roughly, besides its data and its coverage


class Records(Protocol):
    """Where a manager puts down what happens: a campaign's journal, or a node's outbox."""

    def add_runs(self, runs: int) -> None: ...

    def add_input(self, name: str, data: bytes, parent: str | None, is_find: bool) -> bool: ...

    def remove_input(self, name: str) -> None: ...

    def note_new_edge(self) -> None: ...

    def emit(self, kind: str, data: dict[str, Any]) -> None: ...


@dataclass(slots=True)
class Entry:
    name: str
    parent: str | None = None
    worker: int | None = None
    size: int = 0
    own: bytes = b""  # the features that it answers for; none once it has been replaced
    own_edge_count: int = 0
    # Seeds are the user's, and what earlier builds found may matter to later ones.
    is_disposable: bool = False
    memory_bytes: int = 0  # what it takes here, in the arena and in a worker


class Manager:
    def __init__(
        self, layout: Layout, journal: Records, on_report: Callable[[Report], None]
    ) -> None:
        self.layout = layout
        self._journal = journal
        self._on_report = on_report
        self._seen = np.zeros(wire.MAX_EDGES, np.uint8).data
        self._reached = np.zeros(wire.MAX_REGIONS, np.uint8)  # as ModuleCoverage has it
        self.entries: list[Entry] = []  # as in the arena
        self._answering: dict[int, int] = {}  # entries, by the lowest of their own features
        self._new_regions: list[features.Numbers] = []
        self._restart_noted = -math.inf
        self.edges = self.regions = 0
        self.total_bytes = self.replaced_bytes = 0  # the memory that entries take
        self.behaviours = self.ways = 0  # inputs that had new features, and new edges

    def adopt(self, layout: Layout) -> None:
        self.layout = layouts.extend(self.layout, layout)

    def receive(self, report: Report, worker: int | None = None) -> list[Find]:
        """Returns the finds that are new, which must become the arena's next entries."""
        self._on_report(report)
        self._journal.add_runs(report.result.runs)
        names: list[str] = []
        new = []
        for find in report.result.finds:
            names.append(hashlib.sha1(find.data).hexdigest())
            if kept := self._claim(find) if find.replaces is None else self._succeed(find):
                parent = names[find.parent] if find.parent is not None else None
                if parent is None and report.entries:
                    parent = self.entries[report.entries[find.job]].name
                self._admit(kept, names[-1], parent, worker)
                new.append(kept)
        if new:
            self._reach(features.joined(find.regions for find in new), worker)
        return new

    def take_in(self, find: Find, parent: str | None, worker: int | None) -> Find | None:
        """Likewise, for an entry of another machine's arena, where it has another number."""
        if not (kept := self._claim(find)):
            old = self._answering.get(min(array("I", find.features[: 4 * find.new_count])))
            kept = None if old is None else self._succeed(replace(find, replaces=old))
        if kept:
            self._admit(kept, hashlib.sha1(find.data).hexdigest(), parent, worker)
            self._reach(features.numbers(find.regions), worker)
        return kept

    def note_restart(self, worker: int, cause: str) -> None:
        # A target that keeps killing its forkserver must not flood the events.
        if time.monotonic() - self._restart_noted >= _RESTART_NOTES_S:
            self._restart_noted = time.monotonic()
            self._journal.emit("worker.restarted", {"worker": worker, "cause": cause})

    def reached_regions(self) -> NDArray[np.uint8]:
        return self._reached[: layouts.extent(self.layout)[1]].copy()

    def names(self) -> set[str]:
        """Of the inputs that have added to the coverage."""
        return {entry.name for entry in self.entries}

    def blank_entry(self) -> Find:
        """An empty input to mutate, for an arena that would have none. It is not stored."""
        self.entries.append(Entry(hashlib.sha1().hexdigest()))
        return Find(data=b"", features=b"", regions=b"", cost_ns=1)

    def _admit(self, find: Find, name: str, parent: str | None, worker: int | None) -> None:
        added = self._journal.add_input(name, find.data, parent, is_find=find.replaces is None)
        if added and find.new_edge_count and find.replaces is None:
            self._journal.note_new_edge()
        # A successor that was stored already shares its file, which its owner may yet remove.
        if added and find.replaces is not None and self.entries[find.replaces].is_disposable:
            self._journal.remove_input(self.entries[find.replaces].name)
        own = find.features[: 4 * find.new_count]
        disposable = added and parent is not None
        self._answering[min(array("I", own))] = len(self.entries)
        size, edges = len(find.data), find.new_edge_count
        memory = _ENTRY_OVERHEAD_BYTES + size + len(find.features) + len(find.regions)
        self.total_bytes += memory
        self.entries.append(Entry(name, parent, worker, size, own, edges, disposable, memory))

    def _succeed(self, find: Find) -> Find | None:
        """Retires the entry that the find replaces, and returns the find with its own features."""
        assert find.replaces is not None
        old = self.entries[find.replaces]
        if not old.own or len(find.data) >= old.size:
            return None
        # The engine has put them first.
        others = find.features[len(old.own) :]
        if sorted(array("I", find.features[: len(old.own)])) != sorted(array("I", old.own)):
            return None
        own, old.own = old.own, b""
        self.replaced_bytes += old.memory_bytes
        counts = {"new_count": len(own) // 4, "new_edge_count": old.own_edge_count}
        return replace(find, features=own + others, **counts)

    def _claim(self, find: Find) -> Find | None:
        """Marks the find's new features as seen. If it has any, returns it with those first."""
        end = 4 * find.new_count
        own, known, edges = array("I"), array("I"), 0
        for feature in array("I", find.features[:end]):
            buckets, bit = self._seen[feature >> 3], 1 << (feature & 7)
            (known if buckets & bit else own).append(feature)
            self._seen[feature >> 3] = buckets | bit
            edges += not buckets
        if not own:
            return None
        self.edges += edges
        self.behaviours += 1
        self.ways += edges > 0
        ordered = (own + known).tobytes() + find.features[end:] if known else find.features
        return replace(find, features=ordered, new_count=len(own), new_edge_count=edges)

    def _reach(self, regions: features.Numbers, worker: int | None) -> None:
        if unreached := set(regions[self._reached.take(regions) == 0].tolist()):
            self._new_regions.append(np.fromiter(unreached, np.uint32))
            self._reached[self._new_regions[-1]] = reached_by(worker)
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
