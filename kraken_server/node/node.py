"""Keeps the right number of workers running, and passes finds between them and the manager."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import numpy as np

from kraken_server.errors import KrakenError
from kraken_server.executor.arena import Arena
from kraken_server.executor.features import joined
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import Find, Target
from kraken_server.node.budget import RunBudget
from kraken_server.node.process import WorkerProcess, start_worker
from kraken_server.strategy.controller import Controller, Decision, Epoch
from kraken_server.worker.messages import Failed, Lease, Loaded, Report, Start, Stop, Update

log = logging.getLogger(__name__)

_RESTART_DELAYS_S = (0.1, 0.5, 2.0, 5.0)  # after these, a worker that does no work fails the node
_STOP_LIMIT_S = 5


class Upstream(Protocol):
    """What a node needs from its campaign's manager."""

    @property
    def layout(self) -> Layout: ...

    def adopt(self, layout: Layout) -> None: ...

    def receive(self, report: Report) -> list[Find]:
        """Returns the finds that are new, which become the next entries."""


class Node:
    def __init__(
        self,
        target: Target,
        arena: Arena,
        manager: Upstream,
        controller: Controller,
        *,
        rng: np.random.Generator,
        budget: RunBudget | None,
        on_degree: Callable[[Decision], None],
    ) -> None:
        self._target = target
        self._arena = arena
        self._manager = manager
        self._controller = controller
        self._rng = rng
        self._budget = budget
        self._on_degree = on_degree
        self._degree = 0
        self._slots: dict[int, asyncio.Task[None]] = {}
        self._workers: dict[int, WorkerProcess] = {}
        self._runs = self._new = self._collisions = 0
        self._ceiling: int | None = None
        self._epoch_end = 0.0
        self._error: BaseException | None = None

    def steer(self, ceiling: int) -> None:
        """Called several times a second. Raises if workers cannot be kept running."""
        if self._error:
            raise self._error
        now = asyncio.get_running_loop().time()
        if self._ceiling is None or self._degree == self._ceiling == 1 < ceiling:
            decision = self._controller.begin(ceiling)
        elif ceiling < self._degree:
            decision = Decision(ceiling, "other campaigns need the cores")
        elif now >= self._epoch_end:
            decision = self._controller.decide(self._epoch(), ceiling)
        else:
            return
        self._ceiling = ceiling
        self._epoch_end = now + self._controller.epoch_s
        self._runs = self._new = self._collisions = 0
        self._resize(decision)

    async def close(self, reason: str) -> None:
        """Each worker reports its last batch before it goes."""
        self._resize(Decision(0, reason))
        if tasks := list(self._slots.values()):
            _, stuck = await asyncio.wait(tasks, timeout=_STOP_LIMIT_S)
            for task in stuck:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _epoch(self) -> Epoch:
        old = max(0, self._runs - self._new - self._collisions)
        speed = sum(worker.speed for worker in self._workers.values())
        return Epoch(self._degree, self._new, old, self._collisions, speed)

    def _resize(self, decision: Decision) -> None:
        """The youngest workers are the first to go, so the first worker stays to the end."""
        if decision.degree == self._degree:
            return
        self._degree = decision.degree
        self._on_degree(decision)
        self._broadcast()
        for slot, worker in self._workers.items():
            if slot >= self._degree:
                worker.send(Stop())
        for slot in range(self._degree):
            if slot not in self._slots:
                self._slots[slot] = asyncio.create_task(self._keep_filled(slot))

    async def _keep_filled(self, slot: int) -> None:
        failures = 0
        try:
            while slot < self._degree:
                try:
                    await self._run_worker(slot)
                    failures = 0
                except KrakenError as error:
                    if failures == len(_RESTART_DELAYS_S):
                        raise
                    log.warning("Worker %d is restarting. %s", slot, error.cause)
                    await self._pause(slot, _RESTART_DELAYS_S[failures])
                    failures += 1
        except Exception as error:
            self._error = error
        finally:
            del self._slots[slot]

    async def _pause(self, slot: int, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while slot < self._degree:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)

    async def _run_worker(self, slot: int) -> None:
        """Raises if the worker ended without having done any work."""
        failed = Failed("A worker died as it started.", "Check that the machine has memory.", "")
        async with start_worker(self._arena.descriptor) as worker:
            if slot >= self._degree:
                return
            self._workers[slot] = worker
            try:
                seed = int(self._rng.integers(2**63))
                leased = self._budget is not None
                update = Update(self._arena.length, self._degree, self._manager.layout)
                worker.send(Start(self._target, slot, seed, self._arena.descriptor, leased, update))
                self._renew_leases()
                while message := await worker.receive():
                    if isinstance(message, Failed):
                        failed = message
                    else:
                        self._handle(slot, worker, message)
            finally:
                del self._workers[slot]
                self._settle(worker, 0)
        if not worker.runs and slot < self._degree:
            raise KrakenError(failed.cause, failed.remedy, failed.stderr)

    def _handle(self, slot: int, worker: WorkerProcess, message: Report | Loaded) -> None:
        if isinstance(message, Loaded):
            self._manager.adopt(message.layout)
            self._broadcast(self._manager.layout)
            return
        result = message.result
        new = self._manager.receive(message)
        if result.finds:
            self._arena.claim(joined(find.regions for find in result.finds), slot)
        for find in new:
            self._arena.append(find)
        worker.runs += result.runs
        self._runs += result.runs
        found, kept = (sum(f.replaces is None for f in finds) for finds in (result.finds, new))
        self._new += kept
        self._collisions += found - kept
        if new:
            self._broadcast()
        self._settle(worker, result.runs)

    def _broadcast(self, layout: Layout | None = None) -> None:
        for worker in self._workers.values():
            worker.send(Update(self._arena.length, self._degree, layout))

    def _settle(self, worker: WorkerProcess, runs: int) -> None:
        if self._budget:
            self._budget.settle(worker.lease, runs)
            worker.lease = 0
            self._renew_leases()

    def _renew_leases(self) -> None:
        for worker in self._workers.values():
            if self._budget and not worker.lease:
                worker.lease = self._budget.lease(self._degree)
                if worker.lease:
                    worker.send(Lease(worker.lease))
