"""`python -m benchmarks.parallel`"""

import os
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from typing import Annotated

import typer

from benchmarks.builds import build
from benchmarks.fuzzers import Fuzzer
from benchmarks.parallel.behaviour import CHECKS
from benchmarks.parallel.colony import compare_schedulers
from benchmarks.parallel.contenders import GROUPS
from benchmarks.programs import PROGRAMS
from benchmarks.report import spread, table
from benchmarks.trials import run_trial

_PROGRAMS = [PROGRAMS[name] for name in ("libpng", "libxml2", "sqlite")]
_PARTS = [*GROUPS, *CHECKS, "colony"]
_COLONY_SECONDS = 30  # Sixteen workers take several seconds to start on two cores.


def _compare(fuzzers: list[Fuzzer], seconds: int, trials: int, cores: list[int]) -> str:
    branches: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for seed in range(1, trials + 1):
        for program in _PROGRAMS:
            for fuzzer in fuzzers:
                for variant in ("neutral", *fuzzer.variants):
                    build(program, variant)
                trial = run_trial(program, fuzzer, seconds, seed, cores, with_curve=False)
                print(f"{program.name}, {fuzzer.name}, seed {seed}: {trial.branches:,}", flush=True)
                branches[fuzzer.name, program.name].append(trial.branches)
    rows = [["Branches", *(program.name for program in _PROGRAMS), "To the first row"]]
    for fuzzer in fuzzers:
        own, first = ([branches[f.name, p.name] for p in _PROGRAMS] for f in (fuzzer, fuzzers[0]))
        ratio = geometric_mean(median(a) / median(b) for a, b in zip(own, first, strict=True))
        rows.append([fuzzer.name, *map(spread, own), f"{ratio:.2f}x"])
    return table(rows)


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=", ".join(_PARTS))] = None,
    seconds: Annotated[int, typer.Option(min=2)] = 8,
    trials: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    """Runs every part unless some are named, on two cores."""
    parts = parts or _PARTS
    if unknown := set(parts) - set(_PARTS):
        raise typer.BadParameter(f"there is no part called {', '.join(sorted(unknown))}")
    cores = sorted(os.sched_getaffinity(0))[-2:]
    os.sched_setaffinity(0, cores)
    for program in (PROGRAMS["cjson"], *_PROGRAMS):
        build(program, "kraken")
    for check in (CHECKS[name] for name in parts if name in CHECKS):
        with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as scratch:
            print(check(Path(scratch)), flush=True)
    if fuzzers := [fuzzer for name in parts for fuzzer in GROUPS.get(name, [])]:
        print(_compare(fuzzers, seconds, trials, cores))
    for workers in (16, 2) if "colony" in parts else ():
        print(compare_schedulers(_PROGRAMS, workers, max(seconds, _COLONY_SECONDS), trials, cores))


if __name__ == "__main__":
    typer.run(main)
