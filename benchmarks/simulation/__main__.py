"""`python -m benchmarks.simulation`"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import mean, median
from typing import Annotated

import typer

from benchmarks.report import table
from benchmarks.simulation import experiments
from benchmarks.simulation.world import SCENARIOS
from kraken_server.strategy.adaptive import Adaptive
from kraken_server.strategy.annealing import Annealing

_CONTROLLERS: dict[str, experiments.MakeController] = {"adaptive": Adaptive, "annealing": Annealing}


def main(
    seeds: Annotated[int, typer.Option(min=1)] = 20,
    first_seed: Annotated[int, typer.Option(help="Tune on other seeds than these.")] = 1000,
) -> None:
    """Simulates three-hour campaigns under each controller, and under the core budget."""
    numbers = range(first_seed, first_seed + seeds)
    rows = [["Coverage, of the best fixed degree's (mean cores)", *_CONTROLLERS]]
    with ProcessPoolExecutor() as pool:
        for name, scenario in SCENARIOS.items():
            best = mean(experiments.best_fixed(scenario, seed) for seed in numbers)
            rows.append([name])
            for make in _CONTROLLERS.values():
                results = pool.map(partial(experiments.alone, scenario, make), numbers)
                coverage, cores = map(mean, zip(*results, strict=True))
                rows[-1].append(f"{coverage / best:.1%} ({cores:.1f})")
        print(table(rows), end="\n\n")
        for name, make in _CONTROLLERS.items():
            times = [experiments.ramp(SCENARIOS["linear"], make, seed) for seed in numbers]
            when = f"{median(times):.0f} s, at worst {max(times):.0f} s"
            print(f"{name}: 90% of 64 cores' speed after {when}")
        for name, mix in (("unequal", experiments.UNEQUAL), ("similar", experiments.SIMILAR)):
            gains = [ratio - 1 for ratio in pool.map(partial(experiments.together, mix), numbers)]
            gain = f"{mean(gains):+.1%} ({min(gains):+.1%} to {max(gains):+.1%})"
            print(f"{name} targets, to an even split: {gain}")


if __name__ == "__main__":
    typer.run(main)
