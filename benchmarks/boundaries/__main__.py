"""`python -m benchmarks.boundaries`"""

from typing import Annotated

import typer

from benchmarks.boundaries.planting import LIBRARIES, plant
from benchmarks.boundaries.scores import Score, measure, render
from benchmarks.fuzzers import KRAKEN, available_peers
from benchmarks.jobs import Cores, Experiment, Fresh, Job, build_all
from benchmarks.release import Release
from benchmarks.work import WORK


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(LIBRARIES))] = None,
    planting: Annotated[
        int, typer.Option(help="The seed that chooses the faults. Tune on any other than 1.")
    ] = 1,
    seconds: Annotated[int, typer.Option(min=2)] = 60,
    trials: Annotated[int, typer.Option(min=1)] = 3,
    release: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="Also run this commit of Kraken.")
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="List the faults, and stop.")] = False,
    cores: Cores = 1,
    fresh: Fresh = False,
) -> None:
    """Counts the planted off-by-one faults that each fuzzer triggers, on one core.

    Each trial is saved, so the same command continues a run that was interrupted.
    """
    if unknown := set(names or ()) - set(LIBRARIES):
        raise typer.BadParameter(f"there is no library called {', '.join(sorted(unknown))}")
    plantings = {name: plant(LIBRARIES[name], planting) for name in names or LIBRARIES}
    if list_only:
        for name, (_, faults) in plantings.items():
            print("\n".join(f"{name} {number}: {fault}" for number, fault in enumerate(faults)))
        return
    fuzzers = [*available_peers(), *([Release(release)] if release else []), KRAKEN]
    jobs = [
        Job(program, fuzzer, seconds, seed)
        for seed in range(1, trials + 1)
        for program, _ in plantings.values()
        for fuzzer in fuzzers
    ]
    build_all(jobs)
    experiment = Experiment(
        WORK / "trials" / "boundaries",
        Score,
        measure,
        lambda score: f"{len(score.faults)} faults in {score.runs:,} runs",
    )
    scores = experiment.run(jobs, cores or 1, fresh)
    print(f"\n{render(scores, {name: len(each.faults) for name, each in plantings.items()})}")


if __name__ == "__main__":
    typer.run(main)
