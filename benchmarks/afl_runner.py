"""`python -m benchmarks.afl_runner`: Kraken and afl-fuzz, on the same binaries of AFL++'s."""

import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.builds import binary, build
from benchmarks.fuzzers import AFL, KRAKEN
from benchmarks.programs import PROGRAMS, Program
from benchmarks.report import spread, table

_SECONDS = 10
_SEEDS = (1, 2, 3)


def _speed(program: Program, seed: int, is_ours: bool) -> int:
    fuzzer = KRAKEN if is_ours else AFL
    options = ["-i", str(program.seeds), "-o", "out"]
    ours = ["kraken", "fuzz", "-j1", "--json", f"--seed={seed}", f"--duration={_SECONDS}"]
    command = ours if is_ours else ["afl-fuzz", f"-s{seed}", f"-V{_SECONDS}"]
    command += [*options, "--", str(binary(program, "afl")), *program.arguments]
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as folder:
        done = subprocess.run(
            ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command],
            cwd=folder,
            env={**os.environ, **fuzzer.environment},
            capture_output=True,
            text=True,
        )
        return fuzzer.read_runs(Path(folder), done.stdout, done.stderr) // _SECONDS


def main() -> None:
    rows = [["Runs per second", "Kraken", "afl-fuzz", "Ratio"]]
    for name, mode in (("libxml2", "persistent"), ("xmllint", "a fork for each run")):
        build(program := PROGRAMS[name], "afl")
        pairs = [(_speed(program, seed, True), _speed(program, seed, False)) for seed in _SEEDS]
        ours, theirs = map(list, zip(*pairs, strict=True))
        ratio = f"{median(ours) / median(theirs):.2f}x"
        rows.append([f"{name}, {mode}", spread(ours), spread(theirs), ratio])
    print(table(rows))


if __name__ == "__main__":
    main()
