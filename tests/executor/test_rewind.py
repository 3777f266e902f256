"""The rewind runner, against the plain forks that it must be equal to."""

from pathlib import Path

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Fallback, Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Target
from tests.support import bugs_in, codes, fuzz, reproducer

UNDONE = {
    "globals": b"g", "stack": b"s", "mask and rounding": b"m", "handlers and alarm": b"h",
    "vast bss": b"b", "streams": b"o", "descriptors": b"d", "closefrom": b"c", "_exit": b"q",
    "exit hooks": b"x", "dlopen and locale": b"l", "input removed": b"u", "heap": b"H",
    "mappings": b"M", "input mapped": b"i",
}  # fmt: skip
REDONE = {
    "chdir": b"F", "umask": b"U", "setrlimit": b"L", "mprotect": b"P", "thread": b"T",
    "fork": b"K", "malloc_trim": b"R",
}  # fmt: skip
WARM_UP = [b"."] * 400  # after which few runs are checked against a fork


def start(program, *arguments, runner=RunnerKind.REWIND, repeatable=True):
    target = Target(command=[str(program), *arguments], runner=runner, repeatable=repeatable)
    return Executor(target, ExecMode.SEED)


def coverage_of(executor, data):
    """The features of the input's second run in a row."""
    executor.channel.seen[:65536] = 0
    (find,) = executor.measure([data]).finds
    return sorted(memoryview(find.features).cast("I"))


@pytest.fixture
def leftovers(build):
    return build("leftovers.c", "-D_GNU_SOURCE", "-lm")


@pytest.mark.parametrize("arguments", [["@@"], []], ids=["file", "stdin"])
@pytest.mark.parametrize("name", UNDONE | REDONE)
def test_a_run_leaves_nothing_behind(leftovers, name, arguments):
    letter = (UNDONE | REDONE)[name]
    with start(leftovers, *arguments, runner=RunnerKind.FORK) as executor:
        expected = [coverage_of(executor, data) for data in (letter, b".")]
    assert expected[0] != expected[1]  # so a fresh process passes its own inspection
    with start(leftovers, *arguments) as executor:
        executor.measure(WARM_UP)
        assert [coverage_of(executor, data) for data in (letter, b".")] == expected
        result = executor.measure([letter, b"."] * 4)
        assert (result.faults, result.fallback) == ([], None)
        assert (executor.channel.raw.setup.fallback_call != 0) == (name in REDONE)


def test_cxx_destructors_streams_and_exceptions_run_as_in_a_fork(build):
    found = []
    for runner in (RunnerKind.FORK, RunnerKind.REWIND):
        with start(build("statics.cpp"), runner=runner) as executor:
            assert executor.measure(WARM_UP).fallback is None
            found.append([coverage_of(executor, data) for data in (b"throw", b"word", b"")])
    assert found[0] == found[1]


def test_one_process_makes_the_runs_until_its_dirty_pages_cost_too_much(leftovers):
    def pids(inputs):
        return {executor.measure(batch) and executor.channel.raw.watch.pid for batch in inputs}

    with start(leftovers) as executor:
        executor.measure(WARM_UP)
        before = pids([[b"g"] * 3] * 5)
        status = Path(f"/proc/{min(before)}/status").read_text()
        executor.measure([b"b", *WARM_UP])
        after = pids([[b"g"] * 3] * 5)
    assert len(before) <= 2  # a check may have come last
    assert not before & after
    assert "THP_enabled:\t0" in status


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("chdir", Fallback.SYSTEM_CALL),
        ("thread", Fallback.SYSTEM_CALL),
        ("differs", Fallback.DISAGREED),
        ("crashes", Fallback.DISAGREED),
        ("traps", Fallback.NO_FASTER),
    ],
)
def test_falling_back_says_why(build, kind, reason):
    with start(build("unrewindable.c"), kind, repeatable=False) as executor:
        # A busy machine cuts batches short, so this counts runs.
        results = []
        while sum(len(result.outcomes) for result in results) < 300:
            results.append(executor.measure([b"a"] * 50))
            assert results[-1].outcomes
            if results[-1].fallback:
                results.append(executor.measure([b"a"] * 3))
                break
    assert results[-1].fallback.reason is reason
    assert {outcome for result in results for outcome in result.outcomes} == {Outcome.RAN}


def test_an_unreadable_pagemap_means_forking(build):
    with start(build("unrewindable.c", "-DWITHOUT_PAGEMAP"), "none") as executor:
        result = executor.measure([b"a", b"!"])
    assert result.fallback.reason is Fallback.UNSUPPORTED
    assert len(result.finds) == 2


def test_auto_rewinds_a_program_and_finds_its_bug(build, out):
    summary = fuzz(out, build("ladder_main.c"), "--until-bug", arguments=["@@"], runs=300_000)
    assert (summary["runner"], codes(summary)) == ("rewind", [])
    (bug,) = bugs_in(out)
    assert reproducer(out, bug).startswith(b"FUZZ")
    assert bug["reproduction"] == {"attempts": 3, "crashes": 3}


def test_a_campaign_shows_its_fallback(build, out):
    summary = fuzz(out, build("unrewindable.c"), arguments=["chdir"], runs=500)
    assert summary["runner"] == "fork"
    assert "call chdir" in summary["warnings"][-1]["message"]


def test_a_program_with_asan_is_rewound(build, out):
    summary = fuzz(out, build("ladder_main.c", "-fsanitize=address,undefined"), runs=2000)
    assert (summary["runner"], codes(summary)) == ("rewind", [])


@pytest.mark.parametrize(("runner", "warned"), [("auto", False), ("rewind", True)])
def test_a_program_with_msan_is_forked(build, out, runner, warned):
    summary = fuzz(out, build("ladder_main.c", "-fsanitize=memory"), "--runner", runner, runs=50)
    assert summary["runner"] == "fork"
    assert any("sanitizer" in warning["message"] for warning in summary["warnings"]) == warned


def test_rewinding_a_harness_keeps_its_state_from_causing_bugs(build, out):
    summary = fuzz(out, build("stateful.c"), "--runner", "rewind")
    assert (summary["runner"], summary["bugs"]) == ("rewind", 0)
