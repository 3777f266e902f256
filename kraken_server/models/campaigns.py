"""A campaign, its builds and its history."""

from datetime import date, datetime
from enum import StrEnum

from pydantic import Field, computed_field

from kraken_server.errors import KrakenError
from kraken_server.health import Health, assess
from kraken_server.models.base import Model


class State(StrEnum):
    QUEUED = "queued"  # until its daemon has room for it
    STARTING = "starting"  # measuring its seeds, or waiting for a rebuilt target
    RUNNING = "running"
    PAUSED = "paused"  # by a user, or by a full disk
    FINISHED = "finished"  # reached its duration, runs or plateau, or the bug it waited for
    STOPPED = "stopped"  # by a user
    INTERRUPTED = "interrupted"  # by its daemon's shutdown; resumes when that starts again
    FAILED = "failed"

    @property
    def is_active(self) -> bool:
        return self in (State.STARTING, State.RUNNING)


class Notice(Model):
    code: str
    message: str
    remedy: str
    stderr: str = Field("", description="The end of the target's, where that helps.")

    def __str__(self) -> str:
        return str(KrakenError(self.message, self.remedy, self.stderr))


DISK_FULL = Notice(
    code="disk-full",
    message="The disk is full, so the campaign is paused.",
    remedy="Free some space. It then goes on by itself.",
)


class Summary(Model):
    id: str
    name: str
    project: str | None = None
    labels: list[str] = []
    command: list[str] = []
    state: State = State.STARTING
    error: str | None = Field(None, description="Why the campaign failed.")
    created_at: datetime
    build: str | None = None
    revision: str | None = None
    push_error: str | None = Field(None, description="Why its latest push was refused.")
    runner: str | None = None
    elapsed_s: float = Field(0, description="Time spent running.")
    core_seconds: float = 0
    barren_s: float = Field(0, description="Core seconds since it last reached a new edge.")
    execs: int = 0
    execs_per_s: float = Field(0, description="Recently; once it has ended, on average.")
    edges: int = 0
    edges_total: int = 0
    regions: int = 0
    regions_total: int = 0
    corpus_size: int = 0
    last_find_at: datetime | None = None
    bugs: int = Field(0, description="How many are open.")
    untriaged: int = Field(0, description="How many failing inputs wait for triage.")
    new_bugs: int | None = Field(None, description="With a baseline: those that fail the gate.")
    degree: int = Field(0, description="How many workers are fuzzing.")
    max_cores: int | None = None
    weight: float = 1
    parallelism: str | None = None
    duration_s: float | None = None
    limits_from_s: float = Field(0, description="Its `elapsed_s` at the last push.")
    limits_from_execs: int = 0
    plateau_s: float | None = None
    plateau_spent_s: float = Field(0, description="Time spent fuzzing with no new edge.")
    ignore_frames: list[str] = []
    split_functions: list[str] = []
    confinement: list[str] = Field(
        [],
        description="The protections in force, of: environment, files, network, privileges, "
        "processes, secrets, signals.",
    )
    warnings: list[Notice] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def health(self) -> Health:
        return assess(self)[0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def health_evidence(self) -> list[str]:
        return assess(self)[1]

    @property
    def wants_to_run(self) -> bool:
        waits = self.state in (State.QUEUED, State.INTERRUPTED) or DISK_FULL in self.warnings
        return waits or self.state.is_active


class Variant(Model):
    name: str
    command: list[str]
    environment: dict[str, str]
    library_path: list[str]
    sanitizers: list[str] = []


class Build(Model):
    id: str
    revision: str | None = None
    revisions: list[str] = Field([], description="All that it was given with, oldest first.")
    source_root: str | None = None
    variants: list[Variant]
    pruned: bool = Field(False, description="Its files are no longer kept.")


class Day(Model):
    """A campaign's totals at the end of a day, by UTC."""

    day: date
    build: str
    revision: str | None
    core_seconds: float
    execs: int
    edges: int
    edges_total: int
    regions: int
    corpus_size: int
    bugs: int
    health: Health


class CoveragePoint(Model):
    time: datetime
    elapsed_s: float
    build: str
    core_seconds: float
    execs: int
    edges: int
    regions: int
    corpus_size: int


class CoverageCurve(Model):
    points: list[CoveragePoint]
