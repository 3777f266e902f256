"""Triage's work in the background, and the share of time that it may take."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from kraken_server.ipc.records import Fault
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.models import Bug, Build
from kraken_server.triage.bugs import BugTracker
from kraken_server.triage.dedup import signature_of
from kraken_server.triage.minimise import Minimiser
from kraken_server.triage.verify import CrashVerifier, Replayer
from kraken_server.util.threads import in_thread

_INPUTS_AT_ONCE = 64

_SHARE = 0.15  # of one core
_MOST_CREDIT_S = 3.0
_SLICE_S = 0.2  # after which new faults get their turn


class SanitizerReplay:
    """Runs every seed and find once on each variant that sees more than fuzzing does.

    Those are the twins, and the fast build itself if it can check for leaks, which is too slow to
    do in every run.
    """

    def __init__(
        self,
        replayer: Replayer,
        variants: Sequence[int],
        shared_corpus: SharedCorpusReader,
        seeds: Iterable[Callable[[], bytes | None]],
    ) -> None:
        self._replayer = replayer
        self._shared_corpus = shared_corpus
        self._seeds = deque(seeds)  # those that add no coverage are not in the arena
        self._next_entry = 0
        self._taken: set[int] = set()
        self._waiting: dict[int, list[bytes]] = {variant: [] for variant in variants}

    @property
    def has_work(self) -> bool:
        has_more = bool(self._seeds) or self._next_entry < self._shared_corpus.length
        return bool(self._waiting) and (has_more or any(self._waiting.values()))

    def add(self, seeds: Iterable[Callable[[], bytes | None]]) -> None:
        self._seeds += seeds if self._waiting else ()

    def skip(self, data: bytes) -> None:
        """For an input that triage has in hand already."""
        self._taken.add(hash(data))

    def work(self) -> list[Fault]:
        """Screens some inputs. Blocks."""
        if not any(self._waiting.values()):
            inputs = self._take()
            self._waiting = {variant: list(inputs) for variant in self._waiting}
        variant, inputs = max(self._waiting.items(), key=lambda item: len(item[1]))
        if not inputs:
            return []
        count, crashes = self._replayer.screen(variant, inputs)
        del inputs[:count]
        return crashes

    def _take(self) -> list[bytes]:
        inputs = []
        for _ in range(_INPUTS_AT_ONCE):
            if self._seeds:
                data = self._seeds.popleft()()
            elif self._next_entry < self._shared_corpus.length:
                data = self._shared_corpus.data(self._next_entry)
                self._next_entry += 1
            else:
                break
            if data is not None and hash(data) not in self._taken:
                self.skip(data)
                inputs.append(data)
        return inputs


class BackgroundTriage:
    def __init__(
        self,
        replayer: Replayer,
        verifier: CrashVerifier,
        sanitizer_replay: SanitizerReplay,
        tracker: BugTracker,
        build: Build,
    ) -> None:
        self._replayer = replayer
        self._verifier = verifier
        self._sanitizer_replay = sanitizer_replay
        self._tracker = tracker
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
        background = [self._review, self._screen, self._minimise]
        try:
            for _ in background:  # in turn, so that a long backlog of one does not starve another
                self._turn = (self._turn + 1) % len(background)
                if (faults := await background[self._turn]()) is not None:
                    return faults
            return None
        finally:
            self._credit_s -= time.monotonic() - started

    async def _screen(self) -> list[Fault] | None:
        return (
            await in_thread(self._sanitizer_replay.work)
            if self._sanitizer_replay.has_work
            else None
        )

    async def _review(self) -> list[Fault] | None:
        if self._tracker.wants_review:
            self._tracker.wants_review = False
            self._samples = deque(
                await in_thread(self._tracker.samples.readers, self._tracker.all())
            )
            self._is_reviewing = True
        if self._samples:
            faults = await in_thread(self._try_sample, self._samples[0])
            self._samples.popleft()
            return faults
        if self._is_reviewing:
            self._is_reviewing = False
            self._tracker.finish_review()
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
            if not (waiting := await self._tracker.next_to_minimise()):
                return None
            await self._begin_minimising(*waiting)
            return []
        bug, minimiser = self._minimising
        if await in_thread(minimiser.work, _SLICE_S):
            await self._finish_minimising(bug, minimiser)
        others, minimiser.others = minimiser.others, {}
        return [fault for signature, fault in others.items() if not self._tracker.find(signature)]

    async def _finish_minimising(self, bug: Bug, minimiser: Minimiser) -> None:
        self._minimising = None
        if minimiser.was_cut_short:
            return
        smaller = None
        best = minimiser.best
        title = signature_of(best, self._tracker.rules).title
        if len(best.fault.data) < bug.input_size or title != bug.title:
            smaller = await in_thread(self._verifier.verify, best)
        if await in_thread(lambda: self._replayer.may_go_on):
            self._tracker.finish_minimising(bug.id, bug.input_size, smaller)

    async def _begin_minimising(self, bug: Bug, data: bytes) -> None:
        """It waits for another start if this build does not show the bug."""
        if bug.variant not in self._variants:
            return
        variant, rules = self._variants.index(bug.variant), self._tracker.rules
        seen = await in_thread(self._replayer.replay, variant, data) or []
        for crash in seen:
            if (found := self._tracker.find(signature_of(crash, rules))) and found.id == bug.id:
                self._minimising = bug, Minimiser(self._replayer, crash, rules)
