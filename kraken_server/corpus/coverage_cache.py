"""Stores a corpus's coverage, so that a resume on the same build need not run its inputs again.

The file is only a cache. If it is missing, damaged or out of date, the corpus is run instead. It is
one Zstandard frame, which holds the length of a header, that header, and the entries' records.
"""

import hashlib
import os
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec
import numpy as np
import zstandard
from msgspec.structs import replace

import kraken_server
from kraken_server.corpus.corpus import Corpus
from kraken_server.ipc import coverage_map
from kraken_server.ipc.coverage_map import ModuleMap, edges_of, numbers
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.store.campaign_reader import COVERAGE_CACHE
from kraken_server.store.files import PendingFile, writing_to
from kraken_server.util.framing import HEADER
from kraken_server.worker.messages import Learnt

_SAMPLED_ENTRIES = 8


class Contents(msgspec.Struct):
    """The header of the file."""

    key: bytes
    modules: ModuleMap
    plug_ins: list[tuple[int, int]]  # the sizes and times of the modules that runs have loaded
    names: list[str]  # of the entries
    idle_names: list[str]  # of the inputs that were run, and added nothing
    rows: bytes  # the entries' rows of the shared corpus
    regions: bytes  # those that have been reached
    learnt: Learnt | None


class CoverageCache:
    """The cache of one campaign, for one build and one way to run it. Its methods block."""

    def __init__(self, folder: Path, build: str, target: Target, modules: ModuleMap) -> None:
        self._path = folder / COVERAGE_CACHE
        self._target = target
        self._modules = modules  # These are loaded when the target starts.
        # The machine's free memory lowers the limit, and the rest has no effect on coverage.
        relevant = replace(target, dictionary=[], twins=[], memory_bytes=0)
        identity = (kraken_server.__version__, build, relevant)
        self._key = hashlib.sha1(msgspec.msgpack.encode(identity)).digest()

    def write(self, corpus: Corpus, idle_names: Collection[str]) -> None:
        """Stores the entries that have not been replaced. It raises KrakenError if it cannot."""
        kept = np.flatnonzero([bool(entry.own) for entry in corpus.entries])
        rows, records = corpus.shared.pack(kept)
        contents = Contents(
            key=self._key,
            modules=corpus.modules,
            plug_ins=self._stamps(corpus.modules),
            names=[corpus.entries[index].name for index in kept.tolist()],
            idle_names=sorted(idle_names),
            rows=rows,
            regions=np.flatnonzero(corpus.reached_regions()).astype(np.uint32).tobytes(),
            learnt=corpus.learnt and corpus.learnt.of_entries(kept),
        )
        header = msgspec.msgpack.encode(contents)
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        with writing_to(self._path.parent), PendingFile(self._path) as pending:
            with compressor.stream_writer(pending.file, closefd=False) as stream:
                stream.write(HEADER.pack(len(header)) + header)
                for record in records:
                    stream.write(record)
            pending.keep(self._path)

    def read(
        self, corpus: Corpus, stored: set[str], should_stop: Callable[[], bool]
    ) -> Contents | None:
        """Copies the entries into an empty corpus's memory, for `Corpus.restore`, if they apply.

        `stored` names the inputs that the campaign has files of.
        """
        try:
            with zstandard.open(self._path) as stream:
                size = int.from_bytes(stream.read(HEADER.size), "little")
                contents = msgspec.msgpack.decode(stream.read(size), type=Contents)
                if not self._applies(contents, stored):
                    return None
                is_whole = corpus.shared.unpack(contents.rows, stream.readinto)
                if not is_whole or stream.read(1):  # Reading to the end tests the checksum.
                    return None
        except (OSError, ValueError, zstandard.ZstdError):
            return None
        return contents if self._agrees_with_target(corpus, contents, should_stop) else None

    def _applies(self, contents: Contents, stored: set[str]) -> bool:
        return (
            contents.key == self._key
            and bool(contents.names)
            and coverage_map.starts_with(contents.modules, self._modules)
            and contents.plug_ins == self._stamps(contents.modules)
            and stored.issuperset(contents.names)
        )

    def _stamps(self, modules: ModuleMap) -> list[tuple[int, int]]:
        found = (os.stat(module.path) for module in modules[len(self._modules) :])
        return [(status.st_size, status.st_mtime_ns) for status in found]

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
        return bool(agreeing) and agreeing >= len(result.outcomes) - 1
