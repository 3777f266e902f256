"""`python -m benchmarks.options`"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated

import msgspec
import typer

from benchmarks.builds import build
from benchmarks.fuzzers import Kraken
from benchmarks.options.report import render
from benchmarks.options.trial import OPTIONS, USUAL, Trial, run_trial
from benchmarks.programs import TOOLS, Program
from benchmarks.work import WORK

_AT_ONCE = 2


class Bench:
    """Runs each trial that is not saved yet on a free core, and saves it."""

    def __init__(self, results: Path, seconds: int, cores: list[int]) -> None:
        self._results = results
        self._seconds = seconds
        self._cores: SimpleQueue[int] = SimpleQueue()
        for core in cores:
            self._cores.put(core)

    def run(self, job: tuple[Program, Kraken, int]) -> Trial:
        """Returns the trial of a program, a fuzzer and a seed."""
        program, fuzzer, seed = job
        saved = self._results / f"{program.name}-{fuzzer.name}-{self._seconds}s-{seed}.json"
        if saved.exists():
            trial = msgspec.json.decode(saved.read_bytes(), type=Trial)
            print(f"{_describe(trial)} (from an earlier run)", flush=True)
            return trial
        core = self._cores.get()
        try:
            trial = run_trial(program, fuzzer, self._seconds, seed, core)
        finally:
            self._cores.put(core)
        partial = saved.with_suffix(".partial")
        partial.write_bytes(msgspec.json.encode(trial))
        partial.replace(saved)
        print(_describe(trial), flush=True)
        return trial


def _describe(trial: Trial) -> str:
    return (
        f"{trial.program}, {trial.fuzzer}, seed {trial.seed}: {len(trial.branches):,} branches at "
        f"{trial.runs_per_s:,.0f} runs/s; replayed {trial.inputs:,} inputs in "
        f"{trial.replay_s:.0f} s, of which {trial.with_options:,} have options and "
        f"{trial.lost:,} died"
    )


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(TOOLS))] = None,
    seconds: Annotated[int, typer.Option(min=2, help="The length of each trial.")] = 60,
    seeds: Annotated[
        list[int] | None, typer.Option("--seed", help="Repeatable. By default 1, 2 and 3.")
    ] = None,
    results: Annotated[
        Path,
        typer.Option(help="Trials saved here are not run again. Change it when Kraken changes."),
    ] = WORK / "options",
) -> None:
    """Runs Kraken with one command line and with --fuzz-options, each on one core."""
    if unknown := set(names or ()) - set(TOOLS):
        raise typer.BadParameter(f"there is no program called {', '.join(sorted(unknown))}")
    programs = [TOOLS[name] for name in dict.fromkeys(names or TOOLS)]
    for program in programs:
        for variant in ("neutral", "kraken"):
            build(program, variant)
    jobs = [
        (program, fuzzer, seed)
        for seed in dict.fromkeys(seeds or (1, 2, 3))
        for program in programs
        for fuzzer in (USUAL, OPTIONS)
    ]
    results.mkdir(parents=True, exist_ok=True)
    cores = sorted(os.sched_getaffinity(0))[-_AT_ONCE:]
    with ThreadPoolExecutor(len(cores)) as pool:
        text = render(list(pool.map(Bench(results, seconds, cores).run, jobs)))
    (results / "table.md").write_text(f"{text}\n")
    print(f"\n{text}\n\nThe trials and the table are in {results}.")


if __name__ == "__main__":
    typer.run(main)
