"""The models of a bug, of its evidence, and of a user's changes to it."""

import shlex
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import FailFast, Field, computed_field, model_validator

from kraken_server.models.base import Model, etag_of
from kraken_server.models.weaknesses import weakness_of
from kraken_server.settings import IS_WORD, Items, Request, example


class Frame(Model):
    """One frame of a symbolised stack."""

    function: str
    file: str | None
    line: int | None
    column: int | None = None
    function_line: int | None = Field(None, description="The line at which the function begins.")
    module: str | None


class Location(Model):
    """The place in the source that is blamed for a bug."""

    function: str
    file: str = Field(description="The path, relative to the source root if it is under that.")
    line: int
    column: int | None


class Snippet(Model):
    """A few consecutive lines of source."""

    first_line: int
    lines: list[str]


class SourceFrame(Frame):
    """A frame with the source around it."""

    is_library: bool = Field(description="Whether it is outside the code that is being fuzzed.")
    snippet: Snippet | None = Field(description="Null if its file is not under the source root.")


class Stack(Model):
    """One stack of a bug's report, such as where it crashed or where its memory was freed."""

    title: str
    frames: list[SourceFrame] = Field(description="Its frames, innermost first.")
    omitted: int = Field(0, description="How many outer frames are left out.")


class Stacks(Model):
    """Every stack of a bug's report, with the source of the build that crashed."""

    items: list[Stack]
    build: str | None = Field(
        description="The build that crashed. Null for a bug that release 1.0 stored, which has "
        "only its first stack here until a new build shows it."
    )
    revision: str | None


class Reproduction(Model):
    """How often a bug's input was replayed, and how many of those replays hit the bug."""

    attempts: int
    crashes: int


class BugStatus(StrEnum):
    """Whether a bug is open, ignored by a user, or fixed."""

    OPEN = "open"
    IGNORED = "ignored"
    FIXED = "fixed"


