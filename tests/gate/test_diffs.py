"""What `--diff` may be given."""

import os
from pathlib import Path

import pytest

from kraken_server.cli.diffs import read_diff
from kraken_server.diff.patch import parse_patch
from kraken_server.errors import KrakenError
from kraken_server.settings import LONGEST_DIFF
from tests.support import bugs_in, kraken


def added(name):
    return {
        patch.path: [patch.lines[hunk.line].strip() for hunk in patch.hunks if hunk.added]
        for patch in parse_patch(read_diff(name, None))
    }


def test_a_revision_counts_from_where_the_branch_left_it(project):
    project.git("checkout", "-b", "feature")
    project.add("sink = 1;")
    project.commit()
    project.git("checkout", "main")
    project.add("sink = 2;", before="sink = 0;")
    project.commit()
    project.git("checkout", "feature")
    project.add("sink = 3;", before="sink = path[0];")
    for setting in ("diff.noprefix=true", "color.diff=always", "diff.external=false"):
        project.git("config", *setting.split("="))
    os.chdir("src")
    assert added("main") == {"src/records.c": ["sink = 3;", "sink = 1;"]}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.rstrip("\n").encode(),
        lambda text: f"From: ci\nSubject: caf\xe9\n\n---\n{text}-- \n2.39\n".encode("latin-1"),
    ],
    ids=["crlf", "utf-16", "bom", "no last newline", "mail"],
)
def test_a_patch_may_be_saved_in_any_usual_way(project, save):
    project.add("sink = 1;")
    Path("patch").write_bytes(save(project.git("diff")))
    assert added("patch") == {"src/records.c": ["sink = 1;"]}


def test_bad_revisions_and_patches_are_named(project):
    project.add("sink = 1;")
    Path("words").write_text("This is no patch.\n")
    Path("cut").write_text(project.git("diff").rsplit("\n", 3)[0])
    Path("huge").write_bytes(b" " * (LONGEST_DIFF + 1))
    for name, words in {
        "nowhere": "neither a file nor a Git revision",
        "": "neither a file nor a Git revision",
        "--output=x": "neither a file nor a Git revision",
        "words": "not a patch",
        "cut": "damaged",
        "huge": "larger than 16 MiB",
    }.items():
        with pytest.raises(KrakenError, match=words):
            read_diff(name, None)
    with pytest.raises(KrakenError, match="run in a Git checkout"):
        read_diff("main", "/")
    done = kraken("fuzz", "-o", "gate", "--require-changed", 50, "--", "out/records")
    assert (done.returncode, "needs a diff" in done.stderr) == (2, True)


def test_a_shallow_clone_says_how_to_deepen_it(project):
    project.git("checkout", "-b", "feature")
    project.add("sink = 1;")
    project.commit()
    project.git("clone", "--depth", "1", f"file://{Path.cwd()}", "clone")
    os.chdir("clone")
    for _ in range(2):  # The branch is first missing, and then has no ancestor in common.
        with pytest.raises(KrakenError, match="fetch-depth: 0"):
            read_diff("origin/main", None)
        project.git("fetch", "--depth", "1", "origin", "main:refs/remotes/origin/main")


def test_a_huge_data_file_and_an_untracked_source_are_left_out_with_warnings(project, capsys):
    Path("src/data.txt").write_text("a line of data\n" * (LONGEST_DIFF // 15))
    project.git("add", "--intent-to-add", "src")
    Path("src/fresh.c").touch()
    project.add("sink = 1;")
    assert added("HEAD") == {"src/records.c": ["sink = 1;"]}
    warnings = capsys.readouterr().err
    assert ("only its C and C++" in warnings, "not track src/fresh.c" in warnings) == (True, True)


def test_an_empty_diff_passes_and_one_for_other_source_gives_no_result(project):
    project.build()
    done = project.fuzz("gate", "--diff", "HEAD", "--require-changed", 100)
    assert (done.returncode, "is empty" in done.stderr, "0 of 0" in done.stdout) == (0, True, True)
    project.add("sink = 1;")
    Path("patch").write_text(project.git("diff"))
    project.git("checkout", ".")
    done = project.fuzz("gate", "--diff", "patch")
    assert (done.returncode, "does not match the source" in done.stderr) == (2, True)
    assert "No bugs" not in done.stdout


def test_a_target_that_was_built_before_the_change_gives_no_result(project):
    project.build()
    project.source.touch()
    assert "was built before" not in project.fuzz("touched", runs=1).stderr
    project.add("sink = 1;")
    assert "built before the last change to src/records.c" in project.fuzz("plain", runs=1).stderr
    done = project.fuzz("gate", "--diff", "HEAD")
    assert (done.returncode, "cannot be mapped" in done.stderr) == (2, True)
    project.build()
    assert "The job passes." in project.fuzz("gate", "--diff", "HEAD").stderr


def test_push_and_repro_warn_of_a_fix_that_has_not_been_built(project, server):
    project.add("if (value == 12) __builtin_trap();")
    project.build()
    project.fuzz("found", runs=1)
    (bug,) = bugs_in("found")

    def warnings():
        repro = kraken("repro", "found", bug["id"], "--", "out/records")
        push = kraken("push", "--execs", 1, "out/records", env=server.environment)
        assert push.returncode == 0, push.stderr
        stale = "built before the last change to src/records.c"
        return repro.returncode, stale in repro.stderr, stale in push.stderr

    project.git("checkout", ".")
    assert warnings() == (1, True, True)
    project.build()
    assert warnings() == (0, False, False)


def test_repro_looks_for_an_edit_under_the_campaigns_source_root(project):
    project.add("if (value == 12) __builtin_trap();")
    project.build(f"-fdebug-prefix-map={os.getcwd()}=/built/in/a/container")
    project.fuzz("found", "--source-root", ".", runs=1)
    (bug,) = bugs_in("found")
    project.git("checkout", ".")
    assert "the last change to src/records.c" in kraken("repro", "found", bug["id"]).stderr


def test_a_source_with_crlf_below_another_root_is_found(project):
    project.source.write_bytes(project.source.read_bytes().replace(b"\n", b"\r\n"))
    project.commit()
    edited = project.source.read_bytes().replace(b"  sink = 0;", b"  sink = 1; /* caf\xe9 */")
    project.source.write_bytes(edited)
    project.build()
    (line,) = project.changes("--source-root", "src")["reached"]
    assert (line["file"], line["function"]) == ("src/records.c", "parse")
