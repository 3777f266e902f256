"""A build's workers: how many it should have, and an account of what they do."""

import os
from collections import defaultdict

import numpy as np

from kraken_server.campaign.cores import Cores
from kraken_server.campaign.journal import Journal
from kraken_server.campaign.manager import Manager
from kraken_server.clock import Stopwatch
from kraken_server.executor.arena import Arena
from kraken_server.models import Outcomes, Scaling, ScalingPoint, Worker, WorkerState
from kraken_server.node.helm import Helm
from kraken_server.node.node import Node
from kraken_server.settings import Settings
from kraken_server.strategy.controller import Decision
from kraken_server.strategy.core_budget import Grant
from kraken_server.strategy.prospect import Prospect
from kraken_server.strategy.shares import Claim
from kraken_server.text import printable


class Workforce:
    def __init__(
        self,
        node: Node,
        arena: Arena,
        manager: Manager,
        journal: Journal,
        *,
        cores: Cores,
        rng: np.random.Generator,
    ) -> None:
        self._node = node
        self._arena = arena
        self._manager = manager
        self._cores = cores
        self._earlier = journal.scaling.outcomes
        self._helm = Helm(node, rng, journal.set_degree)
        self._prospect = Prospect(manager.edges)
        self._claim = Claim(want=0)
        self._grant = Grant(0, 0)
        self._stopwatch = Stopwatch()
        self._edges = manager.edges
        self.barren_s = 0.0  # spent fuzzing since the last new edge

    def steer(self, settings: Settings) -> None:
        """Called several times a second. Raises if workers cannot be kept running."""
        self._take_stock()
        want = self._helm.consult(settings.parallelism, self._cores.ceiling(settings.max_cores))
        prospect, speedups = self._prospect, self._helm.speedups
        self._claim = Claim(want, settings.weight, speedups, prospect.harvest, prospect.effort)
        self._grant = self._cores.request(self._claim)
        self._helm.follow(self._grant)

    def hold(self, reason: str) -> None:
        """In place of `steer`, for as long as no worker may run."""
        self._stopwatch.lap()
        self._node.crew.tend()
        if self._node.crew.degree:
            self._helm.set_degree(Decision(0, reason))
            self._cores.release()

    def set_dictionary(self, tokens: list[bytes]) -> None:
        self._node.set_dictionary(tokens)

    async def close(self, reason: str) -> None:
        self._helm.set_degree(Decision(0, reason))
        self._cores.release()
        self._grant = Grant(0, 0)
        await self._node.crew.close()

    def scaling(self) -> Scaling:
        slots, earlier = self._node.crew.slots, self._earlier
        new = sum(slot.new for slot in slots)
        collisions = sum(slot.collisions for slot in slots)
        old = max(0, sum(slot.runs for slot in slots) - new - collisions)
        return Scaling(
            ceiling=self._helm.ceiling,
            share=round(self._grant.share, 3),
            expected_edges_per_core_s=self._grant.expected_rate,
            curve=[
                ScalingPoint(degree=degree, speedup=round(speedup, 3))
                for degree, speedup in enumerate(self._helm.speedups, 1)
            ],
            outcomes=Outcomes(
                new=earlier.new + new,
                old=earlier.old + old,
                collisions=earlier.collisions + collisions,
            ),
        )

    def workers(self) -> list[Worker]:
        alone: defaultdict[int, dict[str, list[int]]] = defaultdict(dict)
        for module in self._manager.layout:
            name = printable(os.path.basename(module.path))
            for slot, index in self._arena.sole_owners(module.first_region, module.region_count):
                alone[slot].setdefault(name, []).append(index)
        return [
            Worker(
                id=slot.index,
                state=slot.state,
                execs=slot.runs,
                execs_per_s=round(slot.recent_speed, 1) * (slot.state is WorkerState.FUZZING),
                finds=slot.new,
                collisions=slot.collisions,
                imports=slot.imports,
                unique_regions=sum(map(len, alone[slot.index].values())),
                unique_region_indexes=alone[slot.index],
            )
            for slot in self._node.crew.slots
        ]

    def _take_stock(self) -> None:
        passed, edges = self._stopwatch.lap(), self._manager.edges
        fuzzing = sum(slot.state is WorkerState.FUZZING for slot in self._node.crew.active)
        self._prospect.record(passed * self._claim.speedup(fuzzing), edges)
        self.barren_s = 0 if edges > self._edges else self.barren_s + passed * (fuzzing > 0)
        self._edges = edges
