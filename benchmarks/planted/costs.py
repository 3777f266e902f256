"""What sanitized builds and shallow bugs cost, and what `kraken cmin` keeps."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.builds import binary, build
from benchmarks.planted.compile import compile_harness
from benchmarks.planted.suite import BUGS
from benchmarks.planted.suite import PROGRAMS as SOURCES
from benchmarks.programs import PROGRAMS
from benchmarks.report import spread, table
from benchmarks.work import ROOT, WORK

_ASAN = ["-fsanitize=address"]


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="kraken-bench-") as name:
        yield Path(name)


def _kraken(core: int, *words: object) -> str:
    command = ["taskset", "--cpu-list", str(core), "kraken", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    return done.stdout


def _fuzz(core: int, seed: int, seconds: int, *words: object) -> tuple[int, list[Any]]:
    """The runs, and the bugs."""
    with _scratch() as out:
        options = ["-o", out, "-j", 1, "--json", "--seed", seed, "--duration", seconds]
        runs = json.loads(_kraken(core, "fuzz", *options, *words))["execs"]
        return runs, json.loads(_kraken(core, "bugs", out, "--json"))["items"]


def twins(seeds: Sequence[int], seconds: int, core: int) -> str:
    rows = [
        ["Runs", "ASan build", "Fast build and twin", "Ratio", "Bugs that both, and one, found"]
    ]
    for name, options, fast, asan in _pairs():
        alone = [_fuzz(core, seed, seconds, *options, "--", asan) for seed in seeds]
        paired = [
            _fuzz(core, seed, seconds, *options, "--sanitized", asan, "--", fast) for seed in seeds
        ]
        counts = [[runs for runs, _ in trials] for trials in (alone, paired)]
        theirs, ours = (
            {bug["location"]["function"] for _, bugs in trials for bug in bugs if bug["location"]}
            for trials in (alone, paired)
        )
        found = f"{len(ours & theirs)}; ASan {len(theirs - ours)}, twin {len(ours - theirs)}"
        ratio = f"{median(counts[1]) / median(counts[0]):.1f}x"
        rows.append([name, *map(spread, counts), ratio, found if ours | theirs else "none"])
    return table(rows)


def _pairs() -> Iterator[tuple[str, list[object], object, object]]:
    for program in (PROGRAMS["cjson"], PROGRAMS["libxml2"]):
        for variant in ("kraken", "kraken-asan"):
            build(program, variant)
        fast, asan = binary(program, "kraken"), binary(program, "kraken-asan")
        yield program.name, ["-i", program.seeds], fast, asan
    folder = WORK / "planted"
    folder.mkdir(parents=True, exist_ok=True)
    for name in sorted({bug.program for bug in BUGS if bug.sanitizer == "address"}):
        yield (
            name,
            ["--memory", "256M"],
            compile_harness(SOURCES / name, "kraken", folder / "fast"),
            compile_harness(SOURCES / name, "kraken", folder / "asan", _ASAN),
        )


def shallow(seeds: Sequence[int], seconds: int, core: int) -> str:
    rows = [["Half of all inputs crash", "Runs", "Trials that found the deeper bug"]]
    for name, source, *flags in (
        ("harness", "shallow.c"),
        ("program", "shallow_main.c"),
        ("harness with ASan", "shallow.c", *_ASAN),
    ):
        with _scratch() as folder:
            target = compile_harness(ROOT / "tests/targets" / source, "kraken", folder / "t", flags)
            trials = [_fuzz(core, seed, seconds, "--", target) for seed in seeds]
        found = sum(any(bug["title"] == "abort in deep" for bug in bugs) for _, bugs in trials)
        rows.append([name, spread([runs for runs, _ in trials]), f"{found} of {len(trials)}"])
    return table(rows)


def cmin(seeds: Sequence[int], seconds: int, core: int) -> str:
    """A new campaign on each corpus counts its edges, with a fresh process for each input."""
    program = PROGRAMS["libxml2"]
    build(program, "kraken")
    target = ["--", binary(program, "kraken")]
    rows = [["libxml2", "Inputs", "Edges"]]
    with _scratch() as top:
        options = ["-i", program.seeds, "--duration", seconds, "--seed", seeds[0]]
        _kraken(core, "fuzz", "-o", top / "out", *options, *target)
        corpora = {"A campaign's corpus": top / "out" / "corpus"}
        for flags in ([], ["--edges-only"]):
            folder = corpora[f"`{' '.join(['cmin', *flags])}`"] = top / f"small{len(flags)}"
            _kraken(core, "cmin", "-i", top / "out", "-o", folder, *flags, *target)
        for name, corpus in corpora.items():
            count = ["-o", top / f"count{len(rows)}", "-i", corpus, "--json", "--execs", 1]
            count += ["--runner", "fork", "--seed", 1, "-j", 1]
            edges = json.loads(_kraken(core, "fuzz", *count, *target))["edges"]
            rows.append([name, f"{len(list(corpus.iterdir())):,}", f"{edges:,}"])
    return table(rows)