class Severity(StrEnum):
    """How dangerous a bug is likely to be."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


class Sender(StrEnum):
    """Who says something in a conversation."""

    CLIENT = "client"
    SERVER = "server"


class Turn(Model):
    """One message to a server, or its reply."""

    sender: Sender
    size: int = Field(description="Its length in bytes. A bug's input is all the client's turns.")
    text: str = Field(description="Its bytes, with escapes such as `\\r` and `\\x00`.")
    is_cut: bool = Field(description="Whether `text` is only its start.")

    def __str__(self) -> str:
        rest = f"... ({self.size:,} bytes)" if self.is_cut else ""
        return f"{'>' if self.sender is Sender.CLIENT else '<'} {self.text}{rest}"


class Conversation(Model):
    """The messages that lead a server to a bug, and its replies."""

    socket: str
    turns: list[Turn]

    @property
    def message_count(self) -> int:
        """How many messages the client sends."""
        return sum(turn.sender is Sender.CLIENT for turn in self.turns)


class Evidence(Model):
    """What a bug's reproducer shows."""

    kind: str
    title: str
    severity: Severity = Severity.LOW
    detail: str = Field("", description="A detail, such as an access's size or an assertion.")
    location: Location | None = None
    snippet: Snippet | None = Field(None, description="The source around its location.")
    frames: list[Frame] = Field(description="The stack within the user's code, innermost first.")
    variant: str = Field("fast", description="The build that shows it: `fast`, or a sanitized one.")
    sanitizers: list[str] = Field([], description="The sanitizers of the build that shows it.")
    reproduction: Reproduction
    input_size: int
    command: list[str] = Field(
        [],
        description="The command that shows it. @@ stands for the input file, and @@.second for "
        "the second file; without a plain @@, the input is stdin.",
    )
    options: list[str] | None = Field(
        None,
        description="If options are fuzzed, the arguments that it needs besides the campaign's. "
        "An empty list means that it happens with any options.",
    )
    shell_line: str | None = Field(
        None,
        description="If options are fuzzed, a shell's command that shows it when it is run in the "
        "folder with the bug's files.",
    )
    draft_calls: list[str] | None = Field(
        None,
        description="If a harness that Kraken drafted has hit it, the calls there that led to it. "
        "Check that they use the library properly.",
    )
    conversation: Conversation | None = Field(
        None, description="If the target is a server, what it was sent and what it replied."
    )

    def needs_text(self) -> str:
        """Says which options the bug needs. The text is empty if options are not fuzzed."""
        if self.options is None:
            return ""
        return f"needs `{shlex.join(self.options)}`" if self.options else "with any options"

    def main_draft_calls(self) -> list[str]:
        """Returns the first and the last two of a draft's calls, which fit in a list of bugs."""
        calls = self.draft_calls or []
        return [*calls[:2], "...", *calls[-2:]] if len(calls) > 5 else calls

    def source_line(self) -> str | None:
        """Returns the text of the line that is blamed, if the source is known."""
        if not self.location or not self.snippet:
            return None
        return self.snippet.lines[self.location.line - self.snippet.first_line].strip()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reproduction_rate(self) -> float | None:
        """The fraction of the bug's replays that hit it."""
        attempts = self.reproduction.attempts
        return self.reproduction.crashes / attempts if attempts else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flaky(self) -> bool:
        """Whether any replay has missed the bug."""
        return self.reproduction.crashes < self.reproduction.attempts

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cwe(self) -> str | None:
        """Its id in the Common Weakness Enumeration, such as `CWE-416`, if its kind has one."""
        return (weakness_of(self.kind, self.severity, self.detail) or (None, None))[0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cwe_name(self) -> str | None:
        """The name of its `cwe`."""
        return (weakness_of(self.kind, self.severity, self.detail) or (None, None))[1]


class Standing(StrEnum):
    """How a bug compares with the baseline: new, fixed there but back again, or known."""

    NEW = "new"
    REGRESSED = "regressed"
    KNOWN = "known"


class Introduction(Model):
    """The builds between which a bug came in. A build that has no revision goes by its id."""

    last_good: str | None = Field(
        description="The last revision that passes the bug's input. Null if all that are kept fail."
    )
    first_bad: str = Field(description="The first revision after that one which fails on it.")
    last_good_build: str | None
    first_bad_build: str

    def __str__(self) -> str:
        if self.last_good is None:
            return f"{self.first_bad} or earlier (no older build is kept)"
        return f"{self.first_bad} (last good: {self.last_good})"


class _Identified(Model):
    """A base class that puts `id` first among a bug's fields."""

    id: str


class Bug(Evidence, _Identified):
    """A distinct bug that a campaign has found, with its evidence and its history."""

    campaign: str
    project: str | None = Field(None, description="The project of its campaign.")
    status: BugStatus = BugStatus.OPEN
    status_reason: str | None = Field(None, description="Why the latest build has not closed it.")
    baseline: Standing | None = None
    baseline_reason: str | None = Field(None, description="The evidence for `baseline`.")
    split_from: str | None = Field(
        None, description="An earlier bug of the same kind and function, which this is not."
    )
    linked_to: str | None = Field(None, description="The same bug, in a campaign of its project.")
    note: str = ""
    external_ref: str | None = Field(None, description="A reference, such as a ticket's id.")
    duplicate_of: str | None = Field(None, description="The bug that its hits are counted for.")
    fingerprint: str | None = Field(
        None, description="A key that is the same in any campaign that finds the bug."
    )
    count: int = Field(description="How many runs hit it.")
    minimised: bool = False
    original_size: int | None = None
    found_in: str = Field(description="The build in which it was first seen.")
    found_in_revision: str | None = None
    introduced_in: Introduction | None = Field(
        None, description="Where it came in, once its input has been replayed on older builds."
    )
    fixed_in: str | None = Field(None, description="The build at which it was closed.")
    fixed_in_revision: str | None = None
    fix_verified: bool = Field(
        False, description="Whether its inputs pass on `fixed_in`. If not, a fix is only claimed."
    )
    last_seen_in: str | None = None
    checked_in: str | None = Field(None, description="The last build that it was replayed on.")
    first_seen_at: datetime
    last_seen_at: datetime
    updated_at: datetime | None = Field(
        None, description="When it last changed, apart from `count` and `last_seen_at`."
    )
    updated_by: str | None = Field(None, description="The token that last edited it.")

    @model_validator(mode="before")
    @classmethod
    def _infer_fix_verified(cls, row: Any) -> Any:
        """Fills in `fix_verified` for a row of release 1.0, which did not store it."""
        if isinstance(row, dict) and row.get("fixed_in") and "fix_verified" not in row:
            has_passed = row["fixed_in"] != (row.get("last_seen_in") or row.get("found_in"))
            return row | {"fix_verified": has_passed and not row.get("flaky")}
        return row

    @computed_field  # type: ignore[prop-decorator]
    @property
    def etag(self) -> str:
        """A tag for `If-Match`. It changes with the fields that can be edited."""
        return etag_of(self, BugEdit.model_fields)

    def searched_text(self) -> str:
        """Returns the text in which a search looks for its words."""
        texts = [self.id, self.kind, self.title, self.detail, self.note, self.external_ref]
        for place in filter(None, [*self.frames, self.location]):
            texts += [place.function, place.file]
        return " ".join(dict.fromkeys(filter(None, texts)))

    @property
    def fails_gate(self) -> bool:
        """Whether the bug fails a CI job: it is open, and with a baseline, new and not flaky."""
        is_new = self.baseline is not Standing.KNOWN
        return self.status is BugStatus.OPEN and is_new and not (self.baseline and self.flaky)


class BugCounts(Model):
    """How many bugs match a filter."""

    total: int
    kinds: dict[str, int] = Field(description="How many match of each kind, in order of name.")


class BugOrder(StrEnum):
    """The order of a list of bugs."""

    UPDATED = "updated"  # The bug that changed last comes last.
    SEVERITY = "severity"  # The most severe come first, and of those the newest.
    NEWEST = "newest"
    OLDEST = "oldest"


class BugAction(StrEnum):
    """What happened to a bug. Only `edited` is done by a user."""

    FOUND = "found"
    EDITED = "edited"
    FIX_VERIFIED = "fix-verified"
    REOPENED = "reopened"


class FieldChange(Model):
    """The values of a field before and after a change."""

    field: str
    old: str | None
    new: str | None


class BugChange(Model):
    """An entry in a bug's history."""

    time: datetime
    action: BugAction
    author: str | None = Field(description="Who edited it: a token's name, or a local user's.")
    build: str = Field(description="The campaign's build at the time.")
    revision: str | None
    fields: list[FieldChange] = []


class BugEdit(Request):
    """A user's change to a bug. Only the fields that are given change."""

    model_config = example(status="ignored", note="Needs a 4 GB file.", external_ref="SEC-42")

    status: BugStatus = Field(BugStatus.OPEN, strict=False)
    note: Annotated[str, Field(max_length=10_000), IS_WORD] = ""
    external_ref: Annotated[str, Field(max_length=2000), IS_WORD] | None = None
    duplicate_of: str | None = Field(
        None,
        pattern=r"^\w{1,64}$",
        description="The bug that this duplicates. It is then `ignored`.",
    )


class BugEdits(Request):
    """One change to many bugs, of any campaigns."""

    model_config = example(ids=["3fa9c2d41b07"], edit={"external_ref": "SEC-42"})

    ids: Items[Annotated[str, Field(pattern=r"^\w{1,64}$")]] = Field(min_length=1, max_length=1000)
    edit: BugEdit
    if_match: Annotated[dict[str, str], FailFast()] = Field(
        {}, max_length=1000, description="The `etag` that a bug must still have, by its id."
    )


class EditedBugs(Model):
    """The result of a change to many bugs. A bug that is refused does not stop the others."""

    changed: list[Bug]
    refused: dict[str, str] = Field(description="Why a bug was left as it was, by its id.")
