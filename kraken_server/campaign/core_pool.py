"""Where a campaign's cores come from."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from kraken_server.models import Outcomes, Worker
from kraken_server.node.pool import WorkerPool
from kraken_server.settings import Settings
from kraken_server.store.recorder import Recorder
from kraken_server.strategy.core_sharing import CoreBudget, CoreRequest, Grant
from kraken_server.util.system import available_cores

_RECOUNT_S = 2.0  # affinity and quota can change while the daemon runs


class RemoteWorkers(Protocol):
    """A build's workers on other machines. It is asked for cores in place of `Cores`."""

    @property
    def degree(self) -> int: ...

    @property
    def ceiling(self) -> int: ...

    @property
    def outcomes(self) -> Outcomes: ...

    def request(self, settings: Settings, claim: CoreRequest) -> tuple[Grant, Grant]:
        """What this machine may use, and what all may."""

    def hold(self) -> None: ...

    def workers(self) -> list[Worker]: ...

    async def close(self) -> None: ...


class Cores(Protocol):
    def ceiling(self, max_cores: int | None) -> int: ...

    def request(self, claim: CoreRequest) -> Grant: ...

    def release(self) -> None: ...

    def remote_workers(
        self, local: WorkerPool, recorder: Recorder, on_degree: Callable[[str], None]
    ) -> RemoteWorkers | None:
        """If there may be other machines. `on_degree` is told why their degree has changed."""
        return None


class OwnCores(Cores):
    """For a campaign that has the machine to itself."""

    def ceiling(self, max_cores: int | None) -> int:
        return max_cores or 1

    def request(self, claim: CoreRequest) -> Grant:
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

    def request(self, claim: CoreRequest) -> Grant:
        self.pool.budget.cores = self.pool.count()
        return self.pool.budget.request(self.campaign, claim, time.monotonic())

    def release(self) -> None:
        self.pool.release(self.campaign)
