"""Programs that AFL++ built, which Kraken rewinds although their forkserver would fork them."""

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Target
from tests.executor.test_rewind import REDONE, UNDONE, WARM_UP
from tests.executor.test_rewind_asan import BUGS, HARMLESS, coverage_of, outcomes
from tests.interop.test_afl import DICTIONARY, NEW
from tests.support import codes, fuzz, kraken, titles, write_seeds

CHDIR = 80  # the system call's number


def start(program, *arguments, mode=ExecMode.FUZZ, **settings):
    return Executor(Target(command=[str(program), *arguments], repeatable=True, **settings), mode)


def is_rewound(executor, calls_chdir=b"F"):
    """Only a rewound run is refused chdir(), and is made again in a fork."""
    assert outcomes(executor, [calls_chdir]) == [Outcome.RAN]
    channel = executor.channel
    return channel.raw.setup.fallback_call == CHDIR and channel.read_fallback() is None


@pytest.mark.parametrize("arguments", [["@@"], []], ids=["file", "stdin"])
def test_coverage_is_the_same_as_under_its_own_forkserver(build_with, arguments):
    program = build_with("afl-clang-fast", "leftovers.c", "-D_GNU_SOURCE", "-lm")
    letters = [b".", *UNDONE.values(), *REDONE.values()]
    with start(program, *arguments, runner=RunnerKind.AFL) as executor:
        executor.measure([b"."])  # The first run's map also holds what the constructors did.
        expected = {letter: coverage_of(executor, letter) for letter in letters}
        assert not is_rewound(executor)
    assert len(set(map(tuple, expected.values()))) == len(letters)  # Each passed the inspection.
    with start(program, *arguments) as executor:
        executor.measure(WARM_UP)
        for letter in letters:
            for data in (letter, b"."):
                assert coverage_of(executor, data) == expected[data], letter
        assert is_rewound(executor)
        assert executor.runner is RunnerKind.AFL


def test_asan_finds_planted_bugs_after_many_rewinds(build_with):
    with start(build_with("afl-clang-fast", "poisons.c", "-fsanitize=address")) as executor:
        assert set(outcomes(executor, [*WARM_UP, *HARMLESS.values()])) == {Outcome.RAN}
        for letter, kind in BUGS.items():
            (fault,) = executor.measure([letter]).faults
            assert kind in fault.report, letter
            assert outcomes(executor, [b"f", letter]) == [Outcome.RAN, Outcome.CRASHED], letter
        assert executor.channel.read_fallback() is None


@pytest.mark.parametrize("sanitizers", ["undefined", "address,undefined"])
def test_each_fault_has_its_own_report_from_ubsan(build_with, sanitizers):
    program = build_with("afl-clang-fast", "around_main.c", f"-fsanitize={sanitizers}")
    with start(program) as executor:
        executor.measure(WARM_UP)
        for letter, words in ((b"o", b"signed integer overflow"), (b"s", b"shift exponent")):
            (fault,) = executor.measure([letter]).faults
            assert words in fault.report
            assert fault.report.count(b"runtime error") == 1
            assert outcomes(executor, [letter, b"."] * 10) == [Outcome.CRASHED, Outcome.RAN] * 10
        assert is_rewound(executor)


def test_a_started_program_still_gives_its_report(build_with):
    program = build_with("afl-clang-fast", "starts_children.c", "-fsanitize=address")
    with start(program) as executor:
        (fault,) = executor.measure([b"r#!!"]).faults
    assert b"heap-use-after-free" in fault.report


@pytest.mark.parametrize(
    ("flags", "settings", "expected"),
    [
        ([], {}, True),
        ([], {"runner": RunnerKind.FORK}, False),
        ([], {"mode": ExecMode.REPLAY}, False),
        (["-DDEFERRED"], {}, False),
        (["-DTHREAD"], {}, False),
        (["-static"], {"pinning": False}, False),
    ],
    ids=str,
)
def test_which_programs_are_rewound(build_with, flags, settings, expected):
    with start(build_with("afl-clang-fast", "around_main.c", *flags), **settings) as executor:
        assert is_rewound(executor) == expected


@pytest.mark.parametrize(
    "handshake",
    [["0xd00000c7", "?0x90000001", *DICTIONARY], [*NEW, "0x801", "0x64", *DICTIONARY, NEW[0]]],
    ids=["old", "new"],
)
def test_the_handshake_gives_the_map_and_the_dictionary(build_with, out, handshake):
    program = build_with("clang", "mock_afl.c", "-DBEFORE_MAIN")
    with start(program, *handshake, environment={"EDGE": "99"}) as executor:
        assert is_rewound(executor, b"chdir")
    summary = fuzz(out, program, "--env=EDGE=99", arguments=handshake, runs=400)
    assert (summary["edges"], summary["edges_total"], summary["bugs"]) == (2, 100, 1)


def test_a_campaign_says_why_it_is_forked_after_all(build_with, out, tmp_path):
    program = build_with("afl-clang-fast", "unrewindable.c")
    seeds = write_seeds(tmp_path / "seeds", b".")
    summary = fuzz(out, program, "-i", seeds, arguments=["chdir"], runs=500)
    assert (summary["runner"], titles(out)) == ("afl", [])
    assert "no-rewind" in codes(summary)
    assert "call chdir" in summary["warnings"][-1]["message"]
    assert "built for AFL++" in kraken("cover", out).stderr
