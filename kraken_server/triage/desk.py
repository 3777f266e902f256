"""Takes one build's faults as they arrive, and files them beside the fuzzing."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, Protocol

from kraken_server.errors import KrakenError
from kraken_server.executor.arena import ArenaReader
from kraken_server.executor.records import BatchResult, Fault, Target
from kraken_server.executor.wire import Outcome
from kraken_server.health import TRIAGE_FAILING
from kraken_server.models import Bug, Build, Notice
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.changes import Changes
from kraken_server.threads import in_thread
from kraken_server.triage import notices
from kraken_server.triage.backlog import RETRY_DELAYS_S, Backlog, Waiting
from kraken_server.triage.chores import Chores
from kraken_server.triage.examiner import Diagnosis, Examiner
from kraken_server.triage.ledger import Ledger
from kraken_server.triage.recheck import Recheck
from kraken_server.triage.replayer import Replayer
from kraken_server.triage.screener import Screener
from kraken_server.triage.sighting import Sighting, sight
from kraken_server.triage.suspects import SuspectedHangs

_IDLE_S = 0.2
_STRAY_WAIT_S = 5  # for a twin to find the cause of a crash that would not recur
_MOST_EXITS = 5  # places that get a warning


class Records(Protocol):
    """What triage needs of a campaign's journal."""

    changes: Changes
    store: CampaignWriter

    def set_notice(self, notice: Notice, applies: bool) -> None: ...

    def replace_notice(self, code: str, notice: Notice | None) -> None: ...


class _UnfinishedError(Exception):
    """Time is up, or the target has changed. The input stays on the disk for the next start."""


class _Stray(NamedTuple):
    since: float
    diagnosis: Diagnosis
    waiting: Waiting


