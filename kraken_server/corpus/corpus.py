"""The corpus of one build: the inputs that are kept, and the coverage that they reach.

A feature is an edge together with a bucket of its hit count. An input is kept if it is the first to
have some feature, and it then owns that feature. It is replaced when a smaller input has all the
features that it owns.
"""

import asyncio
import gc
import hashlib
from array import array
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from kraken_server.ipc import coverage_map, protocol
from kraken_server.ipc.coverage_map import ModuleMap, Numbers, joined, numbers
from kraken_server.ipc.records import Find
from kraken_server.ipc.shared_corpus import SharedCorpus
from kraken_server.store.changes import reached_by
from kraken_server.store.recorder import Recorder
from kraken_server.worker.messages import Learnt, Report

_ENTRY_OVERHEAD_BYTES = 1000  # This is roughly what an entry takes besides its data and coverage.
_FREEING_DELAY_S = 1


def free_closed_corpora_soon() -> None:
    """Frees the corpora of sessions that have ended, once the caller has let go of them.

    A session's parts refer to each other, so only a full garbage collection frees its corpus.
    Python seldom starts one by itself, since it counts objects and not their bytes.
    """
    asyncio.get_running_loop().call_later(_FREEING_DELAY_S, gc.collect)


@dataclass(slots=True)
class Entry:
    """What the corpus knows of one input. The input's bytes are in shared memory."""

    name: str
    parent: str | None = None
    worker: int | None = None
    size: int = 0
    own: bytes = b""  # These are the features that it owns. It has none once it is replaced.
    own_edge_count: int = 0
    # Seeds are the user's, and what earlier builds found may matter to later ones.
    is_disposable: bool = False
    memory_bytes: int = 0  # This counts what it takes here, in shared memory and in a worker.


