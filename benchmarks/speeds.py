"""Compares Kraken with AFL++ by runs per second alone."""

import time
from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.fuzzers import Fuzzer
from benchmarks.jobs import Experiment, Job, build_all
from benchmarks.programs import Program
from benchmarks.report import spread, table
from benchmarks.trials import fuzz, scratch_folder
from benchmarks.work import WORK


class Pair(NamedTuple):
    """One row of the table."""

    title: str
    program: Program
    kraken: Fuzzer
    afl: Fuzzer


def compare(pairs: Sequence[Pair], seconds: int, trials: int, cores: int, fresh: bool) -> str:
    """Runs both fuzzers of each pair in turn, and returns the table."""
    jobs = [
        Job(pair.program, fuzzer, seconds, seed)
        for seed in range(1, trials + 1)
        for pair in pairs
        for fuzzer in (pair.kraken, pair.afl)
    ]
    build_all(jobs)
    experiment = Experiment(WORK / "trials" / "speeds", float, _speed, "{:,.0f} runs/s".format)
    speeds = experiment.run(jobs, cores, fresh)
    rows, ratios = [["Runs per second", "Kraken", "AFL++", "Ratio"]], []
    for place, pair in enumerate(pairs):
        ours, theirs = (speeds[2 * place + side :: 2 * len(pairs)] for side in (0, 1))
        ratios.append(median(ours) / median(theirs))
        rows.append([pair.title, spread(ours), spread(theirs), f"{ratios[-1]:.2f}x"])
    return f"{table(rows)}\n\nThe geometric mean of the ratios is {geometric_mean(ratios):.2f}x."


def _speed(job: Job, core: int) -> float:
    with scratch_folder(job.program) as folder:
        started = time.monotonic()
        runs = fuzz(job.program, job.fuzzer, folder, job.seconds, job.seed, [core])
        return runs / (time.monotonic() - started)
