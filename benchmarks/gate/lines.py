"""Compares the gate's verdict on lines with llvm-cov's, for a diff that adds a whole library."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.branches import BranchCounter
from benchmarks.builds import binary
from benchmarks.gate.checkout import ASAN, Checkout, fuzz
from benchmarks.report import table

_BUILDS = {"-O1, ASan": ASAN, "-O2": ("-O2",)}
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # Git knows this in every repository.

Line = tuple[str, int]


def run(checkouts: list[Checkout]) -> str:
    """Returns the table of how often the two agree, on the lines that llvm-cov counts as code."""
    rows = [["Library", "Build", "Lines", "Agree", "Called reached", "Of those, llvm-cov agrees"]]
    for checkout in checkouts:
        checkout.mature()
        for name, flags in _BUILDS.items():
            ours, theirs = compare(checkout, flags)
            shared = ours.keys() & theirs.keys()
            reached = [line for line in shared if ours[line]]
            agree = sum(ours[line] == theirs[line] for line in shared) / len(shared)
            confirmed = sum(theirs[line] for line in reached) / len(reached)
            figures = [f"{len(shared):,}", f"{agree:.1%}", f"{len(reached):,}", f"{confirmed:.1%}"]
            rows.append([checkout.library.name, name, *figures])
            print(rows[-1], flush=True)
    return table(rows)


def compare(checkout: Checkout, flags: tuple[str, ...]) -> tuple[dict[Line, bool], ...]:
    """Returns whether each line was reached, by Kraken's account and then by llvm-cov's."""
    program = checkout.build(checkout.folder / "whole", flags)
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as name:
        scratch = Path(name)
        whole = checkout.git("diff", _EMPTY_TREE, "--", *checkout.files)
        (patch := scratch / "patch").write_text(whole)
        options = ("--diff", str(patch), "-i", str(checkout.main / "corpus"), "--execs", "1")
        changes = fuzz(scratch / "out", program, *options).summary["changes"]
        ours = {
            (Path(line["file"]).name, line["line"]): kind == "reached"
            for kind in ("reached", "missed", "not_built")
            for line in changes[kind]
        }
        BranchCounter(checkout.library.program, scratch, 1).add([*scratch.glob("out/corpus/*")])
        export = ["llvm-cov", "export", "-format=lcov", f"-instr-profile={scratch}/merged.profdata"]
        neutral = str(binary(checkout.library.program, "neutral"))
        lcov = subprocess.check_output([*export, neutral], text=True)
    theirs, file = {}, ""
    for row in lcov.splitlines():
        if row.startswith("SF:"):
            file = Path(row).name
        elif row.startswith("DA:"):
            number, count = row[3:].split(",")[:2]
            theirs[file, int(number)] = count != "0"
    return ours, theirs
