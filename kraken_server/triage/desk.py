"""Takes one build's faults as they arrive, and files them beside the fuzzing."""

import asyncio
import math
import time
from collections import Counter

from kraken_server.executor.records import BatchResult, Fault, Target
from kraken_server.threads import in_thread
from kraken_server.toolchain.clang import find_symbolizer
from kraken_server.triage.examiner import Examiner
from kraken_server.triage.ledger import Ledger
from kraken_server.triage.signature import kind_of
from kraken_server.triage.symbolizer import Symbolizer


class Desk:
    def __init__(self, target: Target, build: str, ledger: Ledger) -> None:
        self._build = build
        self._ledger = ledger
        self._replays_end = math.inf
        self._examiner = Examiner(target, Symbolizer(find_symbolizer()), self._is_out_of_time)
        self._faults: asyncio.Queue[Fault | None] = asyncio.Queue()
        self._bug_by_key: dict[int, str] = {}
        self._uncounted: Counter[int] = Counter()
        self._task = asyncio.create_task(self._work())

    def receive(self, result: BatchResult) -> None:
        for fault in result.faults:
            self._faults.put_nowait(fault)
        self._uncounted.update(result.fault_hits)
        for key in result.fault_hits:
            self._count(key)

    def check(self) -> None:
        """Raises if triage has failed."""
        if self._task.done():
            self._task.result()

    def hurry(self, seconds: float) -> None:
        """After so long, crashes are filed without replays."""
        self._replays_end = min(self._replays_end, time.monotonic() + seconds)

    async def close(self, file_waiting: bool = True) -> None:
        while not file_waiting and not self._faults.empty():
            self._faults.get_nowait()
        self._faults.put_nowait(None)
        try:
            await self._task
        finally:
            await in_thread(self._examiner.close)

    def _is_out_of_time(self) -> bool:
        return time.monotonic() >= self._replays_end

    async def _work(self) -> None:
        while fault := await self._faults.get():
            stack = await in_thread(self._examiner.stack, fault)
            bug = self._ledger.recognise(kind_of(fault), stack, len(fault.data))
            if not bug and (diagnosis := await in_thread(self._examiner.examine, fault)):
                known = len(self._ledger)
                bug = self._ledger.file(diagnosis, self._build)
                self._uncounted[fault.key] -= len(self._ledger) - known  # a new bug has one hit
            if bug:
                self._bug_by_key[fault.key] = bug
                self._count(fault.key)

    def _count(self, key: int) -> None:
        if key in self._bug_by_key and self._uncounted[key] > 0:
            self._ledger.count(self._bug_by_key[key], self._uncounted.pop(key))
