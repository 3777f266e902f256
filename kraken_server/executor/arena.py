"""The corpus in shared memory: one copy per machine, appended to by the node, read by all."""

import ctypes
import mmap
import os
from collections.abc import Iterator

import numpy as np

from kraken_server.errors import KrakenError
from kraken_server.executor import wire
from kraken_server.executor.features import Numbers, joined
from kraken_server.executor.memory import create_memory
from kraken_server.executor.records import Find, Target

_BYTES = 32 << 30  # of address space

# A region's owner is 0 if nobody has reached it, and 1 + a worker's slot if that worker alone has.
_SHARED = 0xFFFF

# A run is cut short at this multiple of the corpus's mean time, but not before the least limit.
_SLOW_FACTOR = 10
_LEAST_LIMIT_MS = 20


class ArenaReader:
    def __init__(self, descriptor: int, access: int = mmap.ACCESS_READ) -> None:
        self._memory = mmap.mmap(descriptor, 0, access=access)
        self._owners = np.frombuffer(
            self._memory, np.uint16, wire.MAX_REGIONS, wire.SharedCorpus.region_owners.offset
        )
        self._length = np.frombuffer(self._memory, np.uint64, 1)
        self._is_seeding = np.frombuffer(
            self._memory, np.uint64, 1, wire.SharedCorpus.is_seeding.offset
        )
        self._total_ns = self._totalled = 0  # the cost of the first so many entries
        self.entries = np.frombuffer(
            self._memory, np.dtype(wire.Entry), wire.MAX_ENTRIES, wire.SharedCorpus.entries.offset
        )

    @property
    def length(self) -> int:
        return int(self._length.item())

    def run_limit_ms(self, target: Target) -> int:
        """Seeds are measured smallest first, so their mean says little until all are here."""
        if not target.calibrates or self._is_seeding.item() or not (length := self.length):
            return target.run_limit_ms
        self._total_ns += int(self.entries["cost_ns"][self._totalled : length].sum())
        self._totalled = length
        limit_ms = max(_LEAST_LIMIT_MS, round(_SLOW_FACTOR * self._total_ns / length / 1e6))
        return min(limit_ms, target.hang_limit_ms)

    def features(self, start: int, stop: int) -> Numbers:
        """Those of these entries, end to end."""
        return self._lists(start, stop, "feature_count")

    def own_features(self, start: int, stop: int) -> Numbers:
        """Likewise, but only those that each entry was the first to have."""
        return self._lists(start, stop, "own_count")

    def _lists(self, start: int, stop: int, length: str) -> Numbers:
        entries = self.entries[start:stop]
        places = zip(entries["offset"].tolist(), entries[length].tolist(), strict=True)
        return joined(self._memory[offset : offset + 4 * count] for offset, count in places)

    def regions(self, index: int) -> Numbers:
        offset, feature_count, region_count, *_ = self.entries.item(index)
        return np.frombuffer(self._memory, np.uint32, region_count, offset + 4 * feature_count)

    def data(self, index: int) -> bytes:
        offset, feature_count, region_count, size, *_ = self.entries.item(index)
        start = offset + 4 * (feature_count + region_count)
        return self._memory[start : start + size]

    def find(self, index: int) -> Find:
        """As it was appended, but for what it replaces."""
        entry = self.entries[index]
        lists = (self.features(index, index + 1).tobytes(), self.regions(index).tobytes())
        return Find(self.data(index), *lists, int(entry["cost_ns"]), int(entry["own_count"]))

    def count_unshared(self, regions: Numbers, slot: int) -> int:
        """How many of the regions no other worker has reached by its own finds."""
        owners = self._owners.take(regions)
        return int(np.count_nonzero((owners == 0) | (owners == slot + 1)))


class Arena(ArenaReader):
    def __init__(self) -> None:
        writable = create_memory("kraken-arena", _BYTES)
        super().__init__(writable, mmap.ACCESS_WRITE)
        self.descriptor = os.open(f"/proc/self/fd/{writable}", os.O_RDONLY)
        os.close(writable)
        self._end = ctypes.sizeof(wire.SharedCorpus)

    def close(self) -> None:
        os.close(self.descriptor)

    def set_seeding(self, is_seeding: bool) -> None:
        self._is_seeding[0] = is_seeding

    def append(self, find: Find, is_seed: bool = False) -> None:
        record = find.features + find.regions + find.data
        if self.length == wire.MAX_ENTRIES or self._end + len(record) > _BYTES:
            raise KrakenError(
                "The corpus has outgrown its memory.", "Start again with fewer seeds."
            )
        self._memory[self._end : self._end + len(record)] = record
        counts = (len(find.features) // 4, len(find.regions) // 4, len(find.data))
        replaces = wire.NONE if find.replaces is None else find.replaces
        own = (find.new_count, find.new_edge_count)
        self.entries[self.length] = (self._end, *counts, find.cost_ns, is_seed, replaces, *own)
        self._end += (len(record) + 3) & ~3
        self._length[0] = self.length + 1

    def sole_owners(self, first: int, count: int) -> Iterator[tuple[int, int]]:
        """For each of these regions that just one worker has reached: its slot, and the index."""
        owners = self._owners[first : first + count]
        indexes = np.flatnonzero((owners != 0) & (owners != _SHARED))
        return zip((owners[indexes] - 1).tolist(), indexes.tolist(), strict=True)

    def claim(self, regions: Numbers, slot: int | None) -> None:
        """Notes that a worker reached these regions. A seed (no slot) gives them to everyone."""
        owner = _SHARED if slot is None else slot + 1
        owners = self._owners.take(regions)
        self._owners[regions] = np.where((owners == 0) | (owners == owner), owner, _SHARED)
