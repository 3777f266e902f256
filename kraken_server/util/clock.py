"""Time that leaves out spells for which this process was stopped."""

import threading
import time
from functools import cache

_LONGEST_GAP_S = 3.0
_GLANCE_S = 0.5


class _Clock:
    """A thread looks at it often, so a long gap between looks means that nothing ran."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._last = time.monotonic()
        self.lost_s = 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    def read(self) -> float:
        with self._turn:
            before, self._last = self._last, time.monotonic()
            if self._last - before > _LONGEST_GAP_S:
                self.lost_s += self._last - before
            return self._last - self.lost_s

    def _watch(self) -> None:
        while True:
            time.sleep(_GLANCE_S)
            self.read()


_clock = cache(_Clock)


class Stopwatch:
    def __init__(self) -> None:
        self._last, self._lost_s = _clock().read(), _clock().lost_s
        self.had_gap = False  # in the last lap

    def peek(self) -> float:
        return _clock().read() - self._last

    def lap(self) -> float:
        before, self._last = self._last, _clock().read()
        self.had_gap, self._lost_s = _clock().lost_s > self._lost_s, _clock().lost_s
        return max(0, self._last - before)
