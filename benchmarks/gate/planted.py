"""Runs the gate on each planted fault, with and without `--diff`, and saves every trial."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.gate.checkout import Checkout
from benchmarks.gate.faults import Fault, Place, choose_faults, plant
from benchmarks.report import table

FAULTS_PER_LIBRARY = 10
_MODES = {"without": (), "with": ("--diff", "HEAD")}

Trial = dict[str, Any]


def prepare(checkout: Checkout, seed: int) -> list[tuple[Fault, Path]]:
    """Chooses the library's faults, and builds a target for each, unless that has been done."""
    checkout.mature()
    folder = checkout.folder / f"faults-{seed}"
    folder.mkdir(exist_ok=True)
    if not (listing := folder / "faults.json").exists():
        listing.write_text(json.dumps(choose_faults(checkout, FAULTS_PER_LIBRARY, seed)))
    built = []
    for number, (place, code) in enumerate(json.loads(listing.read_text())):
        fault, program = Fault(Place(*place), code), folder / str(number) / checkout.library.name
        if not program.exists():
            plant(checkout, [fault])
            checkout.build(program.parent)
        built.append((fault, program))
    plant(checkout, [])
    return built


def run(checkouts: list[Checkout], seed: int, seconds: int, results: Path) -> str:
    """Runs the two trials of each fault side by side, on a core each, and returns the table."""
    results.mkdir(parents=True, exist_ok=True)
    trials: dict[str, list[Trial]] = {}
    for checkout, faults in [(each, prepare(each, seed)) for each in checkouts]:
        name = checkout.library.name
        for number, (fault, program) in enumerate(faults):
            if not (saved := results / f"{name}-{seed}-{number}-{seconds}s.json").exists():
                plant(checkout, [fault])
                saved.write_text(json.dumps(_race(checkout, fault, program, seconds)))
            trials.setdefault(name, []).append(trial := json.loads(saved.read_text()))
            print(name, number, fault.place, trial, flush=True)
        plant(checkout, [])
    return _render(trials)


def _race(checkout: Checkout, fault: Fault, program: Path, seconds: int) -> Trial:
    lines = range(fault.place.line + 1, fault.place.line + 2 + fault.code.count("\n"))

    def trial(core: int, options: tuple[str, ...]) -> dict[str, float] | None:
        os.sched_setaffinity(0, [core])
        job = checkout.gate(program, *options, "--until-bug", "--duration", f"{seconds}s")
        for bug in job.bugs:
            place = bug["location"] or {}
            if place.get("file") == fault.place.file and place["line"] in lines and job.status == 1:
                return {"after_s": bug["after_s"], "fuzzing_s": bug["after_s"] - job.first_run_s}
        return None

    cores = sorted(os.sched_getaffinity(0))[-2:]
    with ThreadPoolExecutor(len(cores)) as pool:
        return dict(zip(_MODES, pool.map(trial, cores * 2, _MODES.values()), strict=True))


def _render(by_library: dict[str, list[Trial]]) -> str:
    rows = [["Library", "Faults", "Found without `--diff`", "Found with it", "Found by both"]]
    rows[0] += ["Sooner, from the command's start", "Sooner, from the first mutation"]
    everything = [trial for trials in by_library.values() for trial in trials]
    for name, trials in (by_library | {"All": everything}).items():
        both = [trial for trial in trials if all(trial.values())]
        counts = [len(trials), *(sum(bool(t[mode]) for t in trials) for mode in _MODES), len(both)]
        ratios = ([t["without"][k] / t["with"][k] for t in both] for k in ("after_s", "fuzzing_s"))
        rows.append([name, *map(str, counts), *(f"{median(r):.1f}x" if r else "" for r in ratios)])
    return table(rows)
