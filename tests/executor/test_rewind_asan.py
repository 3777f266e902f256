"""The rewind runner on programs that are built with AddressSanitizer."""

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Fallback, Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Target

HARMLESS = {
    "freed blocks": b"f", "kept blocks": b"k", "poisoned global": b"g", "poisoned mapping": b"m",
    "poisoned and unmapped": b"u", "poisoned break": b"b", "grown heap": b"h",
    "full quarantine": b"q", "exit in a frame": b"e", "exit in a handler": b"x",
    "handler": b"s", "jump from a handler": b"j",
}  # fmt: skip
BUGS = {
    b"H": b"heap-buffer-overflow", b"E": b"heap-buffer-overflow", b"M": b"heap-buffer-overflow",
    b"L": b"heap-buffer-overflow", b"F": b"heap-use-after-free", b"U": b"heap-use-after-free",
    b"D": b"double-free", b"G": b"global-buffer-overflow", b"S": b"stack-buffer-overflow",
    b"R": b"stack-use-after-return",
}  # fmt: skip
WARM_UP = [b"."] * 400  # after which few runs are checked against a fork


@pytest.fixture(params=["clang-14", "clang-22"])
def program(build, request):
    return build("poisons.c", "-fsanitize=address", clang=request.param)


def start(program, runner=RunnerKind.AUTO, mode=ExecMode.FUZZ, **settings):
    target = Target(command=[str(program)], runner=runner, repeatable=True, **settings)
    return Executor(target, mode)


def outcomes(executor, inputs):
    """Runs all the inputs, although a new crash ends a batch."""
    found = []
    while len(found) < len(inputs):
        found += executor.measure(inputs[len(found) :]).outcomes
    return found


def coverage_of(executor, data):
    (find,) = executor.probe([data]).finds
    return sorted(memoryview(find.features).cast("I"))


def assert_still_rewinds(executor):
    """A false crash is made again in a fork, so it shows only in that rewinding is given up."""
    assert executor.channel.read_fallback() is None
    assert executor.channel.raw.setup.runner == RunnerKind.REWIND
    assert executor.channel.raw.setup.fallback_call == 0


def test_a_run_leaves_no_poison_or_allocator_state_behind(program):
    with start(program, RunnerKind.FORK) as executor:
        expected = {data: coverage_of(executor, data) for data in (b".", *HARMLESS.values())}
    assert len(set(map(tuple, expected.values()))) == len(expected)  # Each passed the inspection.
    with start(program) as executor:
        executor.measure(WARM_UP)
        for name, letter in HARMLESS.items():
            assert outcomes(executor, [letter, b"s"] * 4) == [Outcome.RAN] * 8, name
            for data in (letter, b"."):
                assert coverage_of(executor, data) == expected[data], name
        assert_still_rewinds(executor)


def test_planted_bugs_are_found_after_many_rewinds(program):
    with start(program) as executor:
        assert set(outcomes(executor, [*WARM_UP, *HARMLESS.values()])) == {Outcome.RAN}
        for letter, kind in BUGS.items():
            (fault,) = executor.measure([letter]).faults
            assert kind in fault.report, letter
            # It is a known crash now, and must show in each rewound run but in no other.
            again = outcomes(executor, [b"f", letter, b"k"] * 3)
            assert again == [Outcome.RAN, Outcome.CRASHED, Outcome.RAN] * 3, letter
        assert_still_rewinds(executor)


def test_a_stray_read_is_found_in_memory_that_a_fork_would_not_have_mapped(program):
    with start(program) as executor:
        executor.measure(WARM_UP)
        assert (
            outcomes(executor, [b"h", b"W", b"q", b"Q"] * 3) == [Outcome.RAN, Outcome.CRASHED] * 6
        )
        assert_still_rewinds(executor)


@pytest.mark.parametrize(
    ("mode", "options", "expected"),
    [
        (ExecMode.FUZZ, "", Outcome.RAN),
        (ExecMode.FUZZ, "max_uar_stack_size_log=20", Outcome.CRASHED),
        (ExecMode.SEED, "", Outcome.CRASHED),
        (ExecMode.CHECK, "", Outcome.CRASHED),
    ],
)
def test_only_fuzzing_has_a_small_fake_stack(build, mode, options, expected):
    program = build("poisons.c", "-fsanitize=address", clang="clang-14")
    with start(program, mode=mode, environment={"ASAN_OPTIONS": options}) as executor:
        assert outcomes(executor, [b"R", b"N"]) == [Outcome.CRASHED, expected]


def test_a_search_for_leaks_is_forked(build):
    program = build("poisons.c", "-fsanitize=address", clang="clang-14")
    with start(program, mode=ExecMode.CHECK, leaks=True) as executor:
        result = executor.measure([b"k"])
    assert result.fallback.reason is Fallback.SANITIZER
    assert b"LeakSanitizer" in result.faults[0].report
