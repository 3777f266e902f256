"""The corpus in shared memory. Each machine has one copy, which workers and engines read."""

import ctypes
import mmap
import os
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from kraken_server.errors import KrakenError
from kraken_server.ipc import protocol
from kraken_server.ipc.channel import create_memory
from kraken_server.ipc.coverage_map import Numbers, joined
from kraken_server.ipc.records import Find, Target

_BYTES = 32 << 30  # This is only address space until it is used.
_FIRST_RECORD = ctypes.sizeof(protocol.SharedCorpus)

# A region's owner is 0 if nobody has reached it, and 1 + a worker's slot if that worker alone has.
_SHARED = 0xFFFF

# A run is cut short at this multiple of the corpus's mean time, but not before the least limit.
_SLOW_FACTOR = 10
_LEAST_LIMIT_MS = 20
# The slowest twentieth of the entries count as only as slow as the next. Otherwise each slow find
# would raise the limit, and so let in slower ones.
_OUTLIER_PART = 20
_GROWTH_TO_AVERAGE_AGAIN = 1.05


def _record_sizes(rows: NDArray[np.void]) -> NDArray[np.int64]:
    """Returns how many bytes each entry's features, regions and input take, with their padding."""
    words = rows["feature_count"] + rows["region_count"] + (rows["size"] + 3) // 4
    return 4 * np.asarray(words, np.int64)


