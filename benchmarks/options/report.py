"""Turns the trials into a Markdown table of medians."""

from collections.abc import Sequence
from statistics import geometric_mean, median

from benchmarks.options.trial import OPTIONS, USUAL, Trial
from benchmarks.report import spread, table

_HEADINGS = (
    "Program",
    "Branches, one command line",
    "Branches, with options",
    "Ratio",
    "Still covered",
    "Runs/s, one command line",
    "Runs/s, with options",
    "Ratio",
    "Crashes and hangs",
)
_KEY = (
    "Ratios are of medians. Still covered is the median share of the branches of one command line "
    "that the same seed also reached with options. Crashes and hangs are totals over the seeds, "
    "without and with options."
)


class Comparison:
    """The two kinds of trial of one program, paired by their seeds."""

    def __init__(self, program: str, trials: Sequence[Trial]) -> None:
        own = sorted((t for t in trials if t.program == program), key=lambda trial: trial.seed)
        self._program = program
        self._usual = [trial for trial in own if trial.fuzzer == USUAL.name]
        self._options = [trial for trial in own if trial.fuzzer == OPTIONS.name]

    @property
    def gain(self) -> float:
        """The median of branches with options, over the median without."""
        return median(_branches(self._options)) / median(_branches(self._usual))

    def row(self) -> list[str]:
        """Returns the program's row of the table."""
        usual, options = sides = self._usual, self._options
        still_covered = median(
            len(one.branches & other.branches) / len(one.branches)
            for one, other in zip(usual, options, strict=True)
        )
        return [
            self._program,
            *(spread(_branches(side)) for side in sides),
            f"{self.gain:.2f}x",
            f"{still_covered:.1%}",
            *(f"{_speed(side):,.0f}" for side in sides),
            f"{_speed(options) / _speed(usual):.0%}",
            " and ".join(str(sum(trial.crashes for trial in side)) for side in sides),
        ]


def render(trials: Sequence[Trial]) -> str:
    """Returns the table, and the mean and the lowest of its ratios of branches."""
    programs = dict.fromkeys(trial.program for trial in trials)
    comparisons = [Comparison(program, trials) for program in programs]
    gains = [comparison.gain for comparison in comparisons]
    headline = (
        f"Options reach {geometric_mean(gains):.2f}x the branches (geometric mean), "
        f"and the lowest ratio is {min(gains):.2f}x."
    )
    rows = [comparison.row() for comparison in comparisons]
    return "\n\n".join([table([_HEADINGS, *rows]), headline, _KEY])


def _branches(trials: Sequence[Trial]) -> list[int]:
    return [len(trial.branches) for trial in trials]


def _speed(trials: Sequence[Trial]) -> float:
    return median(trial.runs_per_s for trial in trials)
