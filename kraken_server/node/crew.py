"""Keeps the first so many slots filled with running workers.

A worker that is no longer wanted is paused, so that it can be back at once. It is stopped only
after a long pause, to free its memory.
"""

import asyncio
import signal
import time
from contextlib import suppress
from typing import Protocol

from kraken_server.clock import Stopwatch
from kraken_server.errors import KrakenError
from kraken_server.node.process import WorkerProcess, start_worker
from kraken_server.node.slot import Slot
from kraken_server.worker.messages import Failed, Progress, Restarted

_RESTART_DELAYS_S = (0.1, 0.5, 2.0, 5.0)  # after these, a worker that cannot start fails the node
_STEADY_S = 10  # a worker that has lived so long is replaced at once
_LONGEST_SILENCE_S = 10
_LONGEST_PAUSE_S = 300
_STOP_LIMIT_S = 5


class Employer(Protocol):
    def greet(self, slot: Slot, worker: WorkerProcess) -> None: ...

    def hear(self, slot: Slot, worker: WorkerProcess, message: Progress) -> None: ...

    def part_with(self, worker: WorkerProcess) -> None: ...

    def note_restart(self, slot: Slot, cause: str) -> None: ...


class Crew:
    def __init__(self, arena: int, employer: Employer) -> None:
        self._arena = arena
        self._employer = employer
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._error: BaseException | None = None
        self._stopwatch = Stopwatch()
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
        passed = self._stopwatch.lap()
        for slot in self.slots:
            if not (worker := slot.worker):
                continue
            worker.silent_s += passed
            if worker.silent_s > _LONGEST_SILENCE_S:
                worker.abandon()
            elif slot.paused_at and time.monotonic() - slot.paused_at > _LONGEST_PAUSE_S:
                worker.dismiss()

    def dismiss_all(self) -> None:
        """Each reports its last batch before it goes. Those that are wanted are replaced."""
        for slot in self.slots:
            if slot.worker:
                slot.worker.dismiss()

    async def close(self) -> None:
        self.resize(0)
        self.dismiss_all()
        if tasks := list(self._tasks.values()):
            _, stuck = await asyncio.wait(tasks, timeout=_STOP_LIMIT_S)
            for task in stuck:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_filled(self, slot: Slot) -> None:
        deaths = failures = 0
        try:
            while slot.is_wanted:
                started = time.monotonic()
                try:
                    cause = await self._run_worker(slot)
                    failures = 0
                except KrakenError as error:
                    if failures == len(_RESTART_DELAYS_S):
                        raise
                    cause = error.cause
                    failures += 1
                if cause and slot.is_wanted:
                    self._employer.note_restart(slot, cause)
                    deaths = 0 if time.monotonic() - started > _STEADY_S else deaths
                    await _wait_while_wanted(slot, _RESTART_DELAYS_S[: deaths + 1][-1])
                    deaths += 1
        except Exception as error:
            self._error = error
        finally:
            del self._tasks[slot.index]

    async def _run_worker(self, slot: Slot) -> str | None:
        """Says why it ended, if it was not asked to. Raises if it could not work at all."""
        failed = Failed("A worker died as it started.", "Check that the machine has memory.", "")
        async with start_worker(self._arena) as worker:
            if not slot.is_wanted:
                return None
            slot.worker = worker
            try:
                self._employer.greet(slot, worker)
                while message := await worker.receive():
                    if isinstance(message, Failed):
                        failed = message
                    elif isinstance(message, Restarted):
                        self._employer.note_restart(slot, "Its forkserver died or froze.")
                    elif isinstance(message, Progress):
                        self._employer.hear(slot, worker, message)
            finally:
                slot.worker = None
                self._employer.part_with(worker)
        if worker.is_dismissed or not slot.is_wanted:
            return None
        if worker.is_frozen:
            return "The worker froze."
        if worker.runs or worker.status == -signal.SIGKILL:
            return "The worker died."
        raise KrakenError(failed.cause, failed.remedy, failed.stderr)


async def _wait_while_wanted(slot: Slot, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while slot.is_wanted:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
