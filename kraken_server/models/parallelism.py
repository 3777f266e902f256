"""The models of a campaign's workers, and of how many of them run."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field, computed_field

from kraken_server.models.base import Model


class DegreeChange(Model):
    """A change in the degree, which is the number of workers that a campaign runs."""

    time: datetime
    elapsed_s: float
    degree: int
    reason: str


class ScalingPoint(Model):
    """The estimated speed-up of a campaign with a certain number of workers."""

    degree: int
    speedup: float = Field(description="The speed of this many workers, divided by that of one.")


class Outcomes(Model):
    """What became of the inputs that the workers ran."""

    new: int = Field(0, description="Finds that added to the campaign's coverage.")
    old: int = Field(0, description="Runs that found nothing.")
    collisions: int = Field(0, description="Finds that another worker had reported first.")


class Scaling(Model):
    """How well a campaign uses more workers, and how many it is allowed."""

    ceiling: int = Field(0, description="The most workers that it may run.")
    share: float = Field(0, description="The cores that it is granted, on average over its turns.")
    expected_edges_per_core_s: float | None = Field(
        None, description="The forecast yield of its last core, over the next ten minutes."
    )
    curve: list[ScalingPoint] = Field([], description="The adaptive controller's estimate.")
    outcomes: Outcomes = Outcomes()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def contribution_ratio(self) -> float | None:
        """The fraction of the workers' finds that were new to the campaign."""
        finds = self.outcomes.new + self.outcomes.collisions
        return self.outcomes.new / finds if finds else None


class WorkerState(StrEnum):
    """What a worker process is doing."""

    STARTING = "starting"
    FUZZING = "fuzzing"
    PAUSED = "paused"
    STOPPED = "stopped"  # A worker is stopped after a long pause.


LOCAL = "local"  # the node that is the daemon's own machine


class Worker(Model):
    """One fuzzing process of a campaign, and what it has contributed."""

    id: int
    node: str = LOCAL
    state: WorkerState
    execs: int
    execs_per_s: float
    finds: int = Field(description="How many of its finds were new to the campaign.")
    collisions: int
    imports: int = Field(description="How many seeds and other workers' finds it has imported.")
    unique_regions: int = Field(description="How many regions no other worker's finds reach.")
    unique_region_indexes: dict[str, list[int]] = Field(description="Those regions, by module.")


class DegreeHistory(Scaling):
    """A campaign's number of workers, now and over time."""

    degree: int
    history: list[DegreeChange]
