"""A campaign's workers, and how many of them run."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field, computed_field

from kraken_server.models.base import Model


class DegreeChange(Model):
    time: datetime
    elapsed_s: float
    degree: int
    reason: str


class ScalingPoint(Model):
    degree: int
    speedup: float = Field(description="The speed of so many workers, over that of one.")


class Outcomes(Model):
    """What became of the inputs that the workers ran."""

    new: int = Field(0, description="Finds that added to the campaign's coverage.")
    old: int = Field(0, description="Runs that found nothing.")
    collisions: int = Field(0, description="Finds that another worker had reported first.")


class Scaling(Model):
    ceiling: int = Field(0, description="The most workers that it may run.")
    share: float = Field(0, description="The cores that it is granted, on average over its turns.")
    expected_edges_per_core_s: float | None = Field(
        None, description="From its last core, over the next ten minutes."
    )
    curve: list[ScalingPoint] = Field([], description="The adaptive controller's estimate.")
    outcomes: Outcomes = Outcomes()

    @computed_field(description="The part of the workers' finds that were new.")  # type: ignore[prop-decorator]
    @property
    def contribution_ratio(self) -> float | None:
        finds = self.outcomes.new + self.outcomes.collisions
        return self.outcomes.new / finds if finds else None


class WorkerState(StrEnum):
    STARTING = "starting"
    FUZZING = "fuzzing"
    PAUSED = "paused"
    STOPPED = "stopped"  # after a long pause


LOCAL = "local"  # the node that is the daemon's own machine


class Worker(Model):
    id: int
    node: str = LOCAL
    state: WorkerState
    execs: int
    execs_per_s: float
    finds: int = Field(description="That were new to the campaign.")
    collisions: int
    imports: int = Field(description="Seeds, and others' finds, that it has taken in.")
    unique_regions: int = Field(description="How many regions no other worker's finds reach.")
    unique_region_indexes: dict[str, list[int]] = Field(description="Those regions, by module.")


class DegreeHistory(Scaling):
    degree: int
    history: list[DegreeChange]