class Corpus:
    """Decides which inputs are kept, and owns their feature map, entries and shared memory.

    An entry has the same index in `entries` and in `shared`. The recorder stores each input that is
    kept. The corpus on a cluster's node has no recorder, because only the daemon stores inputs.
    """

    def __init__(self, modules: ModuleMap, recorder: Recorder | None = None) -> None:
        self.modules = modules
        self.entries: list[Entry] = []
        self.shared = SharedCorpus()
        self._recorder = recorder
        self._seen = np.zeros(protocol.MAX_EDGES, np.uint8).data
        self._reached = np.zeros(protocol.MAX_REGIONS, np.uint8)  # See ModuleCoverage.regions.
        self._owner_by_feature: dict[int, int] = {}  # The key is an entry's lowest own feature.
        self._new_regions: list[Numbers] = []
        self._checkpointed = 0  # The coverage cache lists entries up to this index.
        self._overdue_files: set[str] = set()  # It lists these, though they have been replaced.
        self.learnt: Learnt | None = None  # New workers start from this.
        self.is_published = False
        self.edges = self.regions = 0
        self.total_bytes = self.replaced_bytes = 0
        self.feature_finds = self.edge_finds = 0  # the inputs that added a feature, and an edge

    def close(self) -> None:
        """Gives up the descriptor by which workers reach the shared memory."""
        self.shared.close()

    @property
    def edges_total(self) -> int:
        """The number of edges in the build, reached or not."""
        return sum(module.edge_count for module in self.modules if module.is_code)

    @property
    def regions_total(self) -> int:
        """The number of regions in the build, reached or not."""
        return sum(module.region_count for module in self.modules)

    def add_modules(self, modules: ModuleMap) -> None:
        """Gives a place in the coverage map to each module that has none yet."""
        self.modules = coverage_map.extend_modules(self.modules, modules)
        self._record_coverage()

    def publish(self) -> None:
        """Makes the campaign's summary show this corpus's coverage, from now on."""
        self.is_published = True
        self._record_coverage()

    def add_finds(self, report: Report, worker: int | None = None) -> list[Find]:
        """Keeps the finds that are new, and returns them. Without a worker, they are seeds."""
        finds = report.result.finds
        names: list[str] = []
        new = []
        for find in finds:
            names.append(hashlib.sha1(find.data).hexdigest())
            if kept := self._mark_new(find) if find.replaces is None else self._replace(find):
                parent = names[find.parent] if find.parent is not None else None
                if parent is None and report.entries:
                    parent = self.entries[report.entries[find.job]].name
                self._add(kept, names[-1], parent, worker, is_seed=worker is None)
                new.append(kept)
        if reached := new if worker is None else finds:
            self.shared.mark_reached(joined(find.regions for find in reached), worker)
        if new:
            self._reach(joined(find.regions for find in new), worker)
        return new

    def import_input(
        self, find: Find, parent: str | None, worker: int | None, is_seed: bool
    ) -> Find | None:
        """Keeps an entry of another machine's corpus if it is new here, and then returns it."""
        self.shared.mark_reached(numbers(find.regions), None)
        if not (kept := self._mark_new(find)):
            # Machines number their entries differently, so the features say which it replaces.
            old = self._owner_by_feature.get(min(array("I", find.features[: 4 * find.new_count])))
            kept = None if old is None else self._replace(replace(find, replaces=old))
        if kept:
            self._add(kept, hashlib.sha1(find.data).hexdigest(), parent, worker, is_seed)
            self._reach(numbers(find.regions), worker)
        return kept

    def restore(self, modules: ModuleMap, names: list[str], regions: Numbers) -> None:
        """Takes the entries that were unpacked into `shared`. Their inputs are stored already."""
        self.add_modules(modules)
        self.shared.adopt(count := len(names))
        rows, features = self.shared.entries[:count], self.shared.own_features(0, count)
        seen = np.asarray(self._seen)
        coverage_map.mark_seen(seen, features)
        starts = rows["own_count"].cumsum(dtype=np.intp) - rows["own_count"]
        lowest = np.minimum.reduceat(features, starts).tolist()
        self._owner_by_feature = dict(zip(lowest, range(count), strict=True))
        owned = features.tobytes()
        for name, start, row in zip(names, starts.tolist(), rows.tolist(), strict=True):
            _, feature_count, region_count, size, *_, own_count, edges = row
            own = owned[4 * start : 4 * (start + own_count)]
            memory = _ENTRY_OVERHEAD_BYTES + size + 4 * (feature_count + region_count)
            self.entries.append(Entry(name, None, None, size, own, edges, False, memory))
            self.total_bytes += memory
        self.edges = int(np.count_nonzero(seen[: coverage_map.map_size(self.modules)[0]]))
        self.edges -= self._extras_seen()
        self.feature_finds, self.edge_finds = count, int(np.count_nonzero(rows["own_edge_count"]))
        self.shared.mark_reached(regions, None)
        self._reach(regions, None)

    def checkpoint(self) -> list[int]:
        """Returns the entries that have not been replaced, for the coverage cache.

        A cache is used only if all of its inputs have files. So the files of these entries stay
        until the next checkpoint, even if smaller inputs replace them.
        """
        kept = [index for index, entry in enumerate(self.entries) if entry.own]
        if self._recorder and self._overdue_files:
            for name in self._overdue_files - {self.entries[index].name for index in kept}:
                self._recorder.remove_input(name)
        self._checkpointed, self._overdue_files = len(self.entries), set()
        return kept

    def add_empty_input(self) -> None:
        """Gives an empty corpus something to mutate. The input is not stored."""
        self.entries.append(Entry(hashlib.sha1().hexdigest()))
        self.shared.append(Find(data=b"", features=b"", regions=b"", cost_ns=1))

    def names(self) -> set[str]:
        """Returns the names of the inputs that have added to the coverage."""
        return {entry.name for entry in self.entries}

    def reached_regions(self) -> NDArray[np.uint8]:
        """Returns, for each region, who reached it first."""
        return self._reached[: coverage_map.map_size(self.modules)[1]].copy()

    def take_new_regions(self) -> list[tuple[bytes, list[int]]]:
        """Returns the regions first reached since the last call, by their module's path."""
        if not self._new_regions:
            return []
        regions = np.sort(np.concatenate(self._new_regions)).astype(np.int64)
        self._new_regions = []
        groups = []
        for module in self.modules:
            indexes = regions - module.first_region
            if own := indexes[(indexes >= 0) & (indexes < module.region_count)].tolist():
                groups.append((module.path, own))
        return groups

    def _extras_seen(self) -> int:
        """Counts the extra counters that have been hit. They are searched for as edges are."""
        extras = (self._seen[m.first_edge :][: m.edge_count] for m in self.modules if not m.is_code)
        return sum(int(np.count_nonzero(each)) for each in extras)

    def _mark_new(self, find: Find) -> Find | None:
        """Marks the find's new features as seen. If it has any, returns it with those first."""
        end = 4 * find.new_count
        own, known, edges, extras = array("I"), array("I"), 0, self._extras_seen()
        for feature in array("I", find.features[:end]):
            buckets, bit = self._seen[feature >> 3], 1 << (feature & 7)
            (known if buckets & bit else own).append(feature)
            self._seen[feature >> 3] = buckets | bit
            edges += not buckets
        if not own:
            return None
        self.edges += edges - (self._extras_seen() - extras)
        self.feature_finds += 1
        self.edge_finds += edges > 0
        ordered = (own + known).tobytes() + find.features[end:] if known else find.features
        return replace(find, features=ordered, new_count=len(own), new_edge_count=edges)

    def _replace(self, find: Find) -> Find | None:
        """Retires the entry that the find replaces, and returns the find with its own features."""
        assert find.replaces is not None
        old = self.entries[find.replaces]
        if not old.own or len(find.data) >= old.size:
            return None
        # The engine has put the old entry's features first.
        others = find.features[len(old.own) :]
        if sorted(array("I", find.features[: len(old.own)])) != sorted(array("I", old.own)):
            return None
        own, old.own = old.own, b""
        self.replaced_bytes += old.memory_bytes
        counts = {"new_count": len(own) // 4, "new_edge_count": old.own_edge_count}
        return replace(find, features=own + others, **counts)

    def _add(
        self, find: Find, name: str, parent: str | None, worker: int | None, is_seed: bool
    ) -> None:
        self.shared.append(find, is_seed)
        is_disposable = self._store(find, name, parent) and parent is not None
        own = find.features[: 4 * find.new_count]
        self._owner_by_feature[min(array("I", own))] = len(self.entries)
        size, edges = len(find.data), find.new_edge_count
        memory = _ENTRY_OVERHEAD_BYTES + size + len(find.features) + len(find.regions)
        self.total_bytes += memory
        self.entries.append(Entry(name, parent, worker, size, own, edges, is_disposable, memory))

    def _store(self, find: Find, name: str, parent: str | None) -> bool:
        """Returns whether the input got a file of its own.

        If its file was there already, another entry may yet remove it. So the file of the input
        that it replaces must stay.
        """
        recorder, old = self._recorder, find.replaces
        if not recorder or not recorder.add_input(name, find.data, parent, is_find=old is None):
            return False
        if old is None and find.new_edge_count:
            recorder.note_new_edge()
        if old is not None and self.entries[old].is_disposable:
            remove = self._overdue_files.add if old < self._checkpointed else recorder.remove_input
            remove(self.entries[old].name)
        return True

    def _reach(self, regions: Numbers, worker: int | None) -> None:
        if unreached := set(regions[self._reached.take(regions) == 0].tolist()):
            self._new_regions.append(np.fromiter(unreached, np.uint32))
            self._reached[self._new_regions[-1]] = reached_by(worker)
            self.regions += len(unreached)
        self._record_coverage()

    def _record_coverage(self) -> None:
        if self._recorder and self.is_published:
            self._recorder.update(
                edges=self.edges,
                edges_total=self.edges_total,
                regions=self.regions,
                regions_total=self.regions_total,
            )
