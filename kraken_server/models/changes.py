"""The models that say which of a diff's lines were tested."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field

from kraken_server.models.base import Model
from kraken_server.models.bugs import Location


class ChangedLine(Model):
    """A line of code that a diff adds or changes."""

    file: str = Field(description="The path, as the diff gives it.")
    line: int = Field(description="The line's number after the change.")
    text: str
    function: str | None = None
    beside_deletion: bool = Field(False, description="It stands in for code that was deleted.")
    inputs: int = Field(0, description="At least this many inputs reach it.")
    reason: str = Field("", description="Why no input reaches it.")
    blocker: Location | None = Field(None, description="The branch at which inputs turn away.")


class ChangeCounts(Model):
    """How many of a diff's lines were reached, were missed, or are in no target."""

    reached: int
    missed: int
    not_built: int

    @property
    def total(self) -> int:
        """The number of changed lines that have code."""
        return self.reached + self.missed + self.not_built

    def __str__(self) -> str:
        if not self.total:
            return "The diff has no statements: 0 of 0 changed lines were reached."
        parts = [(self.missed, "not reached"), (self.not_built, "not in any target")]
        rest = "".join(f"; {count:,} {words}" for count, words in parts if count)
        return f"{self.reached:,} of {self.total:,} changed lines were reached{rest}."


class ChangeCoverage(Model):
    """Every line of code that a diff changes. Comments and lines like `}` are left out."""

    reached: list[ChangedLine] = []
    missed: list[ChangedLine] = Field([], description="These are in a target, but never ran.")
    not_built: list[ChangedLine] = Field([], description="These are not in any target.")
    other_files: list[str] = Field([], description="The changed files that are not C or C++.")

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Merges the verdicts of several targets. A line is reached if any target reached it."""
        best: dict[tuple[str, int], tuple[str, ChangedLine]] = {}
        lists: dict[str, list[ChangedLine]] = {name: [] for name in ChangeCounts.model_fields}
        for name in lists:
            for line in (line for part in parts for line in getattr(part, name)):
                kind, other = best.setdefault(key := (line.file, line.line), (name, line))
                if kind == name and other is not line:
                    # A target that is blocked on the way says more than one that never calls it.
                    clearer = line if line.blocker and not other.blocker else other
                    inputs = other.inputs + line.inputs
                    best[key] = name, clearer.model_copy(update={"inputs": inputs})
        for _, (name, line) in sorted(best.items()):
            lists[name].append(line)
        others = {file for part in parts for file in part.other_files} - {file for file, _ in best}
        return cls(**lists, other_files=sorted(others))

    def counts(self) -> ChangeCounts:
        """Returns the length of each list of lines."""
        return ChangeCounts(
            **{name: len(getattr(self, name)) for name in ChangeCounts.model_fields}
        )
