"""Measures one epoch at one degree."""

from collections.abc import Sequence
from copy import copy

from kraken_server.node.slot import Slot
from kraken_server.strategy.controller import Epoch

# A worker that is silent for so long, because it is starved or its runs hang, counts as idle.
_LONGEST_WAIT_S = 15


class Meter:
    def __init__(self, slots: Sequence[Slot], now: float) -> None:
        self._slots = slots
        self._since = now
        self._before: list[Slot] | None = None

    def read(self, epoch_s: float, now: float) -> Epoch | None:
        """The epoch, once it is over. It starts when every worker is under way."""
        if self._before is None:
            if self._have_all_reported(now):
                self._before, self._since = list(map(copy, self._slots)), now
            return None
        if now - self._since < epoch_s or not self._have_all_reported(now):
            return None
        pairs = list(zip(self._slots, self._before, strict=True))
        new = sum(slot.new - was.new for slot, was in pairs)
        collisions = sum(slot.collisions - was.collisions for slot, was in pairs)
        runs = sum(slot.runs - was.runs for slot, was in pairs)
        # Each over its own reports, so that it does not matter where batches begin and end.
        spans = [(slot, was, slot.busy_s - was.busy_s) for slot, was in pairs]
        throughput = sum((slot.work - was.work) / span for slot, was, span in spans if span)
        cpus = sum((slot.cpu_ns - was.cpu_ns) / 1e9 / span for slot, was, span in spans if span)
        self._before, self._since = list(map(copy, self._slots)), now
        speed = sum(slot.lifetime_speed for slot in self._slots)
        old = max(0, runs - new - collisions)
        return Epoch(len(self._slots), new, old, collisions, speed, throughput, cpus)

    def _have_all_reported(self, now: float) -> bool:
        overdue = now - self._since > _LONGEST_WAIT_S
        return overdue or all(slot.reported_at > self._since for slot in self._slots)
