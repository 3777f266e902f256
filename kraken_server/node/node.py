"""Passes finds between a machine's workers and the manager, and shares out a budget of runs."""

import os
import time
from collections import defaultdict
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from kraken_server.executor.arena import Arena
from kraken_server.executor.features import joined
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import BatchResult, Find, Target
from kraken_server.models import Outcomes, Worker, WorkerState
from kraken_server.node.budget import RunBudget
from kraken_server.node.crew import Crew
from kraken_server.node.process import WorkerProcess
from kraken_server.node.slot import Slot
from kraken_server.text import printable
from kraken_server.worker.messages import Faults, Lease, Loaded, Progress, Report, Start, Update


class Upstream(Protocol):
    """What a node needs from its campaign's manager."""

    @property
    def layout(self) -> Layout: ...

    def adopt(self, layout: Layout) -> None: ...

    def receive(self, report: Report, worker: int) -> list[Find]:
        """Returns the finds that are new, which become the next entries."""

    def note_restart(self, worker: int, cause: str) -> None: ...


class Node:
    def __init__(
        self,
        target: Target,
        arena: Arena,
        manager: Upstream,
        *,
        rng: np.random.Generator,
        budget: RunBudget | None,
    ) -> None:
        self._target = target
        self._arena = arena
        self._manager = manager
        self._rng = rng
        self._budget = budget
        self._modules = len(manager.layout)  # that the workers have been told of
        self.crew = Crew(arena.descriptor, self)

    def resize(self, degree: int) -> None:
        self.crew.resize(degree)
        self._broadcast()
        self._renew_leases()

    @property
    def fuzzing(self) -> int:
        return sum(slot.state is WorkerState.FUZZING for slot in self.crew.active)

    def catch_up(self) -> None:
        """With a layout or a budget that other machines have changed."""
        if len(self._manager.layout) > self._modules:
            self._broadcast(self._manager.layout)
        self._renew_leases()

    def outcomes(self) -> Outcomes:
        runs, new, collisions = (
            sum(getattr(slot, name) for slot in self.crew.slots)
            for name in ("runs", "new", "collisions")
        )
        return Outcomes(new=new, old=max(0, runs - new - collisions), collisions=collisions)

    def workers(self) -> list[Worker]:
        alone: defaultdict[int, dict[str, list[int]]] = defaultdict(dict)
        for module in self._manager.layout:
            name = printable(os.path.basename(module.path))
            for slot, index in self._arena.sole_owners(module.first_region, module.region_count):
                alone[slot].setdefault(name, []).append(index)
        return [slot.describe(alone[slot.index]) for slot in self.crew.slots]

    def greet(self, slot: Slot, worker: WorkerProcess) -> None:
        seed = int(self._rng.integers(2**63))
        leased = self._budget is not None
        update = Update(self.crew.degree, self._manager.layout)
        worker.send(Start(self._target, slot.index, seed, self._arena.descriptor, leased, update))
        self._renew_leases()

    def hear(self, slot: Slot, worker: WorkerProcess, message: Progress) -> None:
        if isinstance(message, Loaded):
            self._manager.adopt(message.layout)
            self._broadcast(self._manager.layout)
            return
        if isinstance(message, Faults):
            self._manager.receive(Report([], BatchResult(faults=message.faults)), slot.index)
            return
        result = message.result
        new = self._manager.receive(message, slot.index)
        slot.imports = max(slot.imports, message.entry_count - slot.entries)
        slot.entries += len(new)
        if result.finds:
            self._arena.claim(joined(find.regions for find in result.finds), slot.index)
            for find in new:
                self._arena.append(find)
            found, kept = (sum(f.replaces is None for f in finds) for finds in (result.finds, new))
            slot.new += kept
            slot.collisions += found - kept
        worker.runs += result.runs
        slot.record(result, message.seconds, time.monotonic())
        self._settle(worker, result.runs)

    def part_with(self, worker: WorkerProcess) -> None:
        self._settle(worker, 0)

    def note_restart(self, slot: Slot, cause: str) -> None:
        self._manager.note_restart(slot.index, cause)

    def set_dictionary(self, tokens: list[bytes]) -> None:
        self._target = replace(self._target, dictionary=tokens)
        self.crew.dismiss_all()

    def _broadcast(self, layout: Layout | None = None) -> None:
        update = Update(self.crew.degree, layout)
        self._modules = len(layout) if layout else self._modules
        for slot in self.crew.slots:
            if slot.worker:
                slot.worker.send(update)

    def _settle(self, worker: WorkerProcess, runs: int) -> None:
        if self._budget:
            self._budget.settle(worker.lease, runs)
            worker.lease = 0
            self._renew_leases()

    def _renew_leases(self) -> None:
        if not self._budget:
            return
        for slot in self.crew.active:
            if (worker := slot.worker) and not worker.lease:
                worker.lease = self._budget.lease(self.crew.degree)
                if worker.lease:
                    worker.send(Lease(worker.lease))
