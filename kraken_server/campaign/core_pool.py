"""Gives campaigns their cores, either all to one campaign or from a shared pool."""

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

_RECOUNT_S = 2.0  # The CPU affinity and quota can change while the daemon runs.


class RemoteWorkers(Protocol):
    """A build's workers on other machines. A session asks it for cores in place of `Cores`."""

    @property
    def degree(self) -> int:
        """The number of workers that are running on other machines."""

    @property
    def ceiling(self) -> int:
        """The most workers that the campaign may have on all machines together."""

    @property
    def outcomes(self) -> Outcomes:
        """How many of their runs found something new, something just found, or nothing."""

    def request(self, settings: Settings, request: CoreRequest) -> tuple[Grant, Grant]:
        """Asks for cores, and returns the grant for this machine and that for all machines."""

    def hold(self) -> None:
        """Pauses the workers until the next request."""

    def workers(self) -> list[Worker]:
        """Describes the workers for the API."""

    async def close(self) -> None:
        """Stops the workers. They report their last finds first."""


class Cores(Protocol):
    """One campaign's source of cores."""

    def ceiling(self, max_cores: int | None) -> int:
        """Returns the most workers that the campaign may have on this machine."""

    def request(self, request: CoreRequest) -> Grant:
        """Returns the cores that the campaign may use now. Call it several times a second."""

    def release(self) -> None:
        """Gives the cores back, until the next request."""

    def remote_workers(
        self, local: WorkerPool, recorder: Recorder, on_degree: Callable[[str], None]
    ) -> RemoteWorkers | None:
        """Returns the build's workers on other machines, if there is a cluster.

        `on_degree` is told the reason whenever their number changes.
        """
        return None


class OwnCores(Cores):
    """The cores of a campaign that has the machine to itself."""

    def ceiling(self, max_cores: int | None) -> int:
        """Returns the campaign's own limit, or 1 if it has none."""
        return max_cores or 1

    def request(self, request: CoreRequest) -> Grant:
        """Grants all that is asked for."""
        return Grant(request.want, request.want)

    def release(self) -> None:
        """Does nothing, because no other campaign is waiting."""


class CorePool:
    """The cores that several campaigns share. If `cores` is None, it has all that are available."""

    def __init__(self, cores: int | None) -> None:
        self._is_fixed = cores is not None
        self._counted = time.monotonic()
        self._own = available_cores() if cores is None else cores
        self.budget = CoreBudget(self._own)

    def count(self) -> int:
        """Returns the number of cores on this machine."""
        if not self._is_fixed and time.monotonic() - self._counted > _RECOUNT_S:
            self._counted, self._own = time.monotonic(), available_cores()
        return self._own

    def total(self) -> int:
        """Returns the number of cores on all machines."""
        return self.count()

    def request(self, campaign: str, request: CoreRequest) -> Grant:
        """Returns the cores that a campaign may use now, on all machines together."""
        self.budget.cores = max(1, self.total())
        return self.budget.request(campaign, request, time.monotonic())

    def release(self, campaign: str) -> None:
        """Frees a campaign's cores for the others."""
        self.budget.release(campaign)

    def share(self, campaign: str) -> Cores:
        """Returns a campaign's handle on the pool."""
        return SharedCores(self, campaign)


@dataclass(frozen=True)
class SharedCores(Cores):
    """The cores of a campaign that shares a pool with others."""

    pool: CorePool
    campaign: str

    def ceiling(self, max_cores: int | None) -> int:
        """Returns the lower of the campaign's limit and this machine's cores."""
        cores = self.pool.count()
        return min(max_cores or cores, cores)

    def request(self, request: CoreRequest) -> Grant:
        """Returns the campaign's current part of the pool."""
        return self.pool.request(self.campaign, request)

    def release(self) -> None:
        """Frees the campaign's cores for the others."""
        self.pool.release(self.campaign)
