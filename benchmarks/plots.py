"""Draws coverage over time: the median of the trials, and the band that they span."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.report import Results

_COLUMNS = 4


def draw(results: Results, path: Path) -> None:
    rows = -(-len(results.real_programs) // _COLUMNS)
    figure = Figure(figsize=(3 * _COLUMNS, 2.6 * rows), layout="constrained")
    for place, program in enumerate(results.real_programs, 1):
        axes = figure.add_subplot(rows, _COLUMNS, place, title=program, xlabel="seconds")
        for colour, fuzzer in enumerate(results.fuzzers):
            if curves := [trial.curve for trial in results.of(program, fuzzer)]:
                times, counts = np.array(curves).T
                axes.plot(times[:, 0], np.median(counts, 1), color=f"C{colour}", label=fuzzer)
                band = counts.min(1), counts.max(1)
                axes.fill_between(times[:, 0], *band, color=f"C{colour}", alpha=0.2, linewidth=0)
        if place == 1:
            axes.legend()
    figure.supylabel("branches")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kraken"}):
        figure.savefig(path, metadata={"Date": None})
