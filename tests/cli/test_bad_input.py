"""Each mistake exits 2, names its cause and its remedy, and leaves no folder."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import TARGETS, kraken


def refusal(*arguments):
    done = kraken("fuzz", "-o", "out", "--execs", 10, *arguments)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert "Traceback" not in done.stderr
    assert not os.path.exists("out")
    return done.stderr


def test_missing_target(build):
    assert "does not exist" in refusal("--", "./nothing")
    assert "No target was given" in refusal()
    shutil.copy(build("maze.c"), "maze")
    assert "Did you mean ./maze?" in refusal("--", "maze")
    assert "not its source" in refusal("--", TARGETS / "maze.c")


def test_uninstrumented_target():
    subprocess.run(["clang", TARGETS / "ladder_main.c", "-o", "plain"], check=True)
    assert "is not instrumented. Build it with kraken-cc" in refusal("--", "./plain", "@@")


def test_script_that_starts_no_instrumented_program():
    Path("script").write_text("#!/bin/sh\necho wrong folder >&2\nexit 4\n")
    os.chmod("script", 0o755)
    message = refusal("--", "./script")
    assert "exited with status 4" in message
    assert "wrong folder" in message


def test_missing_library(build):
    library = build("library.c", "-shared", "-fPIC", "-Wl,-soname,libgone.so")
    message = refusal("--", build("uses_library.c", library))
    assert "needs the shared library libgone.so" in message
    assert "LD_LIBRARY_PATH" in message


def test_target_that_always_crashes(build):
    message = refusal("--", build("always_aborts.c"))
    assert "always crashes" in message
    assert "licence server unreachable" in message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--duraton", "5"], "--duration"),
        (["--duration", "soon"], "write it like"),
        (["--duration", "0"], "--duration: It must be more than 0. "),
        (["--memory", "2X"], "write it like 512M"),
        (["-j", "0"], "--max-cores"),
        (["--runner", "turbo"], "'fork'"),
        (["--runner", "harness"], "has its own main()"),
        (["-i", "nowhere"], "nowhere does not exist"),
        (["-x", "nowhere"], "Cannot read the dictionary"),
    ],
)
def test_wrong_option(build, options, expected):
    assert expected in refusal(*options, "--", build("ladder_main.c"))


def test_output_that_is_a_file(build):
    Path("file").write_text("precious")
    done = kraken("fuzz", "-o", "file", "--", build("maze.c"))
    assert (done.returncode, Path("file").read_text()) == (2, "precious")
    assert "Cannot use file as a folder" in done.stderr


def test_bugs_of_a_folder_without_a_campaign():
    done = kraken("bugs", ".")
    assert done.returncode == 2
    assert "holds no campaign" in done.stderr
