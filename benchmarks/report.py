"""Turns trials into Markdown tables. Every figure is a median over trials."""

import math
from collections.abc import Iterable, Sequence
from statistics import geometric_mean, median

from benchmarks.fuzzers import AFL, KRAKEN, LIBFUZZER, PEERS
from benchmarks.programs import EMPTY, PROGRAMS
from benchmarks.trials import Trial

FUZZERS = [fuzzer.name for fuzzer in (KRAKEN, *PEERS)]


class Results:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self._trials = trials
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

    def better_peer(self, program: str) -> str:
        peers = [peer.name for peer in PEERS if self.of(program, peer.name)]
        return max(peers, key=lambda peer: self.branches(program, peer))

    def lead(self, program: str, peer: str) -> float:
        return self.branches(program, KRAKEN.name) / self.branches(program, peer)

    def sooner(self, program: str) -> float:
        """The better peer's time to its final coverage, over Kraken's time to the same."""
        peer = self.better_peer(program)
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
        for fuzzer in FUZZERS
        if (count := sum(trial.crashes for trial in results.of(program, fuzzer)))
    ]
    return "\n\n".join([*parts, f"Crashes and hangs saved: {'; '.join(crashes) or 'none'}."])


def _branch_table(results: Results, with_curves: bool) -> str:
    rows = [["Branches", *FUZZERS, "To AFL++", "To the better peer", *["Sooner"] * with_curves]]
    for program in results.real_programs:
        counts = (spread([t.branches for t in results.of(program, name)]) for name in FUZZERS)
        leads = (results.lead(program, peer) for peer in (AFL.name, results.better_peer(program)))
        rows.append([program, *counts, *(f"{lead:.2f}x" for lead in leads)])
        rows[-1] += [f"{results.sooner(program):.1f}x"] * with_curves
    return table(rows)


def _headline(results: Results, with_curves: bool) -> str:
    leads = {name: results.lead(name, results.better_peer(name)) for name in results.real_programs}
    open_ended = [lead for name, lead in leads.items() if not PROGRAMS[name].saturated]
    text = f"Against the better peer, the lowest ratio of branches is {min(leads.values()):.2f}x."
    if open_ended:
        text += f" The geometric mean is {geometric_mean(open_ended):.2f}x (unsaturated programs)."
    if with_curves:
        sooner = median(map(results.sooner, leads))
        text += f" Kraken reaches the peer's final coverage {sooner:.1f}x sooner (median)."
    return text


def _speed_table(results: Results) -> str:
    rows = [["Runs per second", *FUZZERS, "To libFuzzer", "To AFL++"]]
    for program in results.programs:
        speeds = (spread([t.runs_per_s for t in results.of(program, name)]) for name in FUZZERS)
        ours = results.speed(program, KRAKEN.name)
        ratios = (
            f"{ours / results.speed(program, peer):.1f}x" if results.of(program, peer) else ""
            for peer in (LIBFUZZER.name, AFL.name)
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
