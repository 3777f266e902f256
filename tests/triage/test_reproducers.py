"""Minimising, and `kraken repro`."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kraken_server.triage.minimise import shrink
from tests.support import TARGETS, bugs_in, fuzz, kraken, reproducer, write_seeds


@given(st.binary(max_size=300), st.binary(max_size=300), st.binary(max_size=300))
def test_shrinking_leaves_only_what_is_needed(before, between, after):
    smallest = []

    def still_fails(data):
        fails = b"KEY" in data and b"LOCK" in data
        smallest.extend([data] * fails)
        return fails

    start = before + b"KEY" + between + b"LOCK" + after
    list(shrink(start, still_fails))
    assert len([start, *smallest][-1]) <= 7


def test_minimising_does_not_drift_and_keeps_the_original(lookalikes, out):
    bug, met_on_the_way = lookalikes(b"L" + b"." * 500).values()
    assert (bug["title"], bug["minimised"]) == ("abort in long_input", True)
    assert met_on_the_way["title"] == "abort in short_input"
    assert reproducer(out, bug) == b"L#!!" + b"." * 17
    assert len((out / "bugs" / bug["id"] / "original").read_bytes()) == bug["original_size"] == 504


def test_a_hang_is_minimised(lookalikes, out):
    (bug,) = lookalikes(b"o" + b"." * 60, "--timeout", "200ms").values()
    assert reproducer(out, bug) == b"o#!!"


@pytest.fixture
def ladder_bug(build, out):
    fuzz(out, build("ladder.c"), "-i", write_seeds(out.parent / "seeds", b"FUZZ more"), runs=1)
    return bugs_in(out)[0]


def test_repro_says_whether_it_still_crashes(ladder_bug, build, out):
    for words in ([out, ladder_bug["id"]], [out], [out / "bugs" / ladder_bug["id"], "--original"]):
        done = kraken("repro", *words)
        assert done.returncode == 1, done.stderr
        assert "abort in climb" in done.stdout
        assert "ladder.h" in done.stderr
    assert kraken("repro", out, "--", build("ladder_main.c"), "@@").returncode == 1
    assert kraken("repro", out, "--", build("maze.c")).returncode == 0
    assert kraken("repro", out, "--", "./missing").returncode == 2
    assert kraken("repro", out, "nosuchbug").returncode == 2


@pytest.mark.parametrize(
    ("source", "flags", "arguments", "status"),
    [
        ("ladder_main.c", [], [], 1),
        ("ladder_main.c", ["-fsanitize=address"], ["@@"], 1),
        ("ladder.c", ["-fsanitize=fuzzer"], [], 1),
        ("maze.c", ["-fsanitize=fuzzer"], [], 0),
    ],
)
def test_repro_runs_builds_of_other_compilers(ladder_bug, out, source, flags, arguments, status):
    subprocess.run(["clang", *flags, TARGETS / source, "-o", "own"], check=True)
    assert kraken("repro", out, "--", "./own", *arguments).returncode == status


def test_repro_opens_the_debugger_at_the_crash(ladder_bug, out):
    done = kraken("repro", out, "--gdb", input="quit\n")
    assert "SIGABRT" in done.stdout
    assert " in climb " in done.stdout
