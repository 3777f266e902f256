"""A build's workers: how many it should have, and an account of what they do."""

import asyncio

from kraken_server.campaign.cores import Base, Cores
from kraken_server.clock import Stopwatch
from kraken_server.models import Outcomes, Scaling, ScalingPoint, Worker
from kraken_server.node.helm import Helm
from kraken_server.node.node import Node
from kraken_server.settings import Settings
from kraken_server.strategy.controller import Decision
from kraken_server.strategy.core_budget import Grant
from kraken_server.strategy.prospect import Prospect
from kraken_server.strategy.shares import Claim


class Workforce:
    def __init__(self, base: Base, cores: Cores) -> None:
        self._node = Node(base.target, base.arena, base.manager, rng=base.rng, budget=base.budget)
        self._manager, self._journal = base.manager, base.journal
        self._cores = cores
        self._earlier = base.journal.scaling.outcomes
        self._degree = 0  # on this machine
        # The controller draws by the clock, and the search must not.
        self._helm = Helm(self._node, base.rng.spawn(1)[0], self._note_own_degree)
        self._away = cores.spread(base, self._note_degree)
        self._prospect = Prospect(base.manager.edges)
        self._claim = Claim(want=0)
        self._grant = Grant(0, 0)
        self._stopwatch = Stopwatch()

    def steer(self, settings: Settings) -> None:
        """Called several times a second. Raises if workers cannot be kept running."""
        self._take_stock()
        ceiling = max(1, self._cores.ceiling(settings.max_cores))
        want = self._helm.consult(settings.parallelism, ceiling)
        prospect, speedups = self._prospect, self._helm.speedups
        self._claim = Claim(want, settings.weight, speedups, prospect.harvest, prospect.effort)
        if self._away:
            own, self._grant = self._away.request(settings, self._claim)
            self._node.catch_up()
        else:
            own = self._grant = self._cores.request(self._claim)
        self._helm.follow(own)

    def hold(self, reason: str) -> None:
        """In place of `steer`, for as long as no worker may run."""
        self._stopwatch.lap()
        self._node.crew.tend()
        self._cores.release()
        if self._away:
            self._away.hold()
        if self._degree:
            self._helm.set_degree(Decision(0, reason))

    def set_dictionary(self, tokens: list[bytes]) -> None:
        self._node.set_dictionary(tokens)
        if self._away:
            self._away.set_dictionary(tokens)

    async def close(self, reason: str) -> None:
        closing = [asyncio.create_task(self._away.close())] if self._away else []
        await asyncio.sleep(0)  # from here on, the degree of other machines is 0
        self._helm.set_degree(Decision(0, reason))
        self._cores.release()
        self._grant = Grant(0, 0)
        await asyncio.gather(self._node.crew.close(), *closing)

    def scaling(self) -> Scaling:
        parts = [
            self._earlier,
            self._node.outcomes(),
            *([self._away.outcomes] if self._away else []),
        ]
        totals = {
            name: sum(getattr(part, name) for part in parts) for name in Outcomes.model_fields
        }
        return Scaling(
            ceiling=self._away.ceiling if self._away else self._helm.ceiling,
            share=round(self._grant.share, 3),
            expected_edges_per_core_s=self._grant.expected_rate,
            curve=[
                ScalingPoint(degree=degree, speedup=round(speedup, 3))
                for degree, speedup in enumerate(self._helm.speedups, 1)
            ],
            outcomes=Outcomes(**totals),
        )

    def workers(self) -> list[Worker]:
        return self._node.workers() + (self._away.workers() if self._away else [])

    def _degree_away(self) -> int:
        return self._away.degree if self._away else 0

    def _note_own_degree(self, decision: Decision) -> None:
        self._degree = decision.degree
        self._note_degree(decision.reason)

    def _note_degree(self, reason: str) -> None:
        self._journal.set_degree(Decision(self._degree + self._degree_away(), reason))

    def _take_stock(self) -> None:
        passed, edges = self._stopwatch.lap(), self._manager.edges
        pace = self._claim.speedup(self._node.fuzzing) + self._degree_away()
        self._prospect.record(passed * pace, edges)
        self._journal.note_fuzzing(passed if pace > 0 else 0, edges)
