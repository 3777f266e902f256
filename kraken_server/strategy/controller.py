"""The interface of a controller, which chooses how many workers run on one machine."""

from dataclasses import dataclass
from typing import Protocol

from kraken_server.strategy.ant_colony import Floats


@dataclass(frozen=True)
class Epoch:
    """What one machine's workers did since the controller's last decision."""

    degree: int  # the number of workers
    new: int  # runs that found something new
    old: int  # runs that found nothing
    collisions: int  # runs that found what another worker had just reported
    speed: float  # the sum, over workers, of each one's runs per second since it started
    throughput: float = 0  # all workers' runs per second in this epoch, each weighed by its cost
    cpus: float = 0  # the number of processors that the targets kept busy, or 0 if unknown


@dataclass(frozen=True)
class Decision:
    """A number of workers, and the reason for it that users are shown."""

    degree: int
    reason: str


class Controller(Protocol):
    """A policy for the number of workers. It decides after each epoch of `epoch_s` seconds."""

    epoch_s: float

    def begin(self, ceiling: int) -> Decision:
        """Returns the number of workers to start with, which is at most `ceiling`."""

    def decide(self, epoch: Epoch, ceiling: int) -> Decision:
        """Returns the number of workers for the next epoch, which is at most `ceiling`."""

    def speedups(self) -> Floats | None:
        """Returns the estimated speed-up with 1, 2, ... workers, if there is an estimate."""


class Fixed:
    """A controller that uses every core that it is allowed."""

    epoch_s = 1.0

    def begin(self, ceiling: int) -> Decision:
        """Starts at the ceiling."""
        return Decision(ceiling, "fixed at the core limit")

    def decide(self, epoch: Epoch, ceiling: int) -> Decision:
        """Stays at the ceiling."""
        return self.begin(ceiling)

    def speedups(self) -> None:
        """Returns None, because this controller estimates no scaling curve."""
