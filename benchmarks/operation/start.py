"""Times a new and a resumed campaign up to their first mutated run, and weighs their workers."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.operation.sizes import compile_functions
from benchmarks.report import table
from kraken_server.corpus.seed_files import DEFAULT_SEEDS
from kraken_server.store.campaign_reader import COVERAGE_CACHE

_INPUTS = 50_000
_FUNCTIONS_IN_A_PART = 5100  # Ten parts have a function for each input, and 500 that all take.
_TRIES = 5
_FUZZING_S = 2  # The memory is read this long after the first mutated run.


class Trial(NamedTuple):
    """The measurements of one command."""

    start_s: float  # from the command to the first mutated run
    stop_s: float  # from SIGTERM to the command's exit
    megabytes: float


def start() -> str:
    rows = [["Median (least to most)", "First mutated run, s", "Stopping, s", "A worker, MB"]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_targets(folder)
        new = [run_trial(folder, f"new{number}", "./small") for number in range(_TRIES)]
        rows.append(_row("A new campaign", new))
        run_trial(folder, "out", "-i", "seeds", "--execs", str(2**40), "./large")  # It loads all.
        stored = {path.read_bytes() for path in (folder / "out/corpus").iterdir()}
        assert sum(path.read_bytes() in stored for path in (folder / "seeds").iterdir()) == _INPUTS
        for label, options in (("Resuming", []), ("With its seeds named again", ["-i", "seeds"])):
            resumed = [run_trial(folder, "out", *options, "./large") for _ in range(_TRIES)]
            rows.append(_row(f"{label}, {_INPUTS:,} inputs", resumed))
        (folder / "out" / COVERAGE_CACHE).unlink()
        rows.append(_row("Without the stored coverage", [run_trial(folder, "out", "./large")]))
    return table(rows)


def _row(label: str, trials: list[Trial]) -> list[str]:
    columns = zip(zip(*trials, strict=True), (".2f", ".2f", ".0f"), strict=True)
    return [
        label,
        *(f"{statistics.median(v):{f}} ({min(v):{f}} to {max(v):{f}})" for v, f in columns),
    ]


def build_targets(folder: Path) -> None:
    """Builds a small harness, and a large one with seeds that each add an edge to it."""
    escaped = ("".join(f"\\{byte:o}" for byte in seed) for seed in DEFAULT_SEEDS)
    rows = (f'{{{len(seed)}, "{text}"}}' for seed, text in zip(DEFAULT_SEEDS, escaped, strict=True))
    (folder / "default_seeds.h").write_text(
        f"const struct {{ size_t size; const char *data; }} default_seeds[] = {{{','.join(rows)}}};"
    )
    part = compile_functions(folder, "part", {f"f{i}": "s++;" for i in range(_FUNCTIONS_IN_A_PART)})
    command = ["kraken-cc", "-fsanitize=fuzzer", "-I.", str(Path(__file__).with_suffix(".c"))]
    subprocess.run([*command, "-o", "small"], cwd=folder, check=True)
    subprocess.run([*command, *[part] * 10, "-o", "large"], cwd=folder, check=True)
    (folder / "seeds").mkdir()
    for number in range(_INPUTS):
        (folder / "seeds" / str(number)).write_bytes((number.to_bytes(3, "little") + b"!") * 64)


def run_trial(folder: Path, out: str, *arguments: str) -> Trial:
    """Runs one worker. The harness itself reads the clock, so the clock must not be pinned."""
    (note := folder / "notes/first").parent.mkdir(exist_ok=True)
    note.unlink(missing_ok=True)
    command = ["kraken", "fuzz", "-o", out, "-j1", "--no-pinning", "--writable", str(note.parent)]
    command += ["--env", f"NOTE={note}", *arguments]
    quiet = subprocess.DEVNULL
    began = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as kraken:
        try:
            while not note.exists():
                assert kraken.poll() is None, f"{command} ended before it had fuzzed."
                time.sleep(0.1)
            time.sleep(_FUZZING_S)
            megabytes = _worker_bytes(kraken.pid) / 1e6
        finally:
            stopped = time.monotonic()
            kraken.terminate()
    return Trial(float(note.read_text()) - began, time.monotonic() - stopped, megabytes)


def _children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def _worker_bytes(kraken: int) -> int:
    """Adds up the memory of the worker, its host and the target, which holds the engine.

    It counts the private memory of each process, and its share of the memory that they share with
    one another. Files are left out, and so is the corpus, of which a machine has one copy.
    """
    names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in _children(kraken)}
    processes = [pid for pid, name in names.items() if name == "kraken-worker\n"]
    assert len(processes) == 1
    total_kb = 0
    for pid in processes:
        processes += _children(pid)
        is_shared = False
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            key, value, *_ = line.split()
            if not key.endswith(":"):
                is_shared = value.endswith("s") and "kraken-corpus" not in line
            elif key == ("Pss:" if is_shared else "Anonymous:"):
                total_kb += int(value)
    return total_kb * 1024