class SharedCorpusReader:
    """Reads the inputs of the shared corpus, and their coverage."""

    def __init__(self, descriptor: int, access: int = mmap.ACCESS_READ) -> None:
        self._memory = mmap.mmap(descriptor, 0, access=access)
        self._owners = np.frombuffer(
            self._memory,
            np.uint16,
            protocol.MAX_REGIONS,
            protocol.SharedCorpus.region_owners.offset,
        )
        self._length = np.frombuffer(self._memory, np.uint64, 1)
        self._is_seeding = np.frombuffer(
            self._memory, np.uint64, 1, protocol.SharedCorpus.is_seeding.offset
        )
        self._averaged, self._mean_ns = (
            0,
            0.0,
        )  # This is the mean cost of the first so many entries.
        self.entries = np.frombuffer(
            self._memory,
            np.dtype(protocol.Entry),
            protocol.MAX_ENTRIES,
            protocol.SharedCorpus.entries.offset,
        )

    @property
    def length(self) -> int:
        """The number of entries. Each is whole before this counts it."""
        return int(self._length.item())

    def run_limit_ms(self, target: Target) -> int:
        """Returns the time after which a run is cut short, which follows the corpus's speed.

        Seeds are run smallest first, so their mean says little until all are here.
        """
        if not target.calibrates or self._is_seeding.item() or not (length := self.length):
            return target.run_limit_ms
        if length > self._averaged * _GROWTH_TO_AVERAGE_AGAIN:
            costs = np.sort(self.entries["cost_ns"][:length])
            self._mean_ns = float(costs.clip(max=costs[-1 - length // _OUTLIER_PART]).mean())
            self._averaged = length
        limit_ms = max(_LEAST_LIMIT_MS, round(_SLOW_FACTOR * self._mean_ns / 1e6))
        return min(limit_ms, target.hang_limit_ms)

    def features(self, start: int, stop: int) -> Numbers:
        """Returns the features of these entries, end to end."""
        return self._lists(start, stop, "feature_count")

    def own_features(self, start: int, stop: int) -> Numbers:
        """Returns the features that each of these entries was the first to have."""
        return self._lists(start, stop, "own_count")

    def _lists(self, start: int, stop: int, length: str) -> Numbers:
        entries = self.entries[start:stop]
        places = zip(entries["offset"].tolist(), entries[length].tolist(), strict=True)
        return joined(self._memory[offset : offset + 4 * count] for offset, count in places)

    def regions(self, index: int) -> Numbers:
        """Returns the regions that an entry reaches."""
        offset, feature_count, region_count, *_ = self.entries.item(index)
        return np.frombuffer(self._memory, np.uint32, region_count, offset + 4 * feature_count)

    def data(self, index: int) -> bytes:
        """Returns an entry's input."""
        offset, feature_count, region_count, size, *_ = self.entries.item(index)
        start = offset + 4 * (feature_count + region_count)
        return self._memory[start : start + size]

    def find(self, index: int) -> Find:
        """Returns an entry as it was appended, without the index of what it replaced."""
        entry = self.entries[index]
        lists = (self.features(index, index + 1).tobytes(), self.regions(index).tobytes())
        return Find(self.data(index), *lists, int(entry["cost_ns"]), int(entry["own_count"]))

    def count_unshared(self, regions: Numbers, slot: int) -> int:
        """Counts those of the regions that no other worker has reached by its own finds."""
        owners = self._owners.take(regions)
        return int(np.count_nonzero((owners == 0) | (owners == slot + 1)))


class SharedCorpus(SharedCorpusReader):
    """Creates the shared corpus and appends to it. Workers inherit its read-only `descriptor`."""

    def __init__(self) -> None:
        writable = create_memory("kraken-corpus", _BYTES)
        super().__init__(writable, mmap.ACCESS_WRITE)
        self.descriptor = os.open(f"/proc/self/fd/{writable}", os.O_RDONLY)
        os.close(writable)
        self._end = _FIRST_RECORD

    def close(self) -> None:
        """Closes the workers' descriptor. The memory can still be read here."""
        os.close(self.descriptor)

    def set_seeding(self, is_seeding: bool) -> None:
        """Tells readers whether seeds are still being added."""
        self._is_seeding[0] = is_seeding

    def append(self, find: Find, is_seed: bool = False) -> None:
        """Adds an entry, which every reader then sees."""
        record = find.features + find.regions + find.data
        if self.length == protocol.MAX_ENTRIES or self._end + len(record) > _BYTES:
            raise KrakenError(
                "The corpus has outgrown its memory.", "Start again with fewer seeds."
            )
        self._memory[self._end : self._end + len(record)] = record
        counts = (len(find.features) // 4, len(find.regions) // 4, len(find.data))
        replaces = protocol.NONE if find.replaces is None else find.replaces
        own = (find.new_count, find.new_edge_count)
        self.entries[self.length] = (self._end, *counts, find.cost_ns, is_seed, replaces, *own)
        self._end += (len(record) + 3) & ~3
        self._length[0] = self.length + 1

    def pack(self, indexes: NDArray[np.intp]) -> tuple[bytes, Iterator[bytes]]:
        """Returns the rows and the records of a corpus that has only these entries, as seeds."""
        rows = self.entries[indexes]
        sizes = _record_sizes(rows)
        places = zip(rows["offset"].tolist(), sizes.tolist(), strict=True)
        rows["offset"] = _FIRST_RECORD + sizes.cumsum() - sizes
        rows["replaces"], rows["is_seed"] = protocol.NONE, True
        return rows.tobytes(), (self._memory[at : at + size] for at, size in places)

    def unpack(self, rows: bytes, read_into: Callable[[memoryview], int]) -> bool:
        """Copies what `pack` gave into an empty corpus, and returns whether it was all there.

        The entries can then be read here, but they count only after `adopt`.
        """
        entries = np.frombuffer(rows, np.uint8).view(self.entries.dtype)
        self.entries[: len(entries)] = entries
        size = int(_record_sizes(entries).sum())
        with memoryview(self._memory)[_FIRST_RECORD:][:size] as records:
            return read_into(records) == size

    def adopt(self, count: int) -> None:
        """Shows readers the entries that were unpacked."""
        self._end = _FIRST_RECORD + int(_record_sizes(self.entries[:count]).sum())
        self._length[0] = count

    def sole_owners(self, first: int, count: int) -> Iterator[tuple[int, int]]:
        """Yields the slot and the index of each of these regions that just one worker reached."""
        owners = self._owners[first : first + count]
        indexes = np.flatnonzero((owners != 0) & (owners != _SHARED))
        return zip((owners[indexes] - 1).tolist(), indexes.tolist(), strict=True)

    def mark_reached(self, regions: Numbers, slot: int | None) -> None:
        """Notes that a worker reached these regions. A seed (no slot) gives them to everyone."""
        owner = _SHARED if slot is None else slot + 1
        owners = self._owners.take(regions)
        self._owners[regions] = np.where((owners == 0) | (owners == owner), owner, _SHARED)
