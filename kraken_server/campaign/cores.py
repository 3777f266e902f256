"""Where a campaign's cores come from."""

import time
from dataclasses import dataclass
from typing import Protocol

from kraken_server.machine import available_cores
from kraken_server.strategy.core_budget import CoreBudget, Grant
from kraken_server.strategy.shares import Claim

_RECOUNT_S = 2.0  # affinity and quota can change while the daemon runs


class Cores(Protocol):
    def ceiling(self, max_cores: int | None) -> int: ...

    def request(self, claim: Claim) -> Grant: ...

    def release(self) -> None: ...


class OwnCores:
    """For a campaign that has the machine to itself."""

    def ceiling(self, max_cores: int | None) -> int:
        return max_cores or 1

    def request(self, claim: Claim) -> Grant:
        return Grant(claim.want, claim.want)

    def release(self) -> None:
        pass


class CorePool:
    def __init__(self, cores: int | None) -> None:
        self._is_fixed = cores is not None
        self._counted = time.monotonic()
        self.budget = CoreBudget(cores or available_cores())

    def count(self) -> int:
        if not self._is_fixed and time.monotonic() - self._counted > _RECOUNT_S:
            self._counted, self.budget.cores = time.monotonic(), available_cores()
        return self.budget.cores


@dataclass(frozen=True)
class SharedCores:
    pool: CorePool
    campaign: str

    def ceiling(self, max_cores: int | None) -> int:
        cores = self.pool.count()
        return min(max_cores or cores, cores)

    def request(self, claim: Claim) -> Grant:
        return self.pool.budget.request(self.campaign, claim, time.monotonic())

    def release(self) -> None:
        self.pool.budget.release(self.campaign)
