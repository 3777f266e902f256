"""`make bench ARGS=...`"""

import os
from typing import Annotated

import msgspec
import typer

from benchmarks import plots, report
from benchmarks.fuzzers import KRAKEN, PEERS, Fuzzer, available_peers
from benchmarks.jobs import Cores, Experiment, Fresh, Job, build_all, last_cores
from benchmarks.programs import EMPTY, PROGRAMS, Program, ProgramSet
from benchmarks.release import Release
from benchmarks.trials import Trial, run_trial
from benchmarks.work import WORK

_EMPTY_SECONDS = 20  # it has no coverage to wait for
_PEERS = {peer.name: peer for peer in PEERS}


def _choose_programs(names: list[str], only: ProgramSet | None) -> list[Program]:
    if unknown := set(names) - set(PROGRAMS):
        raise typer.BadParameter(f"there is no program called {', '.join(sorted(unknown))}")
    named = [PROGRAMS[name] for name in dict.fromkeys(names or PROGRAMS)]
    if chosen := [program for program in named if only in (None, program.program_set)]:
        return chosen
    raise typer.BadParameter(f"none of these programs is in the {only} set")


def _choose_peers(name: str | None, programs: list[Program]) -> list[Fuzzer]:
    if name is None:
        return available_peers()
    if name not in _PEERS:
        raise typer.BadParameter(f"there is no peer called {name}")
    if not all(map(_PEERS[name].supports, programs)):
        raise typer.BadParameter(f"{name} runs only harnesses, and no whole program")
    return [_PEERS[name]]


def _experiment(cores: int, with_curve: bool) -> Experiment[Trial]:
    idle = sorted(os.sched_getaffinity(0) - set(last_cores(cores))) if cores == 1 else []
    return Experiment(
        WORK / "trials" / ("curves" if with_curve else "branches"),
        Trial,
        lambda job, core: run_trial(
            job.program, job.fuzzer, job.seconds, job.seed, [core], with_curve, idle
        ),
        lambda trial: f"{trial.branches:,} branches at {trial.runs_per_s:,.0f} runs/s",
    )


def _report(trials: list[Trial], program_set: ProgramSet, release: str, quick: bool) -> None:
    results = report.Results(trials, release)
    tables = f"## The {program_set} set\n\n{report.render(results, with_curves=not quick)}"
    print(f"\n{tables}")
    if not quick:
        (WORK / f"{program_set}.json").write_bytes(msgspec.json.encode(trials))
        (WORK / f"{program_set}.md").write_text(f"{tables}\n")
        if results.real_programs:
            plots.draw(results, WORK / f"{program_set}.svg")
        print(f"\nThe trials, tables and plots are in {WORK / program_set}.*")


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(PROGRAMS))] = None,
    only: Annotated[
        ProgramSet | None, typer.Option("--set", help="Both, or the tuning set if quick.")
    ] = None,
    quick: Annotated[
        bool, typer.Option(help="For tuning: short trials, on every core, with no curves.")
    ] = False,
    seconds: Annotated[int | None, typer.Option(min=2, help="60, or 20 if quick.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="3, or 1 if quick.")] = None,
    release: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="Also run this commit of Kraken.")
    ] = None,
    peer: Annotated[
        str | None, typer.Option(help=f"Run only this peer: {', '.join(_PEERS)}.")
    ] = None,
    cores: Cores = None,
    fresh: Fresh = False,
) -> None:
    """Runs Kraken beside libFuzzer, AFL++ and LibAFL, each on one core.

    Each trial is saved, so the same command continues a run that was interrupted.
    """
    if quick and not names:
        only = only or ProgramSet.TUNING
    programs = _choose_programs(names or [], only)
    seconds = seconds or (20 if quick else 60)
    cores = cores or (len(os.sched_getaffinity(0)) if quick else 1)
    experiment = _experiment(cores, with_curve=not quick)
    earlier = [Release(release)] if release else []
    fuzzers = [*_choose_peers(peer, programs), *earlier, KRAKEN]
    jobs = [
        Job(program, fuzzer, min(seconds, _EMPTY_SECONDS) if program is EMPTY else seconds, seed)
        for seed in range(1, 1 + (trials or (1 if quick else 3)))
        for program in programs
        for fuzzer in fuzzers
        if fuzzer.supports(program)
    ]
    build_all(jobs, "neutral")
    done = experiment.run(jobs, cores, fresh)
    for program_set in ProgramSet:
        if own := [each for each in done if PROGRAMS[each.program].program_set == program_set]:
            _report(own, program_set, earlier[0].name if earlier else "", quick)


if __name__ == "__main__":
    typer.run(main)
