"""How soon each fuzzer reports each planted bug, in a program that has only that one."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.fuzzers import AFL, KRAKEN, LIBFUZZER
from benchmarks.peers.tools import AFL_TOOLS
from benchmarks.planted.compile import compile_harness
from benchmarks.planted.suite import BUGS, PROGRAMS, Planted
from benchmarks.report import table
from benchmarks.work import WORK

_MEMORY_MB = 512


class Entrant(NamedTuple):
    command: list[str]  # SEED stands for the seed
    findings: Sequence[str]  # patterns of the files that it saves them in


def race(seeds: Sequence[int], seconds: int, core: int) -> str:
    names = [KRAKEN.name, LIBFUZZER.name, AFL.name]
    rows = [["Seconds to find", *names]]
    medians: list[list[float]] = []
    missed = dict.fromkeys(names, 0)
    for number, bug in enumerate(BUGS, 1):
        medians.append([])
        for name, entrant in zip(names, _build(number, bug), strict=True):
            times = [_time_to_find(entrant, seed, seconds, core) for seed in seeds]
            missed[name] += times.count(seconds)
            medians[-1].append(median(times))
        cells = (f"{each:.2f}" if each < seconds else "not found" for each in medians[-1])
        rows.append([bug.title, *cells])
    means = (geometric_mean(column) for column in zip(*medians, strict=True))
    rows.append([f"**Geometric mean**, with a miss as {seconds} s", *(f"{m:.2f}" for m in means)])
    rows.append([f"Trials that missed, of {len(BUGS) * len(seeds)}", *map(str, missed.values())])
    return table(rows)


def _build(number: int, bug: Planted) -> list[Entrant]:
    """All three fuzz a build with the sanitizer that the bug needs, and no other."""
    folder = WORK / "planted"
    folder.mkdir(parents=True, exist_ok=True)
    flags = [f"-DONLY={number}"]
    if bug.sanitizer:
        flags += [f"-fsanitize={bug.sanitizer}", "-fno-sanitize-recover=all"]
    ours, theirs, afl, cmplog = (
        compile_harness(PROGRAMS / bug.program, variant, folder / variant, flags)
        for variant in ("kraken", "libfuzzer", "afl", "afl-cmplog")
    )
    # AFL++ can limit only address space, which a sanitizer needs.
    afl_memory = "none" if bug.sanitizer else str(_MEMORY_MB)
    kraken = f"kraken fuzz --seed=SEED -o out -i seeds -j 1 --memory {_MEMORY_MB}M --"
    libfuzzer = f"-seed=SEED -timeout=1 -rss_limit_mb={_MEMORY_MB} -verbosity=0 out seeds"
    afl_options = f"-sSEED -i seeds -o out -m {afl_memory}"
    return [
        Entrant([*kraken.split(), ours], ["out/bugs/*/report.txt"]),
        Entrant([theirs, *libfuzzer.split()], ["crash-*", "leak-*", "oom-*", "timeout-*"]),
        Entrant(
            [str(AFL_TOOLS.folder / "afl-fuzz"), *afl_options.split(), "-c", cmplog, afl],
            ["out/*/crashes/id*", "out/*/hangs/id*"],
        ),
    ]


def _time_to_find(entrant: Entrant, seed: int, seconds: int, core: int) -> float:
    """From the command's start until its first finding is on the disk."""
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as name:
        folder = Path(name)
        for part in ("out", "seeds"):
            (folder / part).mkdir()
        (folder / "seeds" / "word").write_text("hello\n")
        command = [word.replace("SEED", str(seed)) for word in entrant.command]
        started = time.monotonic()
        with subprocess.Popen(
            ["taskset", "--cpu-list", str(core), *command],
            cwd=folder,
            env={**os.environ, **AFL.environment},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                while (elapsed := time.monotonic() - started) < seconds:
                    has_ended = process.poll() is not None
                    if any(any(folder.glob(pattern)) for pattern in entrant.findings):
                        return elapsed
                    if has_ended:
                        raise SystemExit(f"{' '.join(command)} ended without a finding")
                    time.sleep(0.01)
            finally:
                process.send_signal(signal.SIGTERM)
    return seconds
