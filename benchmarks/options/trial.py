"""One campaign, with or without fuzzed options, and the replay of its corpus."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from msgspec import Struct

from benchmarks.fuzzers import Kraken
from benchmarks.options.replay import replay
from benchmarks.programs import Program
from benchmarks.trials import fuzz
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.ipc.option_input import OptionInput

USUAL = Kraken("usual", ["-j", "1"])
OPTIONS = Kraken("options", ["-j", "1", "--fuzz-options"])


class Trial(Struct, frozen=True, kw_only=True):
    """What a campaign reached. Of its crashes and hangs, only the number is kept."""

    program: str
    fuzzer: str
    seed: int
    runs_per_s: float
    crashes: int
    branches: frozenset[str]
    inputs: int = 0
    with_options: int = 0  # This many of the inputs have options.
    lost: int = 0  # This many died on the neutral build, and so added no branches.
    replay_s: float = 0


def run_trial(program: Program, fuzzer: Kraken, seconds: int, seed: int, core: int) -> Trial:
    """Fuzzes and then replays on one core, to which the calling thread stays pinned."""
    os.sched_setaffinity(0, [core])  # so that the replay takes nothing from another trial
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as name:
        folder = Path(name)
        shutil.copytree(program.seeds, folder / "seeds")
        started = time.monotonic()
        runs = fuzz(program, fuzzer, folder, seconds, seed, [core])
        fuzzed = time.monotonic()
        files = list_seeds([str(folder / "seeds"), str(folder / fuzzer.corpus)])
        inputs = [data for file in files if (data := file.read()) is not None]
        with_options = sum(bool(OptionInput.parse(data).options) for data in inputs)
        if fuzzer is OPTIONS and not with_options:
            cause = f"No input in the corpus of {program.name} has options."
            raise SystemExit(f"{cause} Run `kraken fuzz --fuzz-options` on it to see why.")
        coverage = replay(program, inputs, folder)
        return Trial(
            program=program.name,
            fuzzer=fuzzer.name,
            seed=seed,
            runs_per_s=runs / (fuzzed - started),
            crashes=fuzzer.count_crashes(folder),
            branches=coverage.branches,
            inputs=len(inputs),
            with_options=with_options,
            lost=coverage.lost,
            replay_s=time.monotonic() - fuzzed,
        )
