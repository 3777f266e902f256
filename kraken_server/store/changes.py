"""What a campaign has to store since its last commit."""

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


class NewEvent(NamedTuple):
    time: datetime
    type: str
    data: dict[str, Any]


@dataclass
class Changes:
    builds: list[Build] = field(default_factory=list)
    inputs: list[NewInput] = field(default_factory=list)
    removed_inputs: set[str] = field(default_factory=set)  # smaller ones have replaced them
    points: list[CoveragePoint] = field(default_factory=list)
    degrees: list[DegreeChange] = field(default_factory=list)
    scaling: Scaling | None = None
    bugs: dict[str, Bug] = field(default_factory=dict)
    reproducers: dict[str, Reproducer] = field(default_factory=dict)  # by bug
    signatures: dict[str, str] = field(default_factory=dict)  # to bugs
    events: list[NewEvent] = field(default_factory=list)
