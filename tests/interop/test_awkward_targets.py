import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support import bugs_in, corpus_of, fuzz, kraken, titles, write_seeds


@pytest.fixture
def seeds(tmp_path):
    return write_seeds(tmp_path / "seeds", b"FUZ.").name


@pytest.mark.parametrize(
    "way", ["delete", "rewrite", "replace", "close", "chdir", "fork", "thread"]
)
def test_each_makes_progress(build, seeds, way):
    target = os.path.relpath(build("awkward.c"))
    fuzz("out", target, "-i", seeds, "--until-bug", arguments=[way, "@@"])
    assert [(bug["title"], bug["flaky"]) for bug in bugs_in("out")] == [("abort in climb", False)]


@pytest.mark.parametrize(
    ("seed", "options", "argument"),
    [("a.png", [], "@@"), ("a", ["--extension=png"], "@@"), ("a.txt", [], "@@.png")],
)
def test_an_extension(build, out, seed, options, argument):
    Path(seed).write_text("FUZ.")
    fuzz(out, build("awkward.c"), "-i", seed, *options, "--until-bug", arguments=["png", argument])
    assert kraken("repro", out).returncode == 1


def test_a_working_folder(build, out, seeds):
    os.mkdir("home")
    Path("home/settings.conf").touch()
    fuzz(out, build("awkward.c"), "-i", seeds, "--cwd=home", "--until-bug", arguments=["cwd", "@@"])
    assert kraken("repro", out).returncode == 1


def test_a_crash_that_takes_seconds_to_die_is_no_hang(build, out, seeds):
    fuzz(out, build("awkward.c"), "-i", seeds, arguments=["linger", "@@"], runs=1)
    assert titles(out) == ["segv in write_null"]


def test_a_crash_dumps_no_core_even_into_a_pipe(out):
    Path("script").write_text("#!/bin/sh\ngrep core /proc/self/limits >&2\nexit 1\n")
    os.chmod("script", 0o755)
    soft = kraken("fuzz", "-o", out, "./script").stderr.partition("core file size")[2].split()[0]
    hard = subprocess.check_output("ulimit -Hc", shell=True, text=True).strip()
    assert soft == ("0" if hard == "0" else "1")  # which the kernel takes as a refusal


def test_a_signal_that_kraken_was_told_to_ignore_is_not_ignored_by_the_target(out):
    Path("script").write_text("#!/bin/sh\ngrep SigIgn /proc/self/status >&2\nexit 1\n")
    os.chmod("script", 0o755)
    done = kraken("fuzz", "-o", out, "./script", under=["env", "--ignore-signal=USR2"])
    assert done.stderr.partition("SigIgn:")[2].split()[0] == "0" * 16


def test_no_input_is_longer_than_max_len(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZZ")
    summary = fuzz(out, build("ladder.c"), "-i", seeds, "--max-len", 3, runs=200_000)
    assert (summary["bugs"], max(map(len, corpus_of(out)))) == (0, 3)


def test_seeds_in_archives_links_and_oversized_files(build, out, tmp_path):
    with zipfile.ZipFile("Seeds.ZIP", "w") as archive:
        archive.writestr("dir\\é.bin", "abc")
        archive.writestr("__MACOSX/._junk", "abcde")
    with tarfile.open("more.tar.gz", "w:gz") as archive:
        archive.add(write_seeds(tmp_path / "packed", b"abcdefg"))
    folder = write_seeds(tmp_path / "seeds", b"", bytes(3 << 20))
    (folder / "loop").symlink_to(folder)
    (folder / "linked").symlink_to(write_seeds(tmp_path / "elsewhere", b"a"))
    summary = fuzz(out, build("maze.c"), "-iSeeds.ZIP", "-imore.tar.gz", "-iseeds", runs=1)
    assert set(corpus_of(out)) - {bytes(1 << 20)} == {b"", b"a", b"abc", b"abcdefg"}
    assert "of 1 of the seeds" in summary["warnings"][0]["message"]
    Path("cut.zip").write_bytes(Path("Seeds.ZIP").read_bytes()[:60])
    assert "cut.zip cannot be unpacked" in kraken("fuzz", "-o", out, "-icut.zip").stderr
