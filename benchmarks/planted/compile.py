"""Builds a program of one file, for any of the fuzzers."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.builds import VARIANTS
from benchmarks.work import run


def compile_harness(source: Path, variant: str, output: Path, flags: Sequence[str] = ()) -> str:
    chosen = VARIANTS[variant]
    if chosen.tool:
        chosen.tool.install()
    compiler = chosen.cxx if source.suffix == ".cpp" else chosen.cc
    options = ["-O2", "-w", "-fsanitize=fuzzer", *flags]
    run([compiler, *options, source, "-o", output], chosen.variables)
    return str(output)
