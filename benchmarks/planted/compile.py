"""Builds a program of one file, for any of the fuzzers."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

_COMPILERS = {
    "kraken": ("kraken-cc", "kraken-c++"),
    "libfuzzer": ("clang", "clang++"),
    "afl": ("afl-clang-fast", "afl-clang-fast++"),
    "afl-cmplog": ("afl-clang-fast", "afl-clang-fast++"),
}


def compile_harness(source: Path, variant: str, output: Path, flags: Sequence[str] = ()) -> str:
    compiler = _COMPILERS[variant][source.suffix == ".cpp"]
    environment = os.environ | {"AFL_QUIET": "1"}
    if variant == "afl-cmplog":
        environment["AFL_LLVM_CMPLOG"] = "1"
    command = [compiler, "-O2", "-w", "-fsanitize=fuzzer", *flags, str(source), "-o", str(output)]
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return str(output)