class Desk:
    def __init__(
        self,
        target: Target,
        build: Build,
        ledger: Ledger,
        *,
        journal: Records,
        arena: ArenaReader,
        seeds: Iterable[Callable[[], bytes | None]],
        leaks: bool,
        has_changed: Callable[[], bool],
    ) -> None:
        """Once the target `has_changed`, the addresses in this build's faults mean nothing."""
        self._build = build
        self._ledger = ledger
        ledger.build = build
        self._journal = journal
        self._has_changed = has_changed
        self._replays_end = math.inf
        self._replayer = replayer = Replayer(
            target, lambda: time.monotonic() >= self._replays_end or has_changed()
        )
        replayer.can_check_leaks = self._wants_leaks = leaks
        self._examiner = Examiner(replayer, build, ledger.rules, target.environment)
        screened = [i for i, each in enumerate(build.variants) if i or "leak" in each.sanitizers]
        self._screener = Screener(replayer, screened, arena, seeds)
        self._chores = Chores(replayer, self._examiner, self._screener, ledger, build)
        self._recheck = Recheck(replayer, ledger, build, self._triage)
        self._backlog = Backlog(journal.store, build.id, lambda: journal.changes)
        self._strays: deque[_Stray] = deque()
        self._exits: list[Fault] = []
        self._exit_notices: set[Notice] = set()
        self._bug_by_key: dict[int, str] = {}
        self._uncounted: Counter[int] = Counter()
        self._suspects = SuspectedHangs(replayer, ledger, self._uncounted)
        self._errors: dict[str, KrakenError] = {}  # by the input, or the chore, that met them
        self._chore_failures = 0
        self._chores_resume_at = 0.0
        self._news = asyncio.Event()
        self.is_seeding = True  # the seeds' own crashes come first
        self._is_closing = False
        self._task = asyncio.create_task(self._work())

    @property
    def leak_check_failed(self) -> bool:
        return self._wants_leaks and not self._replayer.can_check_leaks

    @property
    def waiting_count(self) -> int:
        return len(self._backlog.names)

    def receive(self, result: BatchResult) -> None:
        for fault in result.faults:
            self._backlog.add(fault, fault.key)
            self._screener.skip(fault.data)
            self._news.set()
        for fault in result.suspected_hangs:
            self._suspects.add(fault)
        if len(self._exit_notices) < _MOST_EXITS:
            self._exits += result.exits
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

    async def close(self) -> None:
        self._is_closing = True
        self._backlog.retry_now()
        self._chores_resume_at = 0
        self._news.set()
        try:
            await self._task
        finally:
            await self._backlog.flush()
            await in_thread(self._replayer.close)
        if self._backlog.names:
            folder = self._journal.store.untriaged.folder
            self._journal.set_notice(notices.left_waiting(self._backlog.names, folder), True)

    async def _work(self) -> None:
        await self._backlog.resume()
        while True:
            self._news.clear()
            self._examiner.rules = self._ledger.rules
            self._settle_strays(time.monotonic() - _STRAY_WAIT_S)
            if not await in_thread(self._has_changed) and await self._step():
                continue
            if self._is_closing and not self._news.is_set():
                self._settle_strays(math.inf)
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _IDLE_S)

    async def _step(self) -> bool:
        """Does the most urgent piece of work. Returns false if there was none."""
        may_do_chores = time.monotonic() >= self._chores_resume_at
        if may_do_chores and self._recheck.has_work and await self._may_replay():
            return await self._try_chore(self._recheck_one)
        if waiting := await self._backlog.take():
            await self._take_up(waiting)
            return True
        return may_do_chores and await self._try_chore(self._next_chore)

    async def _may_replay(self) -> bool:
        return await in_thread(lambda: self._replayer.may_go_on)

    async def _recheck_one(self) -> bool:
        await self._recheck.step()
        return True

    async def _next_chore(self) -> bool:
        faults: list[Fault] | None = None
        if self._exits:
            await self._warn_of_exit()
            return True
        if self._suspects.has_work and await self._may_replay():
            faults = await self._suspects.step()
        elif (
            self._is_closing or (self._chores.has_credit and not self.is_seeding)
        ) and await self._may_replay():
            faults = await self._chores.step()
        for fault in faults or ():
            self._backlog.add(fault, None)
        return faults is not None

    async def _try_chore(self, chore: Callable[[], Awaitable[bool]]) -> bool:
        try:
            did_something = await chore()
        except _UnfinishedError:
            return True
        except KrakenError as error:
            delay_s = RETRY_DELAYS_S[: self._chore_failures + 1][-1]
            self._chores_resume_at = math.inf if self._is_closing else time.monotonic() + delay_s
            self._chore_failures += 1
            self._note_error("chores", error)
            return True
        if did_something:
            self._chore_failures = 0
            self._note_error("chores", None)
        return did_something

    async def _warn_of_exit(self) -> None:
        sighting, *_ = await in_thread(sight, self._exits[0], self._replayer.symbolizer)
        del self._exits[0]
        if len(self._exit_notices) < _MOST_EXITS:
            self._exit_notices.add(notice := notices.harness_exits(sighting, self._ledger.rules))
            self._journal.set_notice(notice, True)

    def _note_error(self, source: str, error: KrakenError | None) -> None:
        if error:
            self._errors[source] = error
        else:
            self._errors.pop(source, None)
        folder = self._journal.store.untriaged.folder
        failing = (notices.triage_failing(each, folder) for each in self._errors.values())
        self._journal.replace_notice(TRIAGE_FAILING, next(failing, None))

    async def _take_up(self, waiting: Waiting) -> None:
        try:
            if fault := await self._fault_of(waiting):
                await self._triage(fault, waiting)
        except _UnfinishedError:
            return
        except KrakenError as error:
            self._note_error(waiting.name, error)
            if not waiting.failures:
                await self._file_unreplayed(waiting)
            if not self._is_closing:
                self._backlog.postpone(waiting)
            return
        self._note_error(waiting.name, None)
        if not any(stray.waiting is waiting for stray in self._strays):
            self._backlog.finish(waiting)

    async def _fault_of(self, waiting: Waiting) -> Fault | None:
        """What an earlier run saw counts only if the input fails on no variant now."""
        if not waiting.is_resumed:
            return waiting.fault
        for variant in range(len(self._build.variants)):
            if seen := await in_thread(self._replayer.replay, variant, waiting.data):
                return seen[0].fault
        if not waiting.fault:
            if not await self._may_replay():
                raise _UnfinishedError
            folder = await self._backlog.keep_as_seed(waiting)
            self._journal.set_notice(notices.no_longer_failing(folder), True)
        return waiting.fault

    async def _file_unreplayed(self, waiting: Waiting) -> None:
        """A crash is a bug even while it cannot be replayed, as long as it can be named."""
        if waiting.fault and waiting.fault.outcome is Outcome.CRASHED:
            self._replayer.is_paused = True
            with suppress(KrakenError, _UnfinishedError):
                await self._triage(waiting.fault, waiting)
            self._replayer.is_paused = False

    async def _triage(self, fault: Fault, waiting: Waiting | None = None) -> None:
        for sighting in await in_thread(sight, fault, self._replayer.symbolizer):
            for stranger in await self._file(sighting, waiting):
                await self._file(stranger, None)

    async def _file(self, sighting: Sighting, waiting: Waiting | None) -> list[Sighting]:
        """Returns the other bugs that the input showed on other variants."""
        # Workers count their faults under a key. One that triage itself met has none.
        key = waiting.key if waiting else None
        if await in_thread(self._has_changed):
            raise _UnfinishedError
        if bug := self._ledger.recognise(sighting):
            self._credit(bug, sighting, key, is_new=False)
            return []
        kin, strangers = await in_thread(self._examiner.compare_variants, sighting)
        diagnosis = await in_thread(self._examiner.examine, kin[0], kin[1:])
        if await in_thread(self._has_changed) or not (diagnosis or await self._may_replay()):
            raise _UnfinishedError
        if not diagnosis:
            if sighting.fault.was_killed:
                self._journal.set_notice(notices.RUNS_KILLED, True)
            return strangers
        replays = diagnosis.evidence.reproduction
        is_stray = diagnosis.sighting.is_wild and not (replays.crashes or self._replayer.is_paused)
        if is_stray and waiting and key and self._build.variants[1:]:
            self._strays.append(_Stray(time.monotonic(), diagnosis, waiting))
        else:
            self._enter(diagnosis, sighting, key)
        return strangers

    def _settle_strays(self, before: float) -> None:
        """Damage that one run does to the fast build's memory can crash any later run."""
        while self._strays and self._strays[0].since < before:
            _, diagnosis, waiting = self._strays.popleft()
            if bug := self._ledger.corrupter():
                self._credit(bug, diagnosis.sighting, waiting.key, is_new=False)
            else:
                self._enter(diagnosis, diagnosis.sighting, waiting.key)
            self._backlog.finish(waiting)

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
