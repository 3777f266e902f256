"""Minimises a reproducer without letting it drift to another bug. All calls block."""

import time
from collections.abc import Callable, Iterator

from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import Fault
from kraken_server.triage import kinds
from kraken_server.triage.crash import Crash
from kraken_server.triage.dedup import Rules, Signature, crash_place, signature_of
from kraken_server.triage.verify import Replayer

_MOST_TRIES = 5000
_MOST_SECONDS = 15
# This is long enough to see the same loop. The result is then verified with the whole limit.
_HANG_LIMIT_MS = 50


def shrink(data: bytes, still_fails: Callable[[bytes], bool]) -> Iterator[None]:
    """Tries leaving out ever smaller pieces, and yields after each try."""
    size = -1
    while len(data) != size:
        size = len(data)
        for piece in (1 << power for power in reversed(range(size.bit_length()))):
            # A field of a few bytes need not start at a multiple of its length.
            stride = 1 if piece <= 4 and len(data) <= 64 else piece
            end = len(data)
            while end >= piece:
                candidate = data[: end - piece] + data[end:]
                if still_fails(candidate):
                    data, end = candidate, end - piece
                else:
                    end -= stride
                yield


class Minimiser:
    """Shrinks one crashing input in slices of time. `best` is the smallest crash so far."""

    def __init__(self, replayer: Replayer, start: Crash, rules: Rules) -> None:
        self.best = start
        self.was_cut_short = False
        self.others: dict[Signature, Fault] = {}  # other crashes that the smaller inputs caused
        self._replayer = replayer
        self._rules = rules
        self._place = crash_place(start, rules)
        self._tries = shrink(start.fault.data, self._still_fails)
        self._tries_left = _MOST_TRIES
        self._seconds_left: float = _MOST_SECONDS

    def work(self, seconds: float) -> bool:
        """Shrinks the input for about this long, and returns whether it has finished."""
        started = time.monotonic()
        for _ in self._tries:
            self._tries_left -= 1
            elapsed = time.monotonic() - started
            if self.was_cut_short or not self._tries_left or elapsed >= self._seconds_left:
                break
            if elapsed >= seconds:
                self._seconds_left -= elapsed
                return False
        return True

    def _still_fails(self, data: bytes) -> bool:
        # Only a hang that spins can be told from a slow run in so short a time.
        spins = self.best.kind == kinds.TIMEOUT and self.best.fault.loop
        limit_ms = _HANG_LIMIT_MS if spins else None
        self.was_cut_short = True  # This stays set if the replay raises an error.
        seen = self._replayer.replay(self.best.fault.variant, data, limit_ms)
        self.was_cut_short = seen is None
        for crash in seen or []:
            if crash_place(crash, self._rules) == self._place:
                self.best = crash
                return True
            if crash.fault.outcome is Outcome.CRASHED:
                self.others[signature_of(crash, self._rules)] = crash.fault
        return False
