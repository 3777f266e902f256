"""The triage that runs when no fault is waiting, within a small share of one core."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from kraken_server.corpus.option_filter import OptionFilter
from kraken_server.ipc.parts import plain
from kraken_server.ipc.records import Fault
from kraken_server.ipc.shared_corpus import SharedCorpusReader
from kraken_server.models import Bug
from kraken_server.triage.bugs import BugTracker
from kraken_server.triage.dedup import signature_of
from kraken_server.triage.minimise import Minimiser
from kraken_server.triage.verify import CrashVerifier, Replayer
from kraken_server.util.threads import in_thread

_INPUTS_AT_ONCE = 64
_CORE_SHARE = 0.15  # the part of one core's time that background work may take
_MOST_CREDIT_S = 3.0  # the most unused time that it can save up
_SLICE_S = 0.2  # The minimiser pauses after this long, so that new faults get their turn.


class SanitizerReplay:
    """Runs every seed and corpus entry once on each variant that sees more than fuzzing does.

    Those are the sanitized builds, and the fast build itself if it can check for leaks, which is
    too slow to do in every run.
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
        self._seeds = deque(seeds)  # The shared corpus lacks the seeds that add no coverage.
        self._filter = OptionFilter(replayer.variants[0])
        self._next_entry = 0
        self._seen_hashes: set[int] = set()
        self._waiting: dict[int, list[bytes]] = {variant: [] for variant in variants}

    @property
    def has_work(self) -> bool:
        """Whether some input has yet to be run on some variant."""
        has_more = bool(self._seeds) or self._next_entry < self._shared_corpus.length
        return bool(self._waiting) and (has_more or any(self._waiting.values()))

    def add(self, seeds: Iterable[Callable[[], bytes | None]]) -> None:
        """Queues more seeds, each given as a function that reads it."""
        if self._waiting:
            self._seeds += seeds

    def skip(self, data: bytes) -> None:
        """Leaves out an input that triage has already."""
        self._seen_hashes.add(hash(data))

    def work(self) -> list[Fault]:
        """Runs a batch on the variant that is furthest behind, and returns crashes. It blocks."""
        if not any(self._waiting.values()):
            inputs = self._take()
            self._waiting = {variant: list(inputs) for variant in self._waiting}
        variant, inputs = max(self._waiting.items(), key=lambda item: len(item[1]))
        if not inputs:
            return []
        count, crashes = self._replayer.check_inputs(variant, inputs)
        del inputs[:count]
        return crashes

    def _take(self) -> list[bytes]:
        inputs = []
        for _ in range(_INPUTS_AT_ONCE):
            if self._seeds:
                data = self._seeds.popleft()()
                data = data and self._filter.apply(data)
            elif self._next_entry < self._shared_corpus.length:
                data = self._shared_corpus.data(self._next_entry)
                self._next_entry += 1
            else:
                break
            if data is not None and hash(data) not in self._seen_hashes:
                self.skip(data)
                inputs.append(data)
        return inputs


class BackgroundTriage:
    """Takes turns at three tasks: reviewing samples, replaying on sanitizers, and minimising."""

    def __init__(
        self,
        replayer: Replayer,
        verifier: CrashVerifier,
        sanitizer_replay: SanitizerReplay,
        tracker: BugTracker,
    ) -> None:
        self._replayer = replayer
        self._verifier = verifier
        self._sanitizer_replay = sanitizer_replay
        self._tracker = tracker
        self._variants = [variant.name for variant in tracker.build.variants]
        self._samples: deque[Callable[[], bytes]] = deque()
        self._is_reviewing = False
        self._minimising: tuple[Bug, Minimiser] | None = None
        self._credit_s = _MOST_CREDIT_S
        self._clock = time.monotonic()
        self._turn = 0

    @property
    def has_credit(self) -> bool:
        """Whether its share of time has any left. Reading this adds the time earned meanwhile."""
        before, self._clock = self._clock, time.monotonic()
        self._credit_s = min(_MOST_CREDIT_S, self._credit_s + _CORE_SHARE * (self._clock - before))
        return self._credit_s > 0

    async def step(self) -> list[Fault] | None:
        """Does a slice of one task. Returns the faults that it met, or None if it had no work."""
        started = time.monotonic()
        tasks = [self._review_samples, self._replay_on_sanitizers, self._minimise]
        try:
            for _ in tasks:  # They take turns, so that a long one does not starve the others.
                self._turn = (self._turn + 1) % len(tasks)
                if (faults := await tasks[self._turn]()) is not None:
                    return faults
            return None
        finally:
            self._credit_s -= time.monotonic() - started

    async def _replay_on_sanitizers(self) -> list[Fault] | None:
        replay = self._sanitizer_replay
        return await in_thread(replay.work) if replay.has_work else None

    async def _review_samples(self) -> list[Fault] | None:
        """Replays the next of the bugs' samples, which new deduplication rules may tell apart."""
        if self._tracker.wants_review:
            self._tracker.wants_review = False
            readers = await in_thread(self._tracker.samples.readers, self._tracker.all())
            self._samples = deque(readers)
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
        is_smaller = minimiser.has_shrunk or len(plain(best.fault.data)) < bug.input_size
        if is_smaller or title != bug.title:
            smaller = await in_thread(self._verifier.verify, best)
        if await in_thread(lambda: self._replayer.may_go_on):
            self._tracker.finish_minimising(bug, smaller)

    async def _begin_minimising(self, bug: Bug, data: bytes) -> None:
        """Starts to minimise a bug. If this build does not show it, it waits for the next start."""
        if bug.variant not in self._variants:
            return
        variant, rules = self._variants.index(bug.variant), self._tracker.rules
        seen = await in_thread(self._replayer.replay, variant, data) or []
        for crash in seen:
            if self._tracker.leads_to(signature_of(crash, rules), bug):
                self._minimising = bug, Minimiser(self._replayer, crash, rules)
