import os
import subprocess
from pathlib import Path

import pytest

from kraken_server.ipc.records import Target
from kraken_server.ipc.traced_run import trace_run
from tests.support import TARGETS, codes, fuzz, kraken, run, write_seeds


@pytest.mark.parametrize(
    ("source", "options", "arguments", "runs", "expected"),
    [
        ("custom_mutator.c", ["--max-len=3"], [], 3000, ["uninstrumented-code", "inputs-rejected"]),
        ("awkward.c", [], ["slow", "@@"], 100, ["slow-target"]),
        ("flickers.c", [], [], 50_000, ["unstable-coverage"]),
        ("starts.c", ["--env=START=thread"], [], 3000, ["threads-before-fork"]),
        ("maze.c", [], [], 50_000, []),
    ],
)
def test_each_symptom_is_named(build, out, source, options, arguments, runs, expected):
    summary = fuzz(out, build(source), *options, arguments=arguments, runs=runs)
    assert [code for code in codes(summary) if code != "no-rewind"] == expected
    assert all(warning["remedy"] for warning in summary["warnings"])


def test_timeouts_that_no_byte_can_be_blamed_for_are_named(build, out, tmp_path):
    options = ["--timeout=50ms", "-i", write_seeds(tmp_path / "seeds", bytes(range(256)) * 16)]
    summary = fuzz(out, build("awkward.c"), *options, arguments=["parity", "@@"], runs=80)
    assert [code for code in codes(summary) if code != "no-rewind"] == ["timeouts"]


def test_a_traced_run_that_hangs_after_reading_its_input_is_no_failure_to_start(build):
    target = Target(command=[str(build("awkward.c")), "parity", "@@"], hang_limit_ms=50)
    run = trace_run(target, b"\1", lambda: False)
    assert (run.read_input, run.failure) == (True, None)


def test_a_program_that_lacks_its_input_file_is_told_so(build, out):
    summary = fuzz(out, build("needs_file.c"), runs=3000, status=2)
    assert sorted(codes(summary)) == ["input-ignored", "nothing-fuzzed"]
    assert all("@@" in each["remedy"] for each in summary["warnings"][-2:])


def test_a_start_that_sometimes_crashes_is_retried_and_is_no_bug(build, out, tmp_path):
    (starts := tmp_path / "starts").touch()
    options = [f"--env=START={starts}", "--writable", starts, "--max-len=3"]
    summary = fuzz(out, build("starts.c"), *options, runs=1000)
    assert (summary["bugs"], codes(summary)) == (0, ["flaky-start"])


def test_a_missing_sanitizer_and_an_uninstrumented_library(build, out, tmp_path):
    run("clang", "-shared", "-fPIC", TARGETS / "library.c", "-o", "libplain.so")
    flags = [f"-L{tmp_path}", "-lplain", f"-Wl,-rpath,{tmp_path}"]
    warnings = fuzz(out, build("uses_library.c", *flags), runs=1)["warnings"]
    assert [each["code"] for each in warnings] == ["uninstrumented-library", "no-sanitizer"]
    assert "libplain.so" in warnings[0]["message"]


def test_the_doctor(build):
    done = kraken("doctor", "--", build("needs_file.c"), "@@")
    assert done.returncode == 0, done.stdout
    assert "ok      sanitizer" in done.stdout
    assert "warning target      No build has a sanitizer" in done.stdout
    assert os.listdir() == []

    done = kraken("doctor", "--", build("always_aborts.c"), env=os.environ | {"KRAKEN_CLANG": "no"})
    errors = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("error")]
    assert (done.returncode, errors) == (1, ["clang", "target"])


def test_the_doctor_names_what_is_too_old_and_the_packages_that_are_missing():
    Path("clang").write_text('#!/bin/sh\n[ "$1" = -dumpversion ] && echo 13.0.1\n')
    Path("clang").chmod(0o755)
    command = ["setarch", "--uname-2.6", "env", "KRAKEN_CLANG=./clang", "kraken", "doctor"]
    said = " ".join(subprocess.run(command, capture_output=True, text=True).stdout.split())
    assert "warning kernel Kraken needs 5.13 or later, and found 2.6." in said
    assert "warning clang Kraken needs 14 or later, and found 13.0.1 at" in said
    assert "ok glibc 2." in said
    assert "ok python 3." in said
    assert "On Debian or Ubuntu, run `apt-get install llvm-dev`." in said
    assert "On Fedora, run `dnf install clang llvm llvm-devel compiler-rt`." in said
