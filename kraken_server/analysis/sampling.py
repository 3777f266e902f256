"""Runs sample inputs on a target that has no campaign yet, and finds the lines that they reach."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kraken_server.analysis.examples import map_edges
from kraken_server.corpus.cmin import choose_cover
from kraken_server.coverage.arrays import Numbers, join
from kraken_server.coverage.report import CoverageReport, MeasuredBuild
from kraken_server.coverage.sources import SourceTree
from kraken_server.ipc.coverage_map import edges_of, numbers
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import ExecMode, Fault, Target
from kraken_server.store.changes import ModuleCoverage

Line = tuple[str, int]  # a file, from the source root, and a line's number

_NOTHING = np.zeros(0, np.int64)
_MOST_TIMEOUTS = 3


class Sample(NamedTuple):
    """An input that may serve as a seed."""

    name: str
    data: bytes
    is_file: bool = False  # It is one of the project's own files.


class Run(NamedTuple):
    """What one input did. A run that has failed has no coverage."""

    outcome: Outcome
    edges: Numbers = _NOTHING
    regions: Numbers = _NOTHING
    features: Numbers = _NOTHING
    fault: Fault | None = None

    @property
    def has_failed(self) -> bool:
        """Whether it crashed, leaked, hung, used too much memory, or ended a harness's process."""
        return bool(self.fault) or self.outcome not in (Outcome.RAN, Outcome.REJECTED)


class Sampler:
    """One running target. Its calls block."""

    def __init__(self, target: Target, source_root: str | None = None) -> None:
        self._target, self._source_root = target, source_root
        self._executor = Executor(target, ExecMode.SEED)
        self._faults: dict[int, Fault] = {}  # An engine reports only the first few of each key.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the target."""
        self._executor.close()

    def run(self, data: bytes) -> Run:
        """Runs one input."""
        if not self._executor.alive:
            modules = self._executor.channel.modules
            self._executor = Executor(self._target, ExecMode.SEED, modules=modules)
        result = self._executor.probe([data])
        outcome = result.outcomes[0] if result.outcomes else Outcome.CRASHED
        reported = [*result.faults, *result.exits, *result.suspected_hangs]
        self._faults |= {each.key: each for each in reported}
        fault = next(filter(None, [*reported, *map(self._faults.get, result.fault_hits)]), None)
        if fault or not result.finds:
            return Run(outcome, fault=fault)
        features, regions = numbers(result.finds[0].features), numbers(result.finds[0].regions)
        return Run(outcome, edges_of(features), regions.astype(int), features.astype(int))

    def run_all(self, inputs: Iterable[bytes]) -> list[Run]:
        """Runs each input. After a few hangs, the rest are taken to hang too."""
        runs: list[Run] = []
        timeouts = 0
        for data in inputs:
            runs.append(self.run(data) if timeouts < _MOST_TIMEOUTS else Run(Outcome.TIMED_OUT))
            timeouts += runs[-1].outcome is Outcome.TIMED_OUT
        return runs

    def lines(self, runs: Sequence[Run]) -> set[Line]:
        """Returns the lines under the source root that any of these runs has reached."""
        report, edge_places, region_places = self._report
        edges = np.isin(edge_places, join(run.edges for run in runs))
        regions = np.isin(region_places, join(run.regions for run in runs))
        reach = report.code[0].reach(edges.astype(np.int64), regions)
        by_file = report.lines_by_file(report.lines_reached(reach) > 0)
        return {(file, n) for file, lines in by_file.items() if file[:1] != "/" for n in lines}

    @cached_property
    def _report(self) -> tuple[CoverageReport, Numbers, Numbers]:
        """A report on the target, and the place in the engine's map of each edge and region."""
        modules = self._executor.channel.modules
        empty = [
            ModuleCoverage(
                m.path, m.id, m.has_regions, bytes(4 * m.edge_count), bytes(m.region_count)
            )
            for m in modules
        ]
        report = CoverageReport([MeasuredBuild("", empty, SourceTree(self._source_root))])
        spans = (np.arange(m.first_region, m.first_region + m.region_count) for m in modules)
        return report, map_edges(modules), join(spans)


def varies(runs: Sequence[Run]) -> bool:
    """Says whether the inputs have made any difference to the coverage."""
    return len({np.sort(run.features).tobytes() for run in runs}) > 1


def choose_seeds(samples: Sequence[Sample], runs: Sequence[Run], most: int) -> list[Sample]:
    """Returns a few samples that together reach what all do. The best come first."""
    order = sorted(range(len(runs)), key=lambda index: len(samples[index].data))
    chosen = [order[n] for n in choose_cover([runs[i].edges.astype(np.uint32) for i in order])]
    chosen.sort(key=lambda index: -len(runs[index].edges))
    return [samples[index] for index in chosen[:most]]
