"""`make bench ARGS=...`"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated

import msgspec
import typer

from benchmarks import plots, report
from benchmarks.builds import WORK, build
from benchmarks.fuzzers import KRAKEN, PEERS, Fuzzer
from benchmarks.programs import EMPTY, PROGRAMS, Program
from benchmarks.trials import Trial, run_trial

_EMPTY_SECONDS = 20  # it has no coverage to wait for


class Bench:
    def __init__(self, quick: bool, seconds: int, cores: list[int]) -> None:
        self._quick = quick
        self._seconds = seconds
        self._cores: SimpleQueue[int] = SimpleQueue()
        for core in cores:
            self._cores.put(core)

    def run(self, job: tuple[Program, Fuzzer, int]) -> Trial:
        program, fuzzer, seed = job
        seconds = min(self._seconds, _EMPTY_SECONDS) if program is EMPTY else self._seconds
        machine = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        saved = WORK / "peers" / machine / f"{program.name}-{fuzzer.name}-{seconds}-{seed}.json"
        if self._quick and saved.exists():
            return msgspec.json.decode(saved.read_bytes(), type=Trial)
        core = self._cores.get()
        try:
            trial = run_trial(program, fuzzer, seconds, seed, [core], with_curve=not self._quick)
        finally:
            self._cores.put(core)
        figures = f"{trial.branches:,} branches at {trial.runs_per_s:,.0f} runs/s"
        print(f"{program.name}, {fuzzer.name}, seed {seed}: {figures}", flush=True)
        if fuzzer is not KRAKEN:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(msgspec.json.encode(trial))
        return trial


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(PROGRAMS))] = None,
    quick: Annotated[
        bool, typer.Option(help="For tuning: a trial on every core, and the peers' saved results.")
    ] = False,
    seconds: Annotated[int | None, typer.Option(min=2, help="60, or 20 if quick.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="3, or 1 if quick.")] = None,
) -> None:
    """Runs Kraken beside libFuzzer and AFL++, each on one core."""
    if unknown := set(names or ()) - set(PROGRAMS):
        raise typer.BadParameter(f"there is no program called {', '.join(sorted(unknown))}")
    jobs = [
        (PROGRAMS[name], fuzzer, seed)
        for seed in range(1, 1 + (trials or (1 if quick else 3)))
        for name in names or PROGRAMS
        for fuzzer in (*PEERS, KRAKEN)
        if fuzzer.supports(PROGRAMS[name])
    ]
    for program, fuzzer, _ in jobs:
        for variant in ("neutral", *fuzzer.variants):
            build(program, variant)

    cores = sorted(os.sched_getaffinity(0))[0 if quick else -1 :]
    bench = Bench(quick, seconds or (20 if quick else 60), cores)
    with ThreadPoolExecutor(len(cores)) as pool:
        done = list(pool.map(bench.run, jobs))
    results = report.Results(done)
    tables = report.render(results, with_curves=not quick)
    print(f"\n{tables}")
    if not quick:
        (WORK / "trials.json").write_bytes(msgspec.json.encode(done))
        (WORK / "tables.md").write_text(f"{tables}\n")
        if results.real_programs:
            plots.draw(results, WORK / "coverage.svg")
        print(f"\nThe trials, tables and plots are in {WORK}.")


if __name__ == "__main__":
    typer.run(main)
