"""Keeps the first so many slots filled with running workers.

A worker that is no longer wanted is paused, so that it can be back at once. It is stopped only
after a long pause, to free its memory.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Protocol

from kraken_server.errors import KrakenError
from kraken_server.node.process import WorkerProcess, start_worker
from kraken_server.node.slot import Slot
from kraken_server.worker.messages import Failed, Loaded, Report, Stop

log = logging.getLogger(__name__)

_RESTART_DELAYS_S = (0.1, 0.5, 2.0, 5.0)  # after these, a worker that does no work fails the node
_LONGEST_PAUSE_S = 300
_STOP_LIMIT_S = 5


class Employer(Protocol):
    def greet(self, slot: Slot, worker: WorkerProcess) -> None: ...

    def hear(self, slot: Slot, worker: WorkerProcess, message: Report | Loaded) -> None: ...

    def part_with(self, worker: WorkerProcess) -> None: ...


class Crew:
    def __init__(self, arena: int, employer: Employer) -> None:
        self._arena = arena
        self._employer = employer
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._error: BaseException | None = None
        self.degree = 0
        self.slots: list[Slot] = []

    @property
    def active(self) -> list[Slot]:
        return self.slots[: self.degree]

    def resize(self, degree: int) -> None:
        """The youngest workers are the first to pause, so the first worker is the last."""
        for slot in self.slots[degree : self.degree]:
            slot.paused_at = time.monotonic()
        self.degree = degree
        self.slots += map(Slot, range(len(self.slots), degree))
        for slot in self.active:
            slot.paused_at = None
            if slot.index not in self._tasks:
                self._tasks[slot.index] = asyncio.create_task(self._keep_filled(slot))

    def tend(self) -> None:
        """Raises if workers cannot be kept running."""
        if self._error:
            raise self._error
        for slot in self.slots[self.degree :]:
            if slot.worker and time.monotonic() - (slot.paused_at or 0) > _LONGEST_PAUSE_S:
                slot.worker.send(Stop())

    async def close(self) -> None:
        """Each worker reports its last batch before it goes."""
        self.resize(0)
        for slot in self.slots:
            if slot.worker:
                slot.worker.send(Stop())
        if tasks := list(self._tasks.values()):
            _, stuck = await asyncio.wait(tasks, timeout=_STOP_LIMIT_S)
            for task in stuck:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_filled(self, slot: Slot) -> None:
        failures = 0
        try:
            while slot.is_wanted:
                try:
                    await self._run_worker(slot)
                    failures = 0
                except KrakenError as error:
                    if failures == len(_RESTART_DELAYS_S):
                        raise
                    log.warning("Worker %d is restarting. %s", slot.index, error.cause)
                    await _wait_while_wanted(slot, _RESTART_DELAYS_S[failures])
                    failures += 1
        except Exception as error:
            self._error = error
        finally:
            del self._tasks[slot.index]

    async def _run_worker(self, slot: Slot) -> None:
        """Raises if the worker ended without having done any work."""
        failed = Failed("A worker died as it started.", "Check that the machine has memory.", "")
        async with start_worker(self._arena) as worker:
            if not slot.is_wanted:
                return
            slot.worker = worker
            try:
                self._employer.greet(slot, worker)
                while message := await worker.receive():
                    if isinstance(message, Failed):
                        failed = message
                    else:
                        self._employer.hear(slot, worker, message)
            finally:
                slot.worker = None
                self._employer.part_with(worker)
        if not worker.runs and slot.is_wanted:
            raise KrakenError(failed.cause, failed.remedy, failed.stderr)


async def _wait_while_wanted(slot: Slot, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while slot.is_wanted:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
