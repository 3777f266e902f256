"""The models of a campaign, its builds and its history."""

from datetime import date, datetime
from enum import StrEnum

from pydantic import Field, computed_field

from kraken_server.errors import KrakenError
from kraken_server.health import Health, assess
from kraken_server.models.base import Model, etag_of
from kraken_server.models.changes import ChangeCounts
from kraken_server.settings import Controls


class State(StrEnum):
    """Where a campaign is in its life."""

    QUEUED = "queued"  # It waits until its daemon has room for it.
    STARTING = "starting"  # It is running its seeds, or waiting for a rebuilt target.
    RUNNING = "running"
    PAUSED = "paused"  # A user or a full disk has paused it.
    FINISHED = "finished"  # It reached its duration, runs or plateau, or the bug it waited for.
    STOPPED = "stopped"  # A user has stopped it.
    INTERRUPTED = "interrupted"  # Its daemon shut down. It resumes when that starts again.
    FAILED = "failed"

    @property
    def is_active(self) -> bool:
        """Whether the campaign is loaded and its time is counting."""
        return self in (State.STARTING, State.RUNNING)


class Notice(Model):
    """A warning about a campaign, with what to do about it."""

    code: str
    message: str
    remedy: str
    stderr: str = Field("", description="The end of the target's stderr, where that helps.")

    def __str__(self) -> str:
        return str(KrakenError(self.message, self.remedy, self.stderr))


DISK_FULL = Notice(
    code="disk-full",
    message="The disk is full, so the campaign is paused.",
    remedy="Free some space. It then goes on by itself.",
)


class StageYield(Model):
    """What one stage of the search has spent and found, over the campaign's life."""

    name: str
    runs: int = 0
    finds: int = Field(0, description="Inputs that were new to the worker that made them.")
    cpu_s: float = 0


class Summary(Model):
    """A campaign's state and current figures."""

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
    execs_per_s: float = Field(0, description="The recent speed, or the average once it has ended.")
    edges: int = 0
    edges_total: int = 0
    regions: int = 0
    regions_total: int = 0
    corpus_size: int = 0
    last_find_at: datetime | None = None
    bugs: int = Field(0, description="How many bugs are open.")
    untriaged: int = Field(0, description="How many failing inputs wait for triage.")
    new_bugs: int | None = Field(None, description="With a baseline, the bugs that fail the gate.")
    changed_lines: ChangeCounts | None = Field(None, description="With a diff, what was reached.")
    degree: int = Field(0, description="How many workers are fuzzing.")
    degree_reason: str | None = Field(None, description="Why that many workers are fuzzing.")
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
    stages: list[StageYield] = Field([], description="The search stages that have run.")
    warnings: list[Notice] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def health(self) -> Health:
        """Whether the campaign needs attention."""
        return assess(self)[0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def health_evidence(self) -> list[str]:
        """The reasons for its health, as sentences."""
        return assess(self)[1]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def etag(self) -> str:
        """A tag for `If-Match`. It changes with the settings that can be changed."""
        return etag_of(self, Controls.model_fields)

    @property
    def wants_to_run(self) -> bool:
        """Whether the campaign is running, or will go on without being asked to."""
        waits = self.state in (State.QUEUED, State.INTERRUPTED) or DISK_FULL in self.warnings
        return waits or self.state.is_active


class Variant(Model):
    """One program of a build: the fast one, or a sanitized one."""

    name: str
    command: list[str]
    environment: dict[str, str]
    library_path: list[str]
    sanitizers: list[str] = []


class Build(Model):
    """One version of a campaign's target, with its sanitized builds."""

    id: str
    revision: str | None = None
    revisions: list[str] = Field([], description="Every revision that named it, oldest first.")
    source_root: str | None = None
    variants: list[Variant]
    last_used_at: datetime | None = Field(None, description="When it was last pushed or started.")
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


class TrendStep(StrEnum):
    """What each point of a trend stands for."""

    BUILD = "build"
    WEEK = "week"


class TrendPoint(Model):
    """The totals of one or more campaigns at the end of a build's time, or of a week."""

    label: str = Field(description="The build's revision or else its id, or the week's Monday.")
    since: datetime
    campaigns: int = Field(description="How many campaigns are added up.")
    edges: int
    edges_total: int
    bugs: int = Field(description="How many bugs were open.")


class Trend(Model):
    """How coverage and open bugs have changed, oldest first."""

    points: list[TrendPoint]
    builds_without_totals: int = Field(
        description="How many builds are left out because no totals were stored for them."
    )


class CoveragePoint(Model):
    """A campaign's figures at one moment."""

    time: datetime
    elapsed_s: float
    build: str
    core_seconds: float
    execs: int
    edges: int
    regions: int
    corpus_size: int


class CoverageCurve(Model):
    """How a campaign's coverage has grown."""

    points: list[CoveragePoint]
