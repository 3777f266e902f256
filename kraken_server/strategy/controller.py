"""What a controller of the number of workers sees and says."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Epoch:
    """What became of the inputs that a node's workers generated since the last decision."""

    degree: int
    new: int
    old: int
    collisions: int
    speed: float  # the sum, over workers, of each one's runs per second since it started


@dataclass(frozen=True)
class Decision:
    degree: int
    reason: str


class Controller(Protocol):
    epoch_s: float

    def begin(self, ceiling: int) -> Decision: ...

    def decide(self, epoch: Epoch, ceiling: int) -> Decision: ...


class Fixed:
    """Uses every core that it is allowed."""

    epoch_s = 1.0

    def begin(self, ceiling: int) -> Decision:
        return Decision(ceiling, "fixed at the core limit")

    def decide(self, epoch: Epoch, ceiling: int) -> Decision:
        return self.begin(ceiling)
