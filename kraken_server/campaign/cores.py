"""Where a campaign's cores come from."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kraken_server.campaign.journal import Journal
from kraken_server.campaign.manager import Manager
from kraken_server.executor.arena import Arena
from kraken_server.executor.records import Target
from kraken_server.machine import available_cores
from kraken_server.models import Outcomes, Worker
from kraken_server.node.budget import RunBudget
from kraken_server.settings import Settings
from kraken_server.strategy.core_budget import CoreBudget, Grant
from kraken_server.strategy.shares import Claim

SEATS_PER_CORE = 4  # campaigns that hold processes at once, and take turns on it
_RECOUNT_S = 2.0  # affinity and quota can change while the daemon runs


@dataclass(frozen=True)
class Base:
    """A build's part on the daemon's machine, which its parts on other machines report to."""

    target: Target
    arena: Arena
    manager: Manager
    journal: Journal
    budget: RunBudget | None
    rng: np.random.Generator


class Away(Protocol):
    """A build's workers on other machines. It is asked for cores in place of `Cores`."""

    @property
    def degree(self) -> int: ...

    @property
    def ceiling(self) -> int: ...

    @property
    def outcomes(self) -> Outcomes: ...

    def request(self, settings: Settings, claim: Claim) -> tuple[Grant, Grant]:
        """What this machine may use, and what all may."""

    def hold(self) -> None: ...

    def set_dictionary(self, tokens: list[bytes]) -> None: ...

    def workers(self) -> list[Worker]: ...

    async def close(self) -> None: ...


class Cores(Protocol):
    def ceiling(self, max_cores: int | None) -> int: ...

    def request(self, claim: Claim) -> Grant: ...

    def release(self) -> None: ...

    def spread(self, base: Base, on_degree: Callable[[str], None]) -> Away | None:
        """If there may be other machines. `on_degree` is told why their degree has changed."""
        return None


class OwnCores(Cores):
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
        self._own = available_cores() if cores is None else cores
        self.budget = CoreBudget(self._own)

    def count(self) -> int:
        """This machine's."""
        if not self._is_fixed and time.monotonic() - self._counted > _RECOUNT_S:
            self._counted, self._own = time.monotonic(), available_cores()
        return self._own

    def total(self) -> int:
        """With those of other machines."""
        return self.count()

    def release(self, campaign: str) -> None:
        self.budget.release(campaign)

    def share(self, campaign: str) -> Cores:
        return SharedCores(self, campaign)


@dataclass(frozen=True)
class SharedCores(Cores):
    pool: CorePool
    campaign: str

    def ceiling(self, max_cores: int | None) -> int:
        cores = self.pool.count()
        return min(max_cores or cores, cores)

    def request(self, claim: Claim) -> Grant:
        self.pool.budget.cores = self.pool.count()
        return self.pool.budget.request(self.campaign, claim, time.monotonic())

    def release(self) -> None:
        self.pool.release(self.campaign)
