"""Compares Kraken with libFuzzer, cargo-fuzz and Atheris, each on its own builds."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from statistics import geometric_mean, median
from typing import Annotated

import msgspec
import typer

from benchmarks.fuzzers import KRAKEN
from benchmarks.jobs import Cores, last_cores, processor
from benchmarks.languages.subjects import FOLDER, SUBJECTS, Subject
from benchmarks.work import digest


class Result(msgspec.Struct):
    covered: int
    runs_per_s: float
    crashes: int


def _with_kraken(subject: Subject, folder: Path, seconds: int, seed: int) -> tuple[int, int]:
    options = ["-o", "out", "-i", "seeds", "--json", "-j", "1"]
    options += ["--duration", str(seconds), "--seed", str(seed)]
    command = [str(KRAKEN.executable), "fuzz", *options, "--", *subject.command]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(f"Kraken failed on {subject.name}:\n{done.stderr[-2000:]}")
    (folder / "out/corpus").rename(folder / "corpus")
    return json.loads(done.stdout)["execs"], KRAKEN.count_crashes(folder)


def _with_own_engine(subject: Subject, folder: Path, seconds: int, seed: int) -> tuple[int, int]:
    """Runs the engine, and starts it again on its corpus whenever a crash has ended it."""
    (folder / "corpus").mkdir()
    end, runs = time.monotonic() + seconds, 0
    while (left := round(end - time.monotonic())) > 0:
        options = [f"-max_total_time={left}", f"-seed={seed}", "-timeout=1", "-verbosity=0"]
        command = [*subject.command, *options, "-print_final_stats=1", "corpus", "seeds"]
        stderr = subprocess.run(command, cwd=folder, capture_output=True).stderr
        runs += int(re.findall(rb"number_of_executed_units: (\d+)", stderr)[-1])
        seed += 1000
    return runs, len(list(folder.glob("crash-*")))


def _trial(subject: Subject, is_kraken: bool, seconds: int, seed: int, core: int) -> Result:
    key = digest([subject.seeds], subject.command, is_kraken and KRAKEN.version(), processor())
    saved = FOLDER / "trials" / f"{subject.name}-{seconds}-{seed}-{key}.json"
    if not saved.exists():
        os.sched_setaffinity(0, [core])  # This pins one thread, and what it starts.
        with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as name:
            shutil.copytree(subject.seeds, (folder := Path(name)) / "seeds")
            fuzz, started = _with_kraken if is_kraken else _with_own_engine, time.monotonic()
            runs, crashes = fuzz(subject, folder, seconds, seed)
            speed = runs / (time.monotonic() - started)
            covered = subject.measure([folder / "corpus", folder / "seeds"], folder)
        result = Result(covered, speed, crashes)
        saved.parent.mkdir(exist_ok=True)
        saved.with_suffix(".partial").write_bytes(msgspec.json.encode(result))
        saved.with_suffix(".partial").replace(saved)
        engine = "Kraken" if is_kraken else "its own engine"
        print(f"{subject.name}, {engine}, seed {seed}: {result}", flush=True)
    return msgspec.json.decode(saved.read_bytes(), type=Result)


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Targets or languages.")] = None,
    seconds: int = 60,
    trials: int = 3,
    cores: Cores = 1,
) -> None:
    """Prints the medians of each target, and the geometric mean of each language."""
    subjects = [each for each in SUBJECTS if not names or {each.name, each.language} & {*names}]
    for subject in subjects:
        subject.build()
    free: SimpleQueue[int] = SimpleQueue()
    for core in last_cores(cores or 1):
        free.put(core)

    def run(subject: Subject, is_kraken: bool, seed: int) -> Result:
        core = free.get()
        try:
            return _trial(subject, is_kraken, seconds, seed, core)
        finally:
            free.put(core)

    with ThreadPoolExecutor(cores) as pool:
        started = {
            (each.name, is_kraken, seed): pool.submit(run, each, is_kraken, seed)
            for each in subjects
            for seed in range(1, trials + 1)
            for is_kraken in (True, False)
        }
    print("| Target | Kind | Kraken | Own engine | Ratio | Ratio of runs/s | Crashes |")
    print("|---|---|--:|--:|--:|--:|--:|")
    ratios: dict[str, list[float]] = {}
    for each in subjects:
        both = [
            [started[each.name, k, n + 1].result() for n in range(trials)] for k in (True, False)
        ]
        ours, theirs = (median(result.covered for result in side) for side in both)
        fast, slow = (median(result.runs_per_s for result in side) for side in both)
        crashes = " and ".join(str(sum(result.crashes for result in side)) for side in both)
        ratios.setdefault(each.language, []).append(ours / theirs)
        figures = f"{ours:,} | {theirs:,} | {ours / theirs:.2f}x | {fast / slow:.2f}x | {crashes}"
        print(f"| {each.name} | {each.language} | {figures} |")
    for language, listed in ratios.items():
        print(f"{language}: {geometric_mean(listed):.2f}x")


if __name__ == "__main__":
    typer.run(main)
