"""The changes that a campaign collects between two commits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from kraken_server.models import (
    Bug,
    BugChange,
    Build,
    ChangeCoverage,
    CoveragePoint,
    DegreeChange,
    FoundOption,
    Scaling,
    Stacks,
)


class NewInput(NamedTuple):
    """An input that has been added to the corpus."""

    name: str  # the SHA-1 of its data
    data: bytes
    parent: str | None  # the name of the input that it was mutated from, or None for a seed


class Reproducer(NamedTuple):
    """The input that shows a bug, and the report and stacks of its crash."""

    data: bytes
    report: str
    stacks: Stacks


class ModuleCoverage(NamedTuple):
    """The coverage of one executable or shared library."""

    path: bytes
    id: bytes
    has_regions: bool
    edges: bytes  # for each edge, a 32-bit count of the inputs that reach it
    regions: bytes  # for each region, `reached_by` of the first worker to reach it, or else 0


BY_FIRST_WORKER = 2  # the byte that stands for worker 0 in `ModuleCoverage.regions`


def reached_by(worker: int | None) -> int:
    """Returns the byte that marks a region as reached by a worker, or 1 if `worker` is None."""
    return 1 if worker is None else BY_FIRST_WORKER + worker % (256 - BY_FIRST_WORKER)


class NewEvent(NamedTuple):
    """An event of a campaign, such as `bug.found`, before the daemon has given it an id."""

    time: datetime
    type: str
    data: dict[str, Any]


@dataclass
class Changes:
    """Everything that the next commit has to store, apart from the settings and the summary."""

    builds: list[Build] = field(default_factory=list)
    pruned_builds: list[str] = field(default_factory=list)
    inputs: list[NewInput] = field(default_factory=list)
    removed_inputs: set[str] = field(default_factory=set)  # Other inputs have their coverage.
    points: list[CoveragePoint] = field(default_factory=list)
    degrees: list[DegreeChange] = field(default_factory=list)
    options: list[FoundOption] | None = None  # These replace the stored ones.
    scaling: Scaling | None = None
    bugs: dict[str, Bug] = field(default_factory=dict)
    history: list[tuple[str, BugChange]] = field(default_factory=list)  # with each bug's id
    reproducers: dict[str, Reproducer] = field(default_factory=dict)  # by bug id
    originals: dict[str, bytes] = field(default_factory=dict)  # stored only if the bug has none
    samples: dict[tuple[str, str], bytes] = field(default_factory=dict)  # by bug and name
    triaged: set[str] = field(default_factory=set)  # names of files to remove from `untriaged`
    coverage: dict[str, list[ModuleCoverage]] = field(default_factory=dict)  # by build
    dismissals: dict[str, bool] = field(default_factory=dict)  # False restores a suggestion.
    changed_lines: ChangeCoverage | None = None
    signatures: dict[str, str] = field(default_factory=dict)  # the bug id for each signature
    reviewed_rules: Sequence[Sequence[str]] | None = None
    events: list[NewEvent] = field(default_factory=list)
