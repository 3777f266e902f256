"""Runs one corpus in a confined and in a free target by turns, so that noise falls on both."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from msgspec.structs import replace

from benchmarks.builds import binary, build
from benchmarks.programs import PROGRAMS
from benchmarks.report import table
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import RunnerKind
from kraken_server.ipc.records import ExecMode, Sandbox, Target

_CASES = [
    ("libxml2", RunnerKind.HARNESS, 256),
    ("xmllint", RunnerKind.REWIND, 128),
    ("xmllint", RunnerKind.FORK, 16),
]
_STARTS = 10  # of each: where its memory lands can change a process's speed
_TURNS = 40


def confinement() -> str:
    rows = [["Runner", "Target", "Time confined, over time free: median (quartiles)"]]
    with tempfile.TemporaryDirectory() as folder:
        corpus = _corpus(Path(folder))
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})
        for name, runner, count in _CASES:
            command = [str(binary(PROGRAMS[name], "kraken")), *PROGRAMS[name].arguments]
            confined = Target(command=command, runner=runner, sandbox=Sandbox(hidden=[folder]))
            pair = [confined, replace(confined, sandbox=Sandbox(is_on=False))]
            ratios = [ratio for _ in range(_STARTS) for ratio in _ratios(pair, corpus[:count])]
            low, _, high = quantiles(ratios)
            rows.append(
                [runner.name.lower(), name, f"{median(ratios):.3f} ({low:.3f} to {high:.3f})"]
            )
        os.sched_setaffinity(0, cores)
    return table(rows)


def _corpus(folder: Path) -> list[bytes]:
    program = PROGRAMS["libxml2"]
    build(program, "kraken")
    options = ["-o", folder, "-i", program.seeds, "--duration", "3", binary(program, "kraken")]
    subprocess.run(["kraken", "fuzz", *map(str, options)], capture_output=True)
    return [path.read_bytes() for path in sorted((folder / "corpus").iterdir())]


def _ratios(pair: list[Target], inputs: list[bytes]) -> list[float]:
    ratios = []
    with Executor(pair[0], ExecMode.SEED) as confined, Executor(pair[1], ExecMode.SEED) as free:
        for turn in range(_TURNS):
            seconds = {}
            for executor in (confined, free) if turn % 2 else (free, confined):
                started = time.perf_counter()
                runs = len(executor.measure(inputs).outcomes)
                seconds[executor] = (time.perf_counter() - started) / runs
            ratios.append(seconds[confined] / seconds[free])
    return ratios[2:]
