"""The places for workers in a pool, with their statistics."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kraken_server.ipc.records import Find
from kraken_server.models import Worker, WorkerState
from kraken_server.worker.messages import Report

if TYPE_CHECKING:
    from kraken_server.node.pool import WorkerProcess

_SMOOTHING_S = 2.0


@dataclass
class Slot:
    """One worker's place in the pool. Its statistics outlast any one worker process."""

    index: int
    worker: "WorkerProcess | None" = None
    paused_at: float | None = None
    runs: int = 0
    work: int = 0  # runs, each weighed by its cost
    cpu_ns: int = 0
    new: int = 0
    collisions: int = 0
    entries: int = 0  # the entries that it has added to the corpus
    imports: int = 0  # the entries of others that it has read
    busy_s: float = 0
    reported_at: float = 0
    recent_speed: float = 0

    @property
    def is_wanted(self) -> bool:
        """Whether the slot should have a running worker."""
        return self.paused_at is None

    @property
    def state(self) -> WorkerState:
        """The state that the API shows for the worker."""
        if not self.is_wanted:
            return WorkerState.PAUSED if self.worker else WorkerState.STOPPED
        return WorkerState.FUZZING if self.worker and self.worker.runs else WorkerState.STARTING

    @property
    def lifetime_speed(self) -> float:
        """The runs per second over all the time that the slot has fuzzed."""
        return self.runs / self.busy_s if self.busy_s else 0

    def describe(self, own_regions: dict[str, list[int]]) -> Worker:
        """Describes the worker for the API. `own_regions` are those that only it has reached."""
        return Worker(
            id=self.index,
            state=self.state,
            execs=self.runs,
            execs_per_s=round(self.recent_speed, 1) if self.state is WorkerState.FUZZING else 0,
            finds=self.new,
            collisions=self.collisions,
            imports=self.imports,
            unique_regions=sum(map(len, own_regions.values())),
            unique_region_indexes=own_regions,
        )

    async def wait_while_wanted(self, seconds: float) -> None:
        """Sleeps for that long, or until the slot is paused."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.is_wanted:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    def record(self, report: Report, new: list[Find]) -> None:
        """Counts a report of this slot's worker. `new` are the finds that the corpus kept."""
        result, seconds = report.result, report.seconds
        self.imports = max(self.imports, report.entry_count - self.entries)
        self.entries += len(new)
        found, added = (sum(f.replaces is None for f in finds) for finds in (result.finds, new))
        self.new += added
        self.collisions += found - added
        if seconds:
            kept = math.exp(-seconds / _SMOOTHING_S) if self.busy_s else 0
            self.recent_speed = kept * self.recent_speed + (1 - kept) * result.runs / seconds
        self.runs += result.runs
        self.work += result.work
        self.cpu_ns += result.cpu_ns
        self.busy_s += seconds
        self.reported_at = time.monotonic()
