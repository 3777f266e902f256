"""Every kind of bug, each reached in several ways, on a fast build with its twins."""

import re

import pytest

from benchmarks.planted.suite import BUGS, PROGRAMS
from tests.support import CLANGS, bugs_in, fuzz, kraken, reproducer, write_seeds

# Where UBSan sees the same bug as the fast build, it has the clearer word.
CLEARER = {
    "fpe in show_ratio": "integer-divide-by-zero in show_ratio",
    "segv in forget": "null-pointer-use in forget",
}


@pytest.mark.parametrize("clang", CLANGS)
@pytest.mark.parametrize("program", sorted({bug.program for bug in BUGS}))
def test_one_row_per_planted_bug(build, out, clang, program):
    planted = [bug for bug in BUGS if bug.program == program]
    sanitizers = ["memory"] if program == "sensor.c" else ["address", "undefined"]
    twins = [build(PROGRAMS / program, f"-fsanitize={name}", clang=clang) for name in sanitizers]
    seeds = write_seeds(out.parent / "seeds", *(data for bug in planted for data in bug.inputs))
    options = [word for twin in twins for word in ("--sanitized", twin)]
    fast = build(PROGRAMS / program, "-O2", clang=clang)
    fuzz(out, fast, "-i", seeds, "--memory", "128M", "--timeout", "700ms", *options, runs=1)

    bugs = bugs_in(out)
    # The rest of the cycle depends on the input, and on what was inlined.
    titles = [re.sub("call(_twice)?, ", "", bug["title"]) for bug in bugs]
    assert sorted(titles) == sorted(CLEARER.get(bug.title, bug.title) for bug in planted)
    for bug in bugs:
        assert bug["count"] >= 2, bug["title"]
        assert bug["reproduction_rate"] == 1, bug["title"]
        assert bug["location"]["file"] == f"benchmarks/planted/programs/{program}"
        source = (PROGRAMS / program).read_text().splitlines()
        assert bug["snippet"]["lines"][3] == source[bug["location"]["line"] - 1]
        assert len(reproducer(out, bug)) == bug["input_size"] <= bug["original_size"]
    assert kraken("repro", out, bugs[-1]["id"]).returncode == 1
