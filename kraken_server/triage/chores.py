"""Triage's work in the background, and the share of time that it may take."""

import time
from collections import deque
from collections.abc import Callable

from kraken_server.executor.records import Fault
from kraken_server.models import Bug, Build
from kraken_server.threads import in_thread
from kraken_server.triage.examiner import Examiner
from kraken_server.triage.ledger import Ledger
from kraken_server.triage.minimiser import Minimiser
from kraken_server.triage.replayer import Replayer
from kraken_server.triage.screener import Screener

_SHARE = 0.15  # of one core
_MOST_CREDIT_S = 3.0
_SLICE_S = 0.2  # after which new faults get their turn


class Chores:
    def __init__(
        self,
        replayer: Replayer,
        examiner: Examiner,
        screener: Screener,
        ledger: Ledger,
        build: Build,
    ) -> None:
        self._replayer = replayer
        self._examiner = examiner
        self._screener = screener
        self._ledger = ledger
        self._variants = [variant.name for variant in build.variants]
        self._samples: deque[Callable[[], bytes]] = deque()
        self._is_reviewing = False
        self._minimising: tuple[Bug, Minimiser] | None = None
        self._credit_s = _MOST_CREDIT_S
        self._clock = time.monotonic()
        self._turn = 0

    @property
    def has_credit(self) -> bool:
        before, self._clock = self._clock, time.monotonic()
        self._credit_s = min(_MOST_CREDIT_S, self._credit_s + _SHARE * (self._clock - before))
        return self._credit_s > 0

    async def step(self) -> list[Fault] | None:
        """Does a little, and returns the faults that it met. None if there was nothing to do."""
        started = time.monotonic()
        chores = [self._review, self._screen, self._minimise]
        try:
            for _ in chores:  # in turn, so that a long backlog of one does not starve another
                self._turn = (self._turn + 1) % len(chores)
                if (faults := await chores[self._turn]()) is not None:
                    return faults
            return None
        finally:
            self._credit_s -= time.monotonic() - started

    async def _screen(self) -> list[Fault] | None:
        return await in_thread(self._screener.work) if self._screener.has_work else None

    async def _review(self) -> list[Fault] | None:
        if self._ledger.wants_review:
            self._ledger.wants_review = False
            self._samples = deque(await in_thread(self._ledger.samples.readers, self._ledger.all()))
            self._is_reviewing = True
        if self._samples:
            faults = await in_thread(self._try_sample, self._samples[0])
            self._samples.popleft()
            return faults
        if self._is_reviewing:
            self._is_reviewing = False
            self._ledger.finish_review()
        return None

    def _try_sample(self, read: Callable[[], bytes]) -> list[Fault]:
        try:
            data = read()
        except OSError:
            return []
        replays = (self._replayer.replay(variant, data) for variant in range(len(self._variants)))
        return [seen[0].fault for seen in replays if seen]

    async def _minimise(self) -> list[Fault] | None:
        if not self._minimising:
            if not (waiting := await self._ledger.next_to_minimise()):
                return None
            await self._begin_minimising(*waiting)
            return []
        bug, minimiser = self._minimising
        if await in_thread(minimiser.work, _SLICE_S):
            await self._finish_minimising(bug, minimiser)
        others, minimiser.others = minimiser.others, {}
        return [fault for signature, fault in others.items() if not self._ledger.find(signature)]

    async def _finish_minimising(self, bug: Bug, minimiser: Minimiser) -> None:
        self._minimising = None
        if minimiser.was_cut_short:
            return
        smaller = None
        best = minimiser.best
        title = best.signature(self._ledger.rules).title
        if len(best.fault.data) < bug.input_size or title != bug.title:
            smaller = await in_thread(self._examiner.examine, best)
        if await in_thread(lambda: self._replayer.may_go_on):
            self._ledger.finish_minimising(bug.id, bug.input_size, smaller)

    async def _begin_minimising(self, bug: Bug, data: bytes) -> None:
        """It waits for another start if this build does not show the bug."""
        if bug.variant not in self._variants:
            return
        variant, rules = self._variants.index(bug.variant), self._ledger.rules
        seen = await in_thread(self._replayer.replay, variant, data) or []
        for sighting in seen:
            if (found := self._ledger.find(sighting.signature(rules))) and found.id == bug.id:
                self._minimising = bug, Minimiser(self._replayer, sighting, rules)
