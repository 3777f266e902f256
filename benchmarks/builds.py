"""Builds each program once for every fuzzer, and once more to measure coverage."""

import hashlib
import os
import subprocess
from pathlib import Path

from benchmarks.programs import RECIPES, Program

ROOT = Path(__file__).parent.parent
WORK = ROOT / "build" / "bench"

_VARIANTS = {
    "kraken": {"CC": "kraken-cc"},
    "kraken-asan": {"CC": "kraken-cc", "CFLAGS": "-O2 -fsanitize=address"},
    "libfuzzer": {"CC": "clang", "CFLAGS": "-O2 -fsanitize=fuzzer-no-link"},
    "afl": {"CC": "afl-clang-fast"},
    "afl-cmplog": {"CC": "afl-clang-fast", "AFL_LLVM_CMPLOG": "1"},
    "neutral": {
        "CC": "clang",
        "CFLAGS": "-O0 -fprofile-instr-generate -fcoverage-mapping",
        "ENGINE": str(RECIPES / "replay_main.c"),
    },
}

# What ends up inside a target, besides its recipe.
_KRAKEN_PARTS = ("llvm_pass", "executor/runtime", "kraken_server/toolchain")


def binary(program: Program, variant: str) -> Path:
    return WORK / variant / program.name


def build(program: Program, variant: str) -> None:
    """Does nothing if the binary is up to date."""
    folders = [RECIPES / program.recipe]
    if variant.startswith("kraken"):
        folders += [ROOT / part for part in _KRAKEN_PARTS]
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    files = [path for path in files if path.suffix != ".pyc"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    stamp = WORK / variant / f"{program.recipe}.stamp"
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Building {program.recipe} for {variant}", flush=True)
    places = {"OUT": str(WORK / variant), "DL": str(WORK / "downloads"), "AFL_QUIET": "1"}
    environment = os.environ | {"CFLAGS": "-O2"} | places | _VARIANTS[variant]
    for script in (RECIPES / "fetch.sh", RECIPES / program.recipe / "build.sh"):
        done = subprocess.run(["bash", script], env=environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{script} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    stamp.write_text(digest)
