"""One budget for the cores of the daemon and of all its nodes."""

import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from kraken_server.campaign.cores import Away, Base, CorePool, Cores, SharedCores
from kraken_server.cluster.cluster import Cluster
from kraken_server.cluster.expedition import Expedition
from kraken_server.cluster.machine import Machine
from kraken_server.models import LOCAL
from kraken_server.strategy.core_budget import Grant
from kraken_server.strategy.seating import Party, seat
from kraken_server.strategy.shares import Claim

_SEATING_GAP_S = 0.2
_LOAN_S = 1


class ClusterPool(CorePool):
    def __init__(self, cores: int | None, cluster: Cluster) -> None:
        super().__init__(cores)
        self.cluster = cluster
        self.most_own = max(1, (os.cpu_count() or 1) if cores is None else cores)
        self._parties: dict[str, Party] = {}
        self._seated = self._lent_until = 0.0

    def machines(self) -> list[Machine]:
        return [machine for machine in self.cluster.machines.values() if machine.cores]

    def own(self) -> int:
        return super().count()

    def count(self) -> int:
        return self.own() or int(time.monotonic() < self._lent_until)

    def lend_core(self) -> int:
        """A daemon that leaves the fuzzing to its nodes has one core for what they cannot take."""
        self._lent_until = time.monotonic() + _LOAN_S
        return 1

    def total(self) -> int:
        return self.count() + sum(machine.cores for machine in self.machines())

    def share(self, campaign: str) -> Cores:
        return _Share(self, campaign)

    def request(
        self, campaign: str, claim: Claim, wants: dict[str, int], settled: frozenset[str]
    ) -> tuple[Grant, Counter[str]]:
        """Also returns where the cores are."""
        self.budget.cores, moment = max(1, self.total()), time.monotonic()
        grant = self.budget.request(campaign, claim, moment)
        party = self._parties.setdefault(campaign, Party())
        party.granted, party.wants, party.settled = grant.cores, wants, settled
        if moment - self._seated >= _SEATING_GAP_S:
            self._seated = moment
            cores = {machine.name: machine.cores for machine in self.machines()}
            seat(list(self._parties.values()), {LOCAL: self.count()} | cores)
        return grant, party.seats

    def release(self, campaign: str) -> None:
        super().release(campaign)
        self._parties.pop(campaign, None)


@dataclass(frozen=True)
class _Share(SharedCores):
    pool: ClusterPool

    def spread(self, base: Base, on_degree: Callable[[str], None]) -> Away | None:
        return Expedition(self.pool, self.campaign, base, on_degree)
