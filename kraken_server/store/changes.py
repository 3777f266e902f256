"""What a campaign has to store since its last commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from kraken_server.models import Bug, Build, CoveragePoint, DegreeChange, Scaling


class NewInput(NamedTuple):
    name: str  # the SHA-1 of its data
    data: bytes
    parent: str | None  # none for a seed


class Reproducer(NamedTuple):
    data: bytes
    report: str


class ModuleCoverage(NamedTuple):
    path: bytes
    id: bytes
    has_regions: bool
    edges: bytes  # for each, a 32-bit count of the inputs that reach it
    regions: bytes  # for each, 0, or what `reached_by` gives for the first to reach it


BY_FIRST_WORKER = 2


def reached_by(worker: int | None) -> int:
    return 1 if worker is None else BY_FIRST_WORKER + worker % (256 - BY_FIRST_WORKER)


class NewEvent(NamedTuple):
    time: datetime
    type: str
    data: dict[str, Any]


@dataclass
class Changes:
    builds: list[Build] = field(default_factory=list)
    pruned_builds: list[str] = field(default_factory=list)
    inputs: list[NewInput] = field(default_factory=list)
    removed_inputs: set[str] = field(default_factory=set)  # others have their coverage
    points: list[CoveragePoint] = field(default_factory=list)
    degrees: list[DegreeChange] = field(default_factory=list)
    scaling: Scaling | None = None
    bugs: dict[str, Bug] = field(default_factory=dict)
    reproducers: dict[str, Reproducer] = field(default_factory=dict)  # by bug
    originals: dict[str, bytes] = field(default_factory=dict)  # for bugs that have none yet
    samples: dict[tuple[str, str], bytes] = field(default_factory=dict)  # by bug and name
    triaged: set[str] = field(default_factory=set)  # inputs that need wait no longer
    coverage: list[ModuleCoverage] | None = None
    signatures: dict[str, str] = field(default_factory=dict)  # to bugs
    reviewed_rules: Sequence[Sequence[str]] | None = None
    events: list[NewEvent] = field(default_factory=list)
