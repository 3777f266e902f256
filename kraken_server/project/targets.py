"""What `kraken init` has found: the targets to add, and what it has left out."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from kraken_server.analysis.sampling import Line, Sample, Sampler, choose_seeds
from kraken_server.ipc.records import Target
from kraken_server.languages import rust
from kraken_server.models import Bug
from kraken_server.project.checkout import BINARIES, FUZZ, SEEDS, TWINS, Checkout
from kraken_server.settings import Settings
from kraken_server.target.preflight import target_of
from kraken_server.triage.harness_check import describe_failure

_MOST_SEEDS = 40
_LONGEST_NAME = 50


class Fuzzed(NamedTuple):
    """What a short spell of fuzzing has found."""

    corpus: list[bytes]
    bugs: list[Bug]
    failure: str | None  # This says why the target could not be fuzzed, if it could not.


# This fuzzes a target, as its settings say, for at most a few seconds.
Fuzzer = Callable[[Settings], Fuzzed]


class TargetKind(StrEnum):
    """Where a target comes from."""

    HARNESS = "harness"
    DRAFT = "draft"
    PROGRAM = "program"
    SERVER = "server"


@dataclass
class NewTarget:
    """A target that is to be added to kraken.toml."""

    name: str
    kind: TargetKind
    source: Path  # A harness is named from the checkout's top, and a program from the build's.
    arguments: list[str] = field(default_factory=list)
    seeds: list[Sample] = field(default_factory=list)
    lines: set[Line] = field(default_factory=set)  # those that its seeds reach
    more: dict[str, Any] = field(default_factory=dict)  # further fields of its campaign

    @property
    def has_twin(self) -> bool:
        """Whether it has a sanitized build. Stable Rust has no sanitizers."""
        return not rust.is_source(str(self.source))

    def programs(self, checkout: Checkout) -> tuple[Path, Path]:
        """Returns the paths of its fast program and of its twin."""
        return checkout.root / BINARIES / self.name, checkout.root / TWINS / self.name

    def runnable(self, checkout: Checkout) -> Target:
        """Returns it as an executor runs it."""
        fast, twin = map(str, self.programs(checkout))
        settings = Settings(
            command=[fast, *self.arguments],
            sanitized=[twin] if self.has_twin else [],
            socket=self.more.get("socket"),
            cwd=str(checkout.root) if "cwd" in self.more else None,
        )
        return replace(target_of(settings, []), leaks=True)

    def table(self) -> dict[str, Any]:
        """Returns its table in kraken.toml."""
        is_program = self.kind in (TargetKind.PROGRAM, TargetKind.SERVER)
        fields: dict[str, Any] = {
            "program" if is_program else "harness": str(self.source),
            "command": [str(BINARIES / self.name), *self.arguments],
        }
        fields |= {"sanitized": [str(TWINS / self.name)]} if self.has_twin else {}
        return fields | ({"seeds": [str(SEEDS / self.name)]} if self.seeds else {}) | self.more


class Skip(NamedTuple):
    """A function, a file or a program that no target uses, and why."""

    subject: str
    reason: str
    is_notable: bool = True  # The others are only counted on the screen.
    is_final: bool = True  # A later `kraken init` does not try it again.


@dataclass
class Findings:
    """All that one `kraken init` has found."""

    checkout: Checkout
    taken: set[str]  # the names of kraken.toml's campaigns
    targets: list[NewTarget] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    used: dict[str, str] = field(default_factory=dict)  # the target that calls each function

    def new_name(self, wanted: str) -> str:
        """Returns a name that no campaign has, and no file that Kraken would write for it."""
        plain = re.sub(r"[^A-Za-z0-9_-]+", "_", wanted).strip("_-")[:_LONGEST_NAME] or "target"
        name, number, root = plain, 1, self.checkout.root
        taken = {TWINS.name, "rejected", *self.taken, *(each.name for each in self.targets)}
        while name in taken or (root / SEEDS / name).exists():
            number += 1
            name = f"{plain}_{number}"
        return name

    def new_source(self, wanted: str, suffix: str) -> Path:
        """Returns a path in fuzz/ that is free, for a harness whose name is free too."""
        name = self.new_name(wanted)
        while (self.checkout.root / FUZZ / f"{name}{suffix}").exists():
            self.taken.add(name)
            name = self.new_name(wanted)
        return FUZZ / f"{name}{suffix}"

    def find_seeds(self, target: NewTarget, samples: Sequence[Sample]) -> None:
        """Gives a target the samples that it gets furthest with, and lists any that it fails on."""
        fast = replace(target.runnable(self.checkout), leaks=False)
        with Sampler(fast, str(self.checkout.root)) as sampler:
            runs = sampler.run_all(each.data for each in samples)
            target.seeds = choose_seeds(samples, runs, _MOST_SEEDS)
            chosen = {each.name for each in target.seeds}
            pairs = list(zip(samples, runs, strict=True))
            lines = sampler.lines([run for each, run in pairs if each.name in chosen])
        target.lines = {line for line in lines if Path(line[0]) != target.source}
        if failed := [(each, run) for each, run in pairs if run.has_failed]:
            self.skip_seed(target, failed[0][0], describe_failure(failed[0][1]))

    def skip_seed(self, target: NewTarget, sample: Sample, failure: str) -> None:
        """Lists a sample on which a target fails."""
        reason = f"It is no seed, because {target.name} {failure} on it. That may be a bug."
        self.skipped.append(Skip(sample.name, reason, is_final=False))
