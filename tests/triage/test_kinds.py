"""What is a finding, and what is not."""

import os

import pytest

from tests.support import CLANGS, bugs_in, fuzz, write_seeds

ASAN = ["-fsanitize=address"]
HIDING = (
    "abort_on_error=0:halt_on_error=0:exitcode=0:detect_leaks=0:handle_segv=2:print_summary=0:"
    "log_path=elsewhere:poison_heap=0:replace_intrin=0:malloc_context_size=0:leak_check_at_exit=0"
)
HIDING_ENVIRONMENT = {f"{name}SAN_OPTIONS": HIDING for name in ("A", "L", "M", "UB")}


@pytest.mark.parametrize(
    ("sanitizer", "picks", "titles"),
    [
        ("undefined", b"a c", ["invalid-null-argument in copy", "signed-integer-overflow in add"]),
        ("address", b"k s", ["heap-buffer-overflow in smash", "memory-leak in leak"]),
    ],
)
def test_the_users_options_hide_nothing(lookalikes, sanitizer, picks, titles):
    environment = os.environ | HIDING_ENVIRONMENT
    assert sorted(lookalikes(picks, flags=[f"-fsanitize={sanitizer}"], env=environment)) == titles


def test_a_signal_in_a_ubsan_build_is_a_finding(lookalikes):
    flags = ["-fsanitize=signed-integer-overflow"]
    assert list(lookalikes(b"c", flags=flags, env=os.environ | HIDING_ENVIRONMENT)) == [
        "segv in copy"
    ]


def test_an_exit_status_is_never_a_finding(lookalikes):
    assert lookalikes(b"x\x01 x\x17 x\x4d x\x56", flags=ASAN) == {}


def test_the_memory_limit_works_under_asan(lookalikes):
    assert list(lookalikes(b"m", "--memory", "128M", flags=ASAN)) == ["out-of-memory in touch_much"]


def test_hangs_are_grouped_by_their_loop_and_not_by_what_it_calls(lookalikes):
    bugs = lookalikes(b"o o. i I z", "--timeout", "100ms")
    functions = ["asleep", "inner_loop", "loops", "outer_loop"]
    assert sorted(bugs) == [f"timeout in {function}" for function in functions]
    assert [bugs[title]["count"] for title in sorted(bugs)] == [1, 1, 1, 2]


@pytest.mark.parametrize("clang", CLANGS)
def test_a_program_is_checked_for_leaks_at_its_exit(build, out, clang):
    target = build("leaks_main.c", *ASAN, clang=clang)
    fuzz(out, target, "-i", write_seeds(out.parent / "seeds", b"L", b"fine"), runs=1)
    assert [bug["title"] for bug in bugs_in(out)] == ["memory-leak in lose"]


def test_where_leaks_cannot_be_checked_a_warning_says_so(build, out):
    command = ["strace", "-f", "-e", "trace=none", "-o", out.parent / "trace"]
    summary = fuzz(out, build("leaks_main.c", *ASAN), runs=1, under=command)
    assert (summary["bugs"], [each["code"] for each in summary["warnings"]]) == (
        0,
        ["no-leak-check"],
    )


def test_severity_follows_the_harm(lookalikes):
    bugs = lookalikes(b"s w", flags=ASAN)
    overflow, check = bugs["heap-buffer-overflow in smash"], bugs["abort in require"]
    assert (overflow["severity"], overflow["detail"]) == ("high", "WRITE of size 2400")
    assert check["severity"] == "low"
