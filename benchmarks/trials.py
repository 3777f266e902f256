"""One fuzzer on one program, pinned to its cores, for a fixed time."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from benchmarks.branches import BranchCounter
from benchmarks.fuzzers import Fuzzer
from benchmarks.programs import Program

_CHECKPOINTS_S = (1, 2, 3, 4, 6, 8, 10, 12, 15, 20, 30, 40, 50, 60, 120, 300, 600, 1800)
_INTERRUPTED = (72, -signal.SIGINT)  # The first is libFuzzer's exit status after Ctrl-C.


class Trial(Struct, frozen=True):
    program: str
    fuzzer: str
    seconds: int
    seed: int
    runs_per_s: float
    crashes: int
    curve: list[tuple[int, int]]  # seconds and branches

    @property
    def branches(self) -> int:
        return self.curve[-1][1]


@contextmanager
def scratch_folder(program: Program) -> Iterator[Path]:
    """Yields a folder for one trial. It is in memory, so that no fuzzer waits for a disk."""
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as name:
        folder = Path(name)
        for part in ("out", "kept", "replay"):
            (folder / part).mkdir()
        shutil.copytree(program.seeds, folder / "seeds")
        yield folder


def run_trial(
    program: Program,
    fuzzer: Fuzzer,
    seconds: int,
    seed: int,
    cores: list[int],
    with_curve: bool,
    idle_cores: Sequence[int] = (),
) -> Trial:
    """Fuzzes on `cores`. The corpus is then replayed on those and on `idle_cores`."""
    times = [*(t for t in _CHECKPOINTS_S if with_curve and t < seconds), seconds]
    with scratch_folder(program) as folder:
        started = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            fuzzing = pool.submit(fuzz, program, fuzzer, folder, seconds, seed, cores)
            saved = []
            for moment in times[:-1]:
                time.sleep(max(0, started + moment - time.monotonic()))
                saved.append(_keep_new(folder, fuzzer))
            runs = fuzzing.result()
        speed = runs / (time.monotonic() - started)
        saved.append(_keep_new(folder, fuzzer))
        saved[0] += (folder / "seeds").iterdir()
        os.sched_setaffinity(0, replay_cores := [*cores, *idle_cores])  # This pins only one thread.
        counter = BranchCounter(program, folder / "replay", len(replay_cores))
        curve = [(moment, counter.add(new)) for moment, new in zip(times, saved, strict=True)]
        crashes = fuzzer.count_crashes(folder)
    return Trial(program.name, fuzzer.name, seconds, seed, speed, crashes, curve)


def fuzz(
    program: Program, fuzzer: Fuzzer, folder: Path, seconds: int, seed: int, cores: list[int]
) -> int:
    """Runs the fuzzer in a folder that holds `seeds`, and returns how many runs it made."""
    end = time.monotonic() + seconds
    runs = 0
    while (left := round(end - time.monotonic())) > 0:
        done = subprocess.run(
            [
                "taskset",
                "--cpu-list",
                ",".join(map(str, cores)),
                *fuzzer.command(program, left, seed),
            ],
            cwd=folder,
            env={**os.environ, **fuzzer.environment},
            capture_output=True,
            text=True,
            errors="replace",
        )
        try:
            runs += fuzzer.read_runs(folder, done.stdout, done.stderr)
        except (OSError, LookupError, ValueError):
            output = done.stdout[-2000:] + done.stderr[-2000:]
            raise SystemExit(f"{fuzzer.name} failed on {program.name}:\n{output}") from None
        is_early = not fuzzer.stops_at_a_crash and time.monotonic() < end - 1
        if is_early or done.returncode in _INTERRUPTED:
            raise SystemExit(f"{fuzzer.name} ended early on {program.name}:\n{done.stderr[-2000:]}")
        if not fuzzer.stops_at_a_crash:
            break
        seed += 1000
    if not runs:
        raise SystemExit(f"{fuzzer.name} made no run of {program.name}. Give it more seconds.")
    return runs


def _keep_new(folder: Path, fuzzer: Fuzzer) -> list[Path]:
    """Links each new input, since a fuzzer may delete it once it has a smaller one."""
    new, kept = [], folder / "kept"
    for path in folder.glob(f"{fuzzer.corpus}/[!.]*"):
        with suppress(FileExistsError, FileNotFoundError):
            os.link(path, kept / path.name)
            new.append(kept / path.name)
    return new
