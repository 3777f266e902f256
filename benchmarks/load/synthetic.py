"""Workers that speak the real protocol at the real pace, but run nothing."""

import asyncio
import math
import os
import random
import time
from array import array
from contextlib import closing, suppress
from itertools import count

from msgspec.structs import replace

from kraken_server.ipc.records import BatchResult, Find
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.util.framing import HEADER, frame
from kraken_server.worker import messages
from kraken_server.worker.connection import ReportBuffer
from kraken_server.worker.loop import JOB_NS, JOBS_PER_BATCH

WORKERS = 256
BATCH_S = JOB_NS * JOBS_PER_BATCH / 1e9
_BATCHES_PER_HEARTBEAT = 25
_FIRST_EDGE = 1 << 20  # beyond the recorded program's own


class SyntheticWorkers:
    def __init__(self, recorded: list[Find], daemon: int) -> None:
        self._recorded = recorded
        self._daemon = daemon
        self._random = random.Random(1)
        self._made = 0
        self._first_length = 0
        self._known = [0] * WORKERS  # entries, to each worker
        self._sent: list[tuple[int, float]] = []  # the length that a find makes, and when
        self.shared_corpus: SharedCorpusReader | None = None
        self.finds_per_s = 0.0
        self.collision_share = 0.0
        self.delays: list[float] = []  # from a find's report until the last worker has it

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            start = await _receive(reader)
            assert isinstance(start, messages.Start)
            if not self.shared_corpus:
                self.shared_corpus = SharedCorpusReader(
                    os.open(f"/proc/{self._daemon}/fd/{start.shared_corpus}", os.O_RDONLY)
                )
                self._first_length = self.shared_corpus.length
            working = asyncio.create_task(self._work(start.slot, self.shared_corpus, writer))
            try:
                while not isinstance(await _receive(reader), messages.Stop):
                    pass
            finally:
                working.cancel()

    async def _work(
        self, slot: int, shared_corpus: SharedCorpusReader, writer: asyncio.StreamWriter
    ) -> None:
        buffer = ReportBuffer()
        for batch in count():
            if batch % _BATCHES_PER_HEARTBEAT == 0:
                writer.write(frame(messages.Alive()))
            self._learn(slot, shared_corpus.length)
            await asyncio.sleep(BATCH_S * self._random.uniform(0.9, 1.1))
            finds = math.floor(self.finds_per_s * BATCH_S / WORKERS + self._random.random())
            result = BatchResult(runs=8000, work=8000, finds=[self._find() for _ in range(finds)])
            if not buffer.hold(result, WORKERS):
                entries = [self._random.randrange(self._known[slot])] * JOBS_PER_BATCH
                writer.write(frame(buffer.report(entries, result, shared_corpus.length)))

    def _find(self) -> Find:
        """A recorded find, with one more edge that makes it new; or one that has been reported."""
        if self._made and self._random.random() < self.collision_share:
            number = self._random.randrange(self._made)
        else:
            number, self._made = self._made, self._made + 1
            self._sent.append((self._first_length + self._made, time.monotonic()))
        find = self._recorded[number % len(self._recorded)]
        features = array("I", [(_FIRST_EDGE + number) << 3]).tobytes() + find.features
        return replace(find, data=find.data + b"%d" % number, features=features, new_count=1, job=0)

    def _learn(self, slot: int, length: int) -> None:
        self._known[slot] = length
        if slot == 0:  # so delays are overstated by up to a batch
            everywhere, now = min(self._known), time.monotonic()
            self.delays += [now - sent for needed, sent in self._sent if needed <= everywhere]
            self._sent = [waiting for waiting in self._sent if waiting[0] > everywhere]


async def _receive(reader: asyncio.StreamReader) -> messages.ToWorker:
    (size,) = HEADER.unpack(await reader.readexactly(HEADER.size))
    message: messages.ToWorker = messages.decode_for_worker(await reader.readexactly(size))
    return message
