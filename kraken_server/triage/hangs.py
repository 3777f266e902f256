"""Gives the whole time limit to runs that were cut short, to tell hangs from slow inputs.

The engine gives some of them a second try itself, but slow inputs can use up its time for that.
"""

import time
from collections import Counter

from kraken_server.ipc.records import Fault
from kraken_server.triage.bugs import BugTracker
from kraken_server.triage.crash import symbolise_fault
from kraken_server.triage.dedup import signature_of
from kraken_server.triage.verify import Replayer
from kraken_server.triage.waiting_options import WaitingOptions
from kraken_server.util.threads import in_thread

_MOST_WAITING = 128
_CORE_SHARE = 0.03  # the part of one core's time that these replays may take
_FIRST_CREDIT_S = 5.0


class SuspectedHangs:
    """A queue of inputs that were cut short, which are replayed within a small time budget."""

    def __init__(
        self,
        replayer: Replayer,
        tracker: BugTracker,
        hits: Counter[int],
        waiting_options: WaitingOptions,
    ) -> None:
        """`hits` counts the runs that were cut short, by the key of the place where they were."""
        self._replayer = replayer
        self._tracker = tracker
        self._hits = hits
        self._waiting_options = waiting_options
        self._waiting: list[Fault] = []
        self._tries = Counter[int]()  # the number of replays for each fault key
        self._started = time.monotonic()
        self._spent_s = 0.0

    @property
    def has_work(self) -> bool:
        """Whether an input is waiting and the budget has time for it."""
        credit_s = _FIRST_CREDIT_S + _CORE_SHARE * (time.monotonic() - self._started)
        return bool(self._waiting) and self._spent_s < credit_s

    def add(self, fault: Fault) -> None:
        """Queues an input. A full queue drops the oldest from the place that has the most."""
        self._waiting.append(fault)
        if len(self._waiting) > _MOST_WAITING:
            commonest = Counter(each.key for each in self._waiting).most_common(1)[0][0]
            self._waiting.remove(next(each for each in self._waiting if each.key == commonest))

    async def step(self) -> list[Fault]:
        """Replays an input from the place with the fewest tries, and returns its fault, if any."""
        suspect = min(self._waiting, key=lambda f: (self._tries[f.key], -self._hits[f.key]))
        started = time.monotonic()
        try:
            crash, *_ = await in_thread(symbolise_fault, suspect, self._replayer.symbolizer)
            known = self._tracker.find(signature_of(crash, self._tracker.rules))
            is_known = known and known.last_seen_in == self._tracker.build.id
            data = self._waiting_options.without_waiting(suspect.data)
            seen = None if is_known else await in_thread(self._replayer.replay, 0, data)
        finally:
            self._spent_s += time.monotonic() - started
        self._tries[suspect.key] += 1
        self._waiting = [each for each in self._waiting if each is not suspect]
        return [seen[0].fault] if seen else []
