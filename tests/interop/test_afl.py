import os
import subprocess
from pathlib import Path

import pytest

from kraken_server.corpus.seed_files import list_seeds
from tests.support import (
    bugs_in,
    codes,
    corpus_of,
    fuzz,
    kraken,
    run,
    titles,
    write_seeds,
)

NEW = ["0x41464c01", "?0xbeb9b3fe"]
DICTIONARY = ["0x6", "\x05token"]


@pytest.mark.parametrize(
    ("source", "flags", "arguments"),
    [
        ("ladder.c", ["-fsanitize=fuzzer"], []),
        ("afl_macros.c", [], []),
        ("afl_macros.c", ["-DFROM_STDIN"], []),
        ("ladder_main.c", [], []),
        ("ladder_main.c", [], ["@@"]),
    ],
    ids=str,
)
def test_its_binaries_run_as_they_are(build_with, out, tmp_path, source, flags, arguments):
    target = build_with("afl-clang-fast", source, *flags)
    seeds = write_seeds(tmp_path / "seeds", b"FUZ.")
    summary = fuzz(out, target, "-i", seeds, "--until-bug", arguments=arguments, runs=500_000)
    assert (summary["runner"], summary["regions_total"]) == ("afl", 0)
    assert codes(summary) == ["no-regions"]
    (bug,) = bugs_in(out)
    assert (bug["title"], bug["flaky"]) == ("abort in climb", False)
    assert kraken("repro", out, bug["id"]).returncode == 1
    assert "built for AFL++" in kraken("cover", out).stderr


def test_its_faults_are_told_apart(build_with, out, tmp_path):
    target = build_with("afl-clang-fast", "faults.c", "-fsanitize=fuzzer,address")
    seeds = write_seeds(tmp_path / "seeds", *(b"!!!!%c" % letter for letter in b"abnotx"))
    fuzz(out, target, "-i", seeds, "--timeout=200ms", runs=1)
    assert titles(out) == [
        "abort in first_check",
        "abort in second_check",
        "heap-buffer-overflow in overflow",
        "segv in write_null",
        "timeout in spin",
    ]


@pytest.mark.parametrize(
    ("handshake", "variables", "edges_total", "bugs"),
    [
        (["0"], ["EDGE=65535"], 65536, 0),
        (["0xc2000005"], ["EDGE=2"], 3, 0),
        (["0xd300000d", "?0x91000001", *DICTIONARY], ["EDGE=6", "SHARED=1"], 7, 1),
        ([*NEW, "0x803", "0x64", *DICTIONARY, NEW[0]], ["EDGE=99", "SHARED=1"], 100, 1),
        ([*NEW, "0x1", hex(9_000_000), NEW[0]], ["EDGE=8999999"], 9_000_000, 0),
    ],
    ids=["classic", "old", "old with options", "new", "huge"],
)
def test_handshakes(build_with, out, handshake, variables, edges_total, bugs):
    options = [f"--env={variable}" for variable in variables]
    summary = fuzz(out, build_with("clang", "mock_afl.c"), *options, arguments=handshake, runs=400)
    assert (summary["edges"], summary["edges_total"], summary["bugs"]) == (2, edges_total, bugs)


@pytest.mark.parametrize(
    ("handshake", "words"),
    [
        ([*NEW, "0x40000"], "options that Kraken does not know (0x40000)"),
        (["0x41464c02"], "version 2 of the protocol"),
        ([*NEW, "0", "0x7"], "ended its handshake with 0x7"),
        (["0xeffe0008"], "cannot map its shared memory"),
        (["0xf800018f"], "its map is too large"),
        ([*NEW, "0x1", hex(1 << 25), NEW[0]], "Kraken takes up to"),
        (["?0"], "said nothing for 500 ms"),
    ],
)
def test_other_handshakes_are_refused_clearly(build_with, out, handshake, words):
    target = build_with("clang", "mock_afl.c")
    done = kraken("fuzz", "-o", out, "--env=AFL_FORKSRV_INIT_TMOUT=500", "--", target, *handshake)
    assert done.returncode == 2
    assert words in done.stderr.splitlines()[0]


@pytest.mark.parametrize(
    "flags", [[], ["-DFROM_STDIN"], ["-fsanitize=address"], ["-xc++"]], ids=str
)
def test_its_macros_compile_and_persist(build_with, out, flags):
    compiler = ("kraken-c++", "afl_macros.c", "--driver-mode=g++") if "-xc++" in flags else ()
    target = build_with(*compiler or ("kraken-cc", "afl_macros.c", *flags))
    assert fuzz(out, target, "--until-bug", runs=1_000_000)["runner"] == "harness"
    assert [(bug["title"], bug["flaky"]) for bug in bugs_in(out)] == [("abort in climb", False)]
    statuses = [subprocess.run([target], input=data).returncode for data in (b"FUZ", b"FUZZ")]
    assert statuses == [0, -6]


def test_its_output_folder_works_as_seeds(build_with, build, out, tmp_path):
    quiet = ["NO_UI", "NO_AFFINITY", "SKIP_CPUFREQ", "I_DONT_CARE_ABOUT_MISSING_CRASHES"]
    target = build_with("afl-clang-fast", "ladder.c", "-fsanitize=fuzzer")
    options = ["-i", write_seeds(tmp_path / "seeds", b"FUZ."), "-o", "theirs", "-E", "500"]
    run("afl-fuzz", *options, "-t5000", target, **{f"AFL_{name}": "1" for name in quiet})
    write_seeds(tmp_path / "theirs/default/crashes.2026-01-01-00:00:00", b"FUZZ")
    Path("theirs/default/crashes/README.txt").write_text("no input")
    names = [os.path.basename(seed.path) for seed in list_seeds(["theirs"])]
    assert [name for name in names if not name.startswith("id:")] == ["seed0"]
    assert fuzz(out, build("ladder.c"), "-i", "theirs", runs=1)["bugs"] == 1
    assert b"FUZ." in corpus_of(out)


def test_a_runner_that_does_not_suit_is_refused(build_with, build, out):
    theirs = build_with("afl-clang-fast", "ladder_main.c")
    for runner, target in (("afl", build("ladder.c")), ("rewind", theirs)):
        assert "built for AFL++" in kraken("fuzz", "-o", out, "--runner", runner, target).stderr
