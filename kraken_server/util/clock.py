"""A stopwatch that leaves out the time for which this process was suspended."""

import threading
import time
from functools import cache

_LONGEST_GAP_S = 3.0
_READ_INTERVAL_S = 0.5


class _Clock:
    """A monotonic clock that stands still while the process is suspended.

    A thread reads it often, so a long gap between two readings means that nothing ran.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = time.monotonic()
        self.suspended_s = 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def read(self) -> float:
        """Returns the time in seconds, less all suspensions so far."""
        with self._lock:
            before, self._last = self._last, time.monotonic()
            if self._last - before > _LONGEST_GAP_S:
                self.suspended_s += self._last - before
            return self._last - self.suspended_s

    def _watch(self) -> None:
        while True:
            time.sleep(_READ_INTERVAL_S)
            self.read()


_clock = cache(_Clock)


class Stopwatch:
    """Measures elapsed time, leaving out any time for which the process was suspended."""

    def __init__(self) -> None:
        self._last, self._suspended_s = _clock().read(), _clock().suspended_s
        self.had_gap = False  # whether the process was suspended during the last lap

    def peek(self) -> float:
        """Returns the seconds since the current lap began."""
        return _clock().read() - self._last

    def lap(self) -> float:
        """Starts a new lap, and returns the length of the last one in seconds."""
        before, self._last = self._last, _clock().read()
        earlier_s, self._suspended_s = self._suspended_s, _clock().suspended_s
        self.had_gap = self._suspended_s > earlier_s
        return max(0, self._last - before)
