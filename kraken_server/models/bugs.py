"""A bug, its evidence, and what a user may change of it."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import Field, computed_field

from kraken_server.models.base import Model
from kraken_server.settings import IS_WORD, Request, example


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
    project: str | None = Field(None, description="That of its campaign.")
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
