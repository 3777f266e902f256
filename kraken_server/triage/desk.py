"""Takes one build's faults as they arrive, and files them beside the fuzzing."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from kraken_server.executor.arena import ArenaReader
from kraken_server.executor.records import BatchResult, Fault, Target
from kraken_server.models import Bug, Build
from kraken_server.threads import in_thread
from kraken_server.triage.chores import Chores
from kraken_server.triage.examiner import Diagnosis, Examiner
from kraken_server.triage.ledger import Ledger
from kraken_server.triage.recheck import Recheck
from kraken_server.triage.replayer import Replayer
from kraken_server.triage.screener import Screener
from kraken_server.triage.sighting import Sighting, sight

_IDLE_S = 0.2
_STRAY_WAIT_S = 5  # for a twin to find the cause of a crash that would not recur


class Desk:
    def __init__(
        self,
        target: Target,
        build: Build,
        ledger: Ledger,
        arena: ArenaReader,
        seeds: Iterable[Callable[[], bytes | None]],
        leaks: bool,
    ) -> None:
        self._build = build
        self._ledger = ledger
        ledger.build = build
        self._replays_end = math.inf
        self._replayer = replayer = Replayer(target, lambda: time.monotonic() >= self._replays_end)
        replayer.can_check_leaks = self._wants_leaks = leaks
        self._examiner = Examiner(replayer, build, ledger.rules)
        screened = [i for i, each in enumerate(build.variants) if i or "leak" in each.sanitizers]
        self._screener = Screener(replayer, screened, arena, seeds)
        self._chores = Chores(replayer, self._examiner, self._screener, ledger, build)
        self._recheck = Recheck(replayer, ledger, build, lambda fault: self._triage(fault, None))
        self._faults: deque[Fault] = deque()
        self._strays: deque[tuple[float, Diagnosis, int]] = deque()
        self._bug_by_key: dict[int, str] = {}
        self._uncounted: Counter[int] = Counter()
        self._news = asyncio.Event()
        self.is_seeding = True  # the seeds' own crashes come first
        self._is_closing = False
        self._task = asyncio.create_task(self._work())

    @property
    def leak_check_failed(self) -> bool:
        return self._wants_leaks and not self._replayer.can_check_leaks

    def receive(self, result: BatchResult) -> None:
        for fault in result.faults:
            self._faults.append(fault)
            self._screener.skip(fault.data)
            self._news.set()
        self._uncounted.update(result.fault_hits)
        for key in result.fault_hits:
            self._count(key)

    def screen(self, seeds: Iterable[Callable[[], bytes | None]]) -> None:
        self._screener.add(seeds)

    def check(self) -> None:
        """Raises if triage has failed."""
        if self._task.done():
            self._task.result()

    def hurry(self, seconds: float) -> None:
        """After so long, crashes are filed without replays, and the rest is left undone."""
        self._replays_end = min(self._replays_end, time.monotonic() + seconds)

    async def close(self, file_waiting: bool = True) -> None:
        if not file_waiting:
            self._faults.clear()
            self.hurry(0)
        self._is_closing = True
        self._news.set()
        try:
            await self._task
        finally:
            await in_thread(self._replayer.close)

    async def _work(self) -> None:
        while True:
            self._news.clear()
            self._examiner.rules = self._ledger.rules
            self._settle_strays(time.monotonic() - _STRAY_WAIT_S)
            if self._recheck.has_work:
                await self._recheck.step()
            elif self._faults:
                fault = self._faults.popleft()
                await self._triage(fault, fault.key)
            elif self._may_do_chores() and (faults := await self._chores.step()) is not None:
                for fault in faults:
                    await self._triage(fault, None)
            elif self._is_closing and not self._news.is_set():
                self._settle_strays(math.inf)
                return
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), _IDLE_S)

    def _may_do_chores(self) -> bool:
        is_due = self._is_closing or (self._chores.has_credit and not self.is_seeding)
        return is_due and self._replayer.may_go_on

    async def _triage(self, fault: Fault, key: int | None) -> None:
        """Workers count their faults under a key. One that triage itself met has none."""
        for sighting in await in_thread(sight, fault, self._replayer.symbolizer):
            for stranger in await self._file(sighting, key):
                await self._file(stranger, None)

    async def _file(self, sighting: Sighting, key: int | None) -> list[Sighting]:
        """Returns the other bugs that the input showed on other variants."""
        if bug := self._ledger.recognise(sighting):
            self._credit(bug, sighting, key, is_new=False)
            return []
        kin, strangers = await in_thread(self._examiner.compare_variants, sighting)
        if diagnosis := await in_thread(self._examiner.examine, kin[0], kin[1:]):
            is_stray = diagnosis.sighting.is_wild and not diagnosis.evidence.reproduction.crashes
            if is_stray and key and self._build.variants[1:]:
                self._strays.append((time.monotonic(), diagnosis, key))
            else:
                self._enter(diagnosis, sighting, key)
        return strangers

    def _settle_strays(self, before: float) -> None:
        """Damage that one run does to the fast build's memory can crash any later run."""
        while self._strays and self._strays[0][0] < before:
            _, diagnosis, key = self._strays.popleft()
            if bug := self._ledger.corrupter():
                self._credit(bug, diagnosis.sighting, key, is_new=False)
            else:
                self._enter(diagnosis, diagnosis.sighting, key)

    def _enter(self, diagnosis: Diagnosis, sighting: Sighting, key: int | None) -> None:
        known = len(self._ledger)
        bug = self._ledger.file(diagnosis)
        self._credit(bug, sighting, key, is_new=len(self._ledger) > known)

    def _credit(self, bug: Bug, sighting: Sighting, key: int | None, is_new: bool) -> None:
        self._ledger.samples.keep(bug, sighting)
        self._bug_by_key[key or sighting.fault.key] = bug.id
        if key:
            self._uncounted[key] -= is_new  # a new bug has one hit
            self._count(key)
        elif not is_new:
            self._ledger.count(bug.id, 1)

    def _count(self, key: int) -> None:
        if key in self._bug_by_key and self._uncounted[key] > 0:
            self._ledger.count(self._bug_by_key[key], self._uncounted.pop(key))
