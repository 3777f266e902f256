"""Compares the ant colony with a favoured set, with few workers and with many on the same cores."""

from collections.abc import Sequence
from statistics import geometric_mean, median

from msgspec import Struct

from benchmarks.branches import BranchCounter
from benchmarks.fuzzers import Kraken
from benchmarks.jobs import Experiment, Job, build_all
from benchmarks.programs import Program
from benchmarks.report import spread, table
from benchmarks.trials import fuzz, scratch_folder
from benchmarks.work import WORK
from kraken_server.store.campaign_reader import CampaignReader

_SCHEDULERS = {"Colony": "", "Favoured set": "colony"}


class Result(Struct, frozen=True):
    branches: int
    contribution_ratio: float


def _measure(job: Job, cores: list[int]) -> Result:
    with scratch_folder(job.program) as folder:
        fuzz(job.program, job.fuzzer, folder, job.seconds, job.seed, cores)
        with CampaignReader(folder / "out") as reader:
            ratio = reader.scaling().contribution_ratio
        assert ratio is not None
        counter = BranchCounter(job.program, folder / "replay", len(cores))
        return Result(counter.add(list(folder.glob(f"{job.fuzzer.corpus}/*"))), ratio)


def compare_schedulers(
    programs: Sequence[Program], workers: int, seconds: int, trials: int, cores: list[int]
) -> str:
    """Returns the table for so many workers. Each trial is saved."""
    options = ["-j", str(workers), "--parallelism", "fixed"]
    fuzzers = [Kraken(name, options, without) for name, without in _SCHEDULERS.items()]
    jobs = [
        Job(program, fuzzer, seconds, seed)
        for seed in range(1, trials + 1)
        for program in programs
        for fuzzer in fuzzers
    ]
    build_all(jobs, "neutral")
    experiment = Experiment(
        WORK / "trials" / "colony", Result, lambda job, _: _measure(job, cores), str
    )
    results = experiment.run(jobs, cores=1)  # One trial at a time has all of the cores.
    shares = (f"New finds: {name.lower()}" for name in _SCHEDULERS)
    rows, leads = [[f"Branches, {workers} workers", *_SCHEDULERS, "Ratio", *shares]], []
    for place, program in enumerate(programs):
        sides = [results[2 * place + side :: 2 * len(programs)] for side in (0, 1)]
        branches = [[result.branches for result in side] for side in sides]
        leads.append(median(branches[0]) / median(branches[1]))
        new = (f"{median(result.contribution_ratio for result in side):.0%}" for side in sides)
        rows.append([program.name, *map(spread, branches), f"{leads[-1]:.2f}x", *new])
    return f"{table(rows)}\n\nThe geometric mean of the ratios is {geometric_mean(leads):.3f}x."
