import subprocess

import pytest

from tests.support import TARGETS, bugs_in, codes, corpus_of, fuzz, run, titles, write_seeds

RUNS = 1_000_000


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"], ["-fsanitize=memory"]], ids=str)
def test_a_custom_mutator_runs_and_nothing_rejected_is_stored(build, out, flags):
    fuzz(out, build("custom_mutator.c", *flags), "--until-bug", runs=RUNS)
    assert titles(out) == ["abort in climb"]
    assert {len(data) % 2 for data in corpus_of(out)} == {0}


@pytest.mark.parametrize("runner", ["fork", "rewind"])
def test_a_custom_mutator_works_with_every_runner(build, out, runner):
    summary = fuzz(out, build("custom_mutator.c"), "--runner", runner, runs=500)
    assert (summary["execs"], summary["corpus_size"] > 1) == (500, True)


def test_a_custom_cross_over_runs(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"abc")
    fuzz(out, build("custom_cross_over.c"), "-i", seeds, "--until-bug", runs=RUNS)
    assert titles(out) == ["abort in LLVMFuzzerTestOneInput"]


@pytest.mark.parametrize("mode", ["thread", "close", "cold"])
def test_set_up_that_a_fork_would_spoil_or_a_limit_would_cut(build, out, mode):
    summary = fuzz(out, build("set_up.c"), "--until-bug", arguments=[mode], runs=RUNS)
    (bug,) = bugs_in(out)
    assert (bug["title"], bug["flaky"], codes(summary)) == ("abort in climb", False, [])


def test_a_slow_constructor_is_no_hang(build, out):
    assert fuzz(out, build("starts.c"), "--env=START=slow", "--max-len=3", runs=100)["bugs"] == 0


@pytest.mark.parametrize("source", ["provider.cpp", "own_driver.c"])
def test_the_rest_of_the_api(build, out, source):
    summary = fuzz(out, build(source), "--until-bug", runs=RUNS)
    assert (summary["runner"], summary["bugs"]) == ("harness", 1)


def test_the_buffer_has_the_exact_size(build, out):
    fuzz(out, build("reads_past.c", "-fsanitize=address"), "--until-bug")
    assert titles(out) == ["heap-buffer-overflow in LLVMFuzzerTestOneInput"]


@pytest.mark.parametrize("engine", ["-fsanitize=fuzzer", "-lFuzzingEngine", "/x/libAFLDriver.a"])
def test_objects_and_flags_that_were_meant_for_another_engine(out, engine):
    flags = ["-fsanitize=fuzzer-no-link", "-fsanitize-coverage=trace-div,trace-gep"]
    run("clang", "-O1", *flags, "-c", TARGETS / "library.c")
    run(
        "kraken-cc",
        "-fsanitize-coverage=trace-pc-guard",
        TARGETS / "uses_library.c",
        "library.o",
        engine,
    )
    fuzz(out, "./a.out", "--until-bug", runs=2_000_000)
    assert titles(out) == ["abort in climb"]


def test_without_a_fuzzer_a_harness_is_initialised_and_replays(build, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZZ")
    assert subprocess.run([build("set_up.c"), "-flag", seeds]).returncode == -6
