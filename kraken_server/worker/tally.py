"""Holds back a worker's reports while they have nothing in them but counts.

The daemon hears every worker, so the more there are, the longer each waits.
"""

import time
from collections import Counter

from msgspec.structs import replace

from kraken_server.executor.records import COUNTS, BatchResult
from kraken_server.worker.messages import Report

_WAIT_PER_WORKER_S = 0.004
_LONGEST_WAIT_S = 0.4


class Tally:
    def __init__(self) -> None:
        self.held = Counter[str]()
        self._since = time.monotonic()

    def restart_clock(self) -> None:
        """Time spent paused or starting up is not part of the next report."""
        self._since = time.monotonic()

    def hold(self, result: BatchResult, degree: int) -> bool:
        """Returns false, and takes nothing, if the result should be reported now."""
        is_due = time.monotonic() - self._since >= min(_LONGEST_WAIT_S, degree * _WAIT_PER_WORKER_S)
        if is_due or result.finds or result.fault_hits or result.exits:
            return False
        self.held.update(_counts_of(result))
        return True

    def report(self, entries: list[int], result: BatchResult, entry_count: int) -> Report:
        """With all that was held back."""
        self.held.update(_counts_of(result))
        whole, self.held = replace(result, **self.held), Counter()
        before, self._since = self._since, time.monotonic()
        return Report(entries if result.finds else [], whole, self._since - before, entry_count)


def _counts_of(result: BatchResult) -> dict[str, int]:
    return {name: getattr(result, name) for name in COUNTS}
