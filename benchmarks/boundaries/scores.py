"""Runs one trial on a planted library, and turns the trials into a table."""

from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

from benchmarks.boundaries import markers
from benchmarks.fuzzers import KRAKEN, PEERS
from benchmarks.jobs import Job
from benchmarks.report import spread, table
from benchmarks.trials import fuzz, scratch_folder


class Score(Struct, frozen=True):
    """The faults that any run of one trial triggered, whether or not the fuzzer kept its input."""

    program: str
    fuzzer: str
    seed: int
    runs: int
    faults: list[int]


def measure(job: Job, core: int) -> Score:
    with scratch_folder(job.program) as folder:
        marks = markers.create_marks(folder / "marks")
        fuzzer = job.fuzzer.sharing(markers.VARIABLE, marks)
        runs = fuzz(job.program, fuzzer, folder, job.seconds, job.seed, [core])
        faults = sorted(markers.read_marks(marks))
    return Score(job.program.name, job.fuzzer.name, job.seed, runs, faults)


def render(scores: Sequence[Score], planted: Mapping[str, int]) -> str:
    """Returns a row for each library, and one for the totals of the trials that share a seed."""
    fuzzers = list(dict.fromkeys([KRAKEN.name, *(score.fuzzer for score in scores)]))
    peers = [peer.name for peer in PEERS if peer.name in fuzzers]
    releases = [name for name in fuzzers[1:] if name not in peers]
    ratios = (f"To {name}" for name in ("the best peer", *releases))
    rows = [["Faults triggered", "Planted", "By any", *fuzzers, *ratios]]
    for title, libraries in [*((name, [name]) for name in planted), ("All", list(planted))]:
        own = [score for score in scores if score.program in libraries]
        counts = {name: _totals([s for s in own if s.fuzzer == name]) for name in fuzzers}
        best = max(median(counts[name]) for name in peers)
        others = (best, *(median(counts[name]) for name in releases))
        rows.append(
            [
                title,
                str(sum(planted[name] for name in libraries)),
                str(len({(score.program, fault) for score in own for fault in score.faults})),
                *map(spread, counts.values()),
                *(f"{median(counts[KRAKEN.name]) / each:.2f}x" if each else "" for each in others),
            ]
        )
    return table(rows)


def _totals(scores: Sequence[Score]) -> list[int]:
    seeds = {score.seed for score in scores}
    return [sum(len(score.faults) for score in scores if score.seed == seed) for seed in seeds]
