"""Holds back a worker's reports while they have nothing in them but counts.

The daemon hears every worker, so the more there are, the longer each waits.
"""

import time

from msgspec.structs import replace

from kraken_server.executor.records import BatchResult
from kraken_server.worker.messages import Report

_WAIT_PER_WORKER_S = 0.004
_LONGEST_WAIT_S = 0.4


class Tally:
    def __init__(self) -> None:
        self.runs = self._work = self._cpu_ns = 0
        self._since = time.monotonic()

    def restart_clock(self) -> None:
        """Time spent paused or starting up is not part of the next report."""
        self._since = time.monotonic()

    def hold(self, result: BatchResult, degree: int) -> bool:
        """Returns false, and takes nothing, if the result should be reported now."""
        is_due = time.monotonic() - self._since >= min(_LONGEST_WAIT_S, degree * _WAIT_PER_WORKER_S)
        if is_due or result.finds or result.fault_hits:
            return False
        self.runs += result.runs
        self._work += result.work
        self._cpu_ns += result.cpu_ns
        return True

    def report(self, entries: list[int], result: BatchResult) -> Report:
        """With all that was held back."""
        whole = replace(
            result,
            runs=result.runs + self.runs,
            work=result.work + self._work,
            cpu_ns=result.cpu_ns + self._cpu_ns,
        )
        self.runs = self._work = self._cpu_ns = 0
        before, self._since = self._since, time.monotonic()
        return Report(entries if result.finds else [], whole, self._since - before)
