"""Compares a harness's speed with and without a hang that is easy to hit."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.report import spread, table

_SECONDS = 60
_TRIALS = 3


def hangs() -> str:
    speeds: tuple[list[float], list[float]] = ([], [])
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(1, _TRIALS + 1):
            for has_hang, own in enumerate(speeds):
                own.append(_speed(folder, has_hang, seed))
    share = f"{median(speeds[1]) / median(speeds[0]):.0%}"
    heading = ["", "Without the hang", "With it", "Share"]
    return table([heading, ["Runs per second", *map(spread, speeds), share]])


def _speed(folder: str, has_hang: int, seed: int) -> float:
    source = Path(__file__).with_suffix(".c")
    build = ["kraken-cc", "-O2", "-fsanitize=fuzzer", f"-DHANGS={has_hang}", str(source)]
    subprocess.run([*build, "-o", "harness"], cwd=folder, check=True)
    command = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), "kraken", "fuzz", "-j1"]
    command += ["-o", f"out-{has_hang}-{seed}", "--json", f"--seed={seed}"]
    command += [f"--duration={_SECONDS}", "./harness"]
    summary = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    assert summary["bugs"] == has_hang, "The hang must be reported, and nothing else."
    return int(summary["execs"]) / _SECONDS
