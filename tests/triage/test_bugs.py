"""From real crashes to rows."""

import os

import pytest

from tests.support import CLANGS, bugs_in, fuzz, reproducer, write_seeds


def run_faults(build, out, letters, *flags, clang="clang-14", **how):
    seeds = write_seeds(out.parent / "seeds", *(b"!!!!%c" % letter for letter in letters))
    target = build("faults.c", *flags, clang=clang)
    fuzz(out, target, "-i", seeds, "--memory", "128M", runs=1, **how)
    return {bug["title"]: bug for bug in bugs_in(out)}


def report_of(out, bug):
    return (out / "bugs" / bug["id"] / "report.txt").read_text()


@pytest.mark.parametrize("clang", CLANGS)
@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"]], ids=["plain", "asan"])
def test_one_row_per_bug(build, out, clang, flags):
    bugs = run_faults(build, out, b"abcndrRtmx", *flags, clang=clang)
    assert sorted(bugs) == [
        "abort in first_check",
        "abort in second_check",
        "fpe in divide",
        "out-of-memory in hoard",
        "segv in write_null",
        "stack-overflow in ping, pong",
        "timeout in spin",
    ]
    assert all(bug["reproduction"] == {"attempts": 3, "crashes": 3} for bug in bugs.values())
    assert bugs["abort in first_check"]["count"] == 2
    assert bugs["fpe in divide"]["frames"][0]["file"].endswith("faults.c")
    assert reproducer(out, bugs["fpe in divide"]) == b"!!!!d"


def test_a_sanitizer_report_is_symbolised_whatever_the_users_options(build, out):
    environment = os.environ | {"ASAN_OPTIONS": "abort_on_error=0:exitcode=0:log_path=elsewhere"}
    bugs = run_faults(build, out, b"o", "-fsanitize=address", env=environment)
    report = report_of(out, bugs["heap-buffer-overflow in overflow"])
    assert "#1 overflow " in report.split("allocated by")[1]
    assert report.count("ERROR: AddressSanitizer") == 1
    assert "fault o" in report


def test_output_is_bounded_and_made_plain(build, out):
    report = report_of(out, run_faults(build, out, b"s")["abort in shout"])
    assert report.endswith("\\xff\\x1b[31m<b>last words\n")
    assert len(report) < 10_000


def test_a_crash_that_does_not_recur_is_kept_as_flaky(build, out, tmp_path):
    fuzz(out, build("stateful.c"), "-i", write_seeds(tmp_path / "seeds", b"A", b"B"), runs=1)
    (bug,) = bugs_in(out)
    assert bug["reproduction"] == {"attempts": 3, "crashes": 0}
    assert "stateful.c" in report_of(out, bug)


def test_a_smashed_return_address_belongs_to_the_overrun_that_the_twin_sees(build, out):
    twin = build("smashes.c", "-fsanitize=address,undefined")
    seeds = write_seeds(out.parent / "seeds", *map(bytes, range(5)))
    fuzz(out, build("smashes.c"), "-i", seeds, "--sanitized", twin, runs=1)
    (bug,) = bugs_in(out)
    assert bug["title"] == "out-of-bounds-index in store"
