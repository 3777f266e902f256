"""What campaigns show: the objects of the API, of `--json`, and of the stores."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, computed_field

from kraken_server.health import Health, assess
from kraken_server.settings import IS_WORD, Request, example

T = TypeVar("T")


def now() -> datetime:
    return datetime.now(UTC)


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class Page(Model, Generic[T]):
    items: list[T]
    next: str | None = Field(None, description="Pass this as `after` to get the next page.")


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
    new_bugs: int | None = Field(None, description="With a baseline: those that fail the gate.")
    degree: int = Field(0, description="How many workers are fuzzing.")
    max_cores: int | None = None
    weight: float = 1
    parallelism: str | None = None
    duration_s: float | None = None
    limits_from_s: float = Field(0, description="Its `elapsed_s` at the last push.")
    limits_from_execs: int = 0
    plateau_s: float | None = None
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


class Frame(Model):
    function: str
    file: str | None
    line: int | None
    column: int | None = None
    function_line: int | None = Field(None, description="Where the function begins.")
    module: str | None


class Location(Model):
    function: str
    file: str = Field(description="Relative to the source root, if it is under that.")
    line: int
    column: int | None


class Snippet(Model):
    first_line: int
    lines: list[str]


class Reproduction(Model):
    attempts: int
    crashes: int


class BugStatus(StrEnum):
    OPEN = "open"
    IGNORED = "ignored"
    FIXED = "fixed"


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


class Evidence(Model):
    """What a bug's reproducer shows."""

    kind: str
    title: str
    severity: Severity = Severity.LOW
    detail: str = Field("", description="Such as the size of an access, or a failed assertion.")
    location: Location | None = None
    snippet: Snippet | None = Field(None, description="The source around its location.")
    frames: list[Frame] = Field(description="The stack within the user's code, innermost first.")
    variant: str = Field("fast", description="The build that shows it: `fast`, or a twin.")
    sanitizers: list[str] = Field([], description="Of that build.")
    reproduction: Reproduction
    input_size: int

    def source_line(self) -> str | None:
        if not self.location or not self.snippet:
            return None
        return self.snippet.lines[self.location.line - self.snippet.first_line].strip()

    @computed_field(description="The part of its replays that hit it.")  # type: ignore[prop-decorator]
    @property
    def reproduction_rate(self) -> float | None:
        attempts = self.reproduction.attempts
        return self.reproduction.crashes / attempts if attempts else None

    @computed_field(description="Whether a replay has missed it.")  # type: ignore[prop-decorator]
    @property
    def flaky(self) -> bool:
        return self.reproduction.crashes < self.reproduction.attempts


class Standing(StrEnum):
    """Beside a baseline."""

    NEW = "new"
    REGRESSED = "regressed"  # it was fixed there
    KNOWN = "known"


class _Identified(Model):
    id: str


class Bug(Evidence, _Identified):
    campaign: str
    status: BugStatus = BugStatus.OPEN
    status_reason: str | None = Field(None, description="Why the latest build has not closed it.")
    baseline: Standing | None = None
    linked_to: str | None = Field(None, description="The same bug, in a campaign of its project.")
    note: str = ""
    external_ref: str | None = Field(None, description="Such as its ticket in your tracker.")
    duplicate_of: str | None = Field(None, description="The bug that its hits are counted for.")
    fingerprint: str | None = Field(None, description="The same in any campaign that finds it.")
    count: int = Field(description="How many runs hit it.")
    minimised: bool = False
    original_size: int | None = None
    found_in: str = Field(description="The build in which it was first seen.")
    found_in_revision: str | None = None
    fixed_in: str | None = None
    fixed_in_revision: str | None = None
    last_seen_in: str | None = None
    checked_in: str | None = Field(None, description="The last build that it was replayed on.")
    first_seen_at: datetime
    last_seen_at: datetime
    updated_at: datetime | None = Field(None, description="Of all but `count` and `last_seen_at`.")
    updated_by: str | None = Field(None, description="The token that last edited it.")

    @property
    def fails_gate(self) -> bool:
        is_new = self.baseline is not Standing.KNOWN
        return self.status is BugStatus.OPEN and is_new and not (self.baseline and self.flaky)


class BugEdit(Request):
    """Only the fields that are given change."""

    model_config = example(status="ignored", note="Needs a 4 GB file.", external_ref="SEC-42")

    status: BugStatus = Field(BugStatus.OPEN, strict=False)
    note: Annotated[str, Field(max_length=10_000), IS_WORD] = ""
    external_ref: Annotated[str, Field(max_length=2000), IS_WORD] | None = None
    duplicate_of: str | None = Field(
        None, pattern=r"^\w{1,64}$", description="Another bug. This one is then `ignored`."
    )


class Event(Model):
    cursor: str
    time: datetime
    campaign: str
    type: str
    data: dict[str, Any]


class EventPage(Page[Event]):
    cursor: str = Field(description="Where to go on from, even if there were no events.")
