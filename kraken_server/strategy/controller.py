"""What a controller of the number of workers sees and says."""

from dataclasses import dataclass
from typing import Protocol

from kraken_server.strategy.ant_colony import Floats


@dataclass(frozen=True)
class Epoch:
    """What became of the inputs that a node's workers generated since the last decision."""

    degree: int
    new: int
    old: int
    collisions: int
    speed: float  # the sum, over workers, of each one's runs per second since it started
    throughput: float = 0  # of all workers in this epoch, with each run weighed by its cost
    cpus: float = 0  # that their targets kept busy, if known


@dataclass(frozen=True)
class Decision:
    degree: int
    reason: str


class Controller(Protocol):
    epoch_s: float

    def begin(self, ceiling: int) -> Decision: ...

    def decide(self, epoch: Epoch, ceiling: int) -> Decision: ...

    def speedups(self) -> Floats | None:
        """Its estimate for one worker and up, if it makes one."""


class Fixed:
    """Uses every core that it is allowed."""

    epoch_s = 1.0

    def begin(self, ceiling: int) -> Decision:
        return Decision(ceiling, "fixed at the core limit")

    def decide(self, epoch: Epoch, ceiling: int) -> Decision:
        return self.begin(ceiling)

    def speedups(self) -> None:
        return None
