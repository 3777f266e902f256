"""Stores a corpus's coverage, so that a resume on the same build need not run its inputs again.

The file is only a cache. If it is missing, damaged or out of date, the corpus is run instead. It is
one Zstandard frame, which holds a key for the build and its settings, the length of a header, that
header, and the entries' records.
"""

import hashlib
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import zstandard
from msgspec.structs import replace

import kraken_server
from kraken_server.corpus.corpus import Corpus
from kraken_server.coverage.elf import open_module
from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.ipc import coverage_map, protocol
from kraken_server.ipc.coverage_map import ModuleMap, edges_of, numbers
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.records import ExecMode, Module, Target
from kraken_server.store.campaign_reader import COVERAGE_CACHE
from kraken_server.store.files import PendingFile, has_room, writing_to
from kraken_server.util.framing import HEADER
from kraken_server.worker.messages import Learnt

_SAMPLED_ENTRIES = 8
_RECORDS_AT_ONCE = 32  # An input can take a megabyte, and they are copied to be compressed.
_UNREADABLE = (OSError, MemoryError, ValueError, msgspec.DecodeError, zstandard.ZstdError)


class DamagedCacheError(Exception):
    """The file is there, but it cannot be read to its end."""


class Contents(msgspec.Struct):
    """The header of the file."""

    modules: ModuleMap
    names: list[str]  # of the entries
    idle_names: list[str]  # of the other inputs that were run, and that add nothing to the entries
    rows: bytes  # the entries' rows of the shared corpus
    regions: bytes  # those that have been reached
    learnt: Learnt | None


Snapshot = tuple[Contents, Iterator[bytes]]  # with the entries' records


class CoverageCache:
    """The cache of one campaign, for one build and one way to run it."""

    def __init__(self, folder: Path, build: str, target: Target, modules: ModuleMap) -> None:
        self._path = folder / COVERAGE_CACHE
        self._target = target
        self._modules = modules  # These are loaded when the target starts.
        # The machine's free memory lowers the limit, and the rest has no effect on coverage.
        relevant = replace(target, dictionary=[], twins=[], memory_bytes=0)
        identity = (kraken_server.__version__, protocol.VERSION, build, relevant)
        self._key = hashlib.sha1(msgspec.msgpack.encode(identity, order="sorted")).digest()

    def snapshot(self, corpus: Corpus, known: set[str]) -> Snapshot:
        """Returns what `write` stores: the entries that have not been replaced by now.

        `known` names the seeds and stored inputs that have been run.
        """
        kept = np.array(corpus.checkpoint(), np.intp)
        names = [corpus.entries[index].name for index in kept.tolist()]
        lasting = (entry.name for entry in corpus.entries if not entry.is_disposable)
        rows, records = corpus.shared.pack(kept)
        contents = Contents(
            modules=corpus.modules,
            names=names,
            idle_names=sorted(known.union(lasting).difference(names)),
            rows=rows,
            regions=np.flatnonzero(corpus.reached_regions()).astype(np.uint32).tobytes(),
            learnt=corpus.learnt and corpus.learnt.of_entries(kept),
        )
        return contents, records

    def write(self, snapshot: Snapshot) -> None:
        """Replaces the file. It blocks, and it raises KrakenError if it cannot."""
        contents, records = snapshot
        folder, header = self._path.parent, msgspec.msgpack.encode(contents)
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        with writing_to(folder), PendingFile(self._path) as pending:
            with compressor.stream_writer(pending.file, closefd=False) as stream:
                part = self._key + HEADER.pack(len(header)) + header
                while part:
                    if not has_room(folder):  # The room that is left is for inputs and bugs.
                        raise DiskFullError(folder)
                    stream.write(part)
                    part = b"".join(islice(records, _RECORDS_AT_ONCE))
            pending.keep(self._path)

    def read(
        self, corpus: Corpus, stored: Set[str], should_stop: Callable[[], bool]
    ) -> Contents | None:
        """Copies the entries into an empty corpus's memory, for `Corpus.restore`, if they apply.

        `stored` names the inputs that the campaign has files of. It blocks, and it raises
        DamagedCacheError if the file is damaged.
        """
        try:
            with zstandard.open(self._path) as stream:
                if len(key := stream.read(len(self._key))) < len(self._key):
                    raise DamagedCacheError
                if key != self._key:
                    return None
                contents = _read_contents(stream)
                if not self._applies(contents, stored):
                    return None
                is_whole = corpus.shared.unpack(contents.rows, stream.readinto)
                if not is_whole or stream.read(1):  # Reading to the end tests the checksum.
                    raise DamagedCacheError
        except FileNotFoundError:
            return None
        except _UNREADABLE:
            raise DamagedCacheError from None
        return contents if self._agrees_with_target(corpus, contents, should_stop) else None

    def _applies(self, contents: Contents, stored: Set[str]) -> bool:
        return (
            bool(contents.names)
            and coverage_map.starts_with(contents.modules, self._modules)
            # The build's id does not cover the plug-ins that runs have loaded.
            and all(map(_is_unchanged, contents.modules[len(self._modules) :]))
            and all(name in stored for name in contents.names)
        )

    def _agrees_with_target(
        self, corpus: Corpus, contents: Contents, should_stop: Callable[[], bool]
    ) -> bool:
        """Runs a few entries, since coverage also depends on files that the target reads."""
        count = len(contents.names)
        sample = list(map(corpus.shared.find, range(0, count, -(-count // _SAMPLED_ENTRIES))))
        with Executor(
            self._target, ExecMode.SEED, modules=contents.modules, should_stop=should_stop
        ) as executor:
            result = executor.probe([entry.data for entry in sample])
        agreeing = 0
        for find in result.finds:
            stored = sample[find.job]
            own_edges = edges_of(numbers(stored.features)[: stored.new_count])
            agreeing += set(own_edges.tolist()) <= set(edges_of(numbers(find.features)).tolist())
        # One entry may own an edge that only a process's first run takes.
        return not result.faults and agreeing >= max(1, len(result.outcomes) - 1)


def cached_entries(folder: Path, modules: ModuleMap) -> Iterator[tuple[str, bytes, bytes]]:
    """Yields the name, the features and the data of each cached input, if it is of these modules.

    It blocks, and it raises DamagedCacheError if the file is damaged.
    """
    try:
        with zstandard.open(folder / COVERAGE_CACHE) as stream:
            stream.read(hashlib.sha1().digest_size)
            contents = _read_contents(stream)
            if not coverage_map.starts_with(contents.modules, modules):
                return
            rows = np.frombuffer(contents.rows, np.dtype(protocol.Entry))
            counts = rows[["feature_count", "region_count", "size"]].tolist()
            for name, (features, regions, size) in zip(contents.names, counts, strict=True):
                record = stream.read(4 * (features + regions + (size + 3) // 4))
                yield name, record[: 4 * features], record[4 * (features + regions) :][:size]
    except FileNotFoundError:
        return
    except _UNREADABLE:
        raise DamagedCacheError from None


def _read_contents(stream: BinaryIO) -> Contents:
    size = int.from_bytes(stream.read(HEADER.size), "little")
    return msgspec.msgpack.decode(stream.read(size), type=Contents)


def _is_unchanged(module: Module) -> bool:
    with suppress(KrakenError), open_module(module.path) as elf:
        return elf.build_id() == module.id
    return False
