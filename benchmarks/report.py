"""Turns trials into Markdown tables. Every figure is a median over trials."""

import math
from collections.abc import Iterable, Sequence
from statistics import geometric_mean, median

from benchmarks.fuzzers import KRAKEN, PEERS
from benchmarks.programs import EMPTY, PROGRAMS
from benchmarks.trials import Trial


class Results:
    """The trials of one set. `release` is the name of an earlier Kraken, which is not a peer."""

    def __init__(self, trials: Sequence[Trial], release: str = "") -> None:
        self._trials = trials
        self.releases = [release] if release else []
        self.peers = [peer.name for peer in PEERS if any(t.fuzzer == peer.name for t in trials)]
        self.fuzzers = [KRAKEN.name, *self.peers, *self.releases]
        self.programs = [name for name in PROGRAMS if self.of(name, KRAKEN.name)]
        self.real_programs = [name for name in self.programs if name != EMPTY.name]

    def of(self, program: str, fuzzer: str) -> list[Trial]:
        return [t for t in self._trials if (t.program, t.fuzzer) == (program, fuzzer)]

    def speed(self, program: str, fuzzer: str) -> float:
        return median(trial.runs_per_s for trial in self.of(program, fuzzer))

    def curve(self, program: str, fuzzer: str) -> list[tuple[int, float]]:
        moments = zip(*(trial.curve for trial in self.of(program, fuzzer)), strict=True)
        return [(points[0][0], median(count for _, count in points)) for points in moments]

    def branches(self, program: str, fuzzer: str) -> float:
        return median(trial.branches for trial in self.of(program, fuzzer))

    def best_peer(self, program: str) -> str:
        peers = [peer for peer in self.peers if self.of(program, peer)]
        return max(peers, key=lambda peer: self.branches(program, peer))

    def lead(self, program: str, peer: str) -> float:
        return self.branches(program, KRAKEN.name) / self.branches(program, peer)

    def sooner(self, program: str) -> float:
        """The best peer's time to its final coverage, over Kraken's time to the same."""
        peer = self.best_peer(program)
        goal = self.branches(program, peer)
        theirs, ours = (
            next((time for time, count in self.curve(program, fuzzer) if count >= goal), math.inf)
            for fuzzer in (peer, KRAKEN.name)
        )
        return theirs / ours


def render(results: Results, with_curves: bool) -> str:
    parts = [_speed_table(results)]
    if results.real_programs:
        parts = [_branch_table(results, with_curves), _headline(results, with_curves), *parts]
    crashes = [
        f"{fuzzer} on {program}: {count}"
        for program in results.programs
        for fuzzer in results.fuzzers
        if (count := sum(trial.crashes for trial in results.of(program, fuzzer)))
    ]
    return "\n\n".join([*parts, f"Crashes and hangs saved: {'; '.join(crashes) or 'none'}."])


def _branch_table(results: Results, with_curves: bool) -> str:
    fuzzers, releases = results.fuzzers, results.releases
    ratios = (f"To {name}" for name in ("the best peer", *releases))
    rows = [["Branches", *fuzzers, *ratios, *["Sooner"] * with_curves]]
    for program in results.real_programs:
        counts = (spread([t.branches for t in results.of(program, name)]) for name in fuzzers)
        others = (results.best_peer(program), *releases)
        leads = (results.lead(program, other) for other in others)
        rows.append([program, *counts, *(f"{lead:.2f}x" for lead in leads)])
        rows[-1] += [f"{results.sooner(program):.1f}x"] * with_curves
    return table(rows)


def _headline(results: Results, with_curves: bool) -> str:
    leads = {name: results.lead(name, results.best_peer(name)) for name in results.real_programs}
    text = _summary("the best peer", leads)
    if with_curves:
        sooner = median(map(results.sooner, leads))
        text += f" Kraken reaches the peer's final coverage {sooner:.1f}x sooner (median)."
    for release in results.releases:
        text += " " + _summary(release, {name: results.lead(name, release) for name in leads})
    return text


def _summary(other: str, leads: dict[str, float]) -> str:
    lowest = min(leads, key=leads.__getitem__)
    text = f"Against {other}, the lowest ratio of branches is {leads[lowest]:.2f}x, on {lowest}."
    if open_ended := [lead for name, lead in leads.items() if not PROGRAMS[name].saturated]:
        note = " (unsaturated programs)" if len(open_ended) < len(leads) else ""
        text += f" The geometric mean is {geometric_mean(open_ended):.2f}x{note}."
    return text


def _speed_table(results: Results) -> str:
    fuzzers = results.fuzzers
    rows = [["Runs per second", *fuzzers, *(f"To {name}" for name in fuzzers[1:])]]
    for program in results.programs:
        speeds = (spread([t.runs_per_s for t in results.of(program, name)]) for name in fuzzers)
        ours = results.speed(program, KRAKEN.name)
        ratios = (
            f"{ours / results.speed(program, peer):.1f}x" if results.of(program, peer) else ""
            for peer in fuzzers[1:]
        )
        rows.append([program, *speeds, *ratios])
    return table(rows)


def spread(values: Sequence[float]) -> str:
    if len(values) < 2:
        return "".join(f"{value:,.0f}" for value in values)
    return f"{median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def table(rows: Sequence[Iterable[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])
