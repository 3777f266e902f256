"""Whole campaigns, seeded and budgeted in runs."""

import hashlib
import json
import os
import sqlite3

import pytest

from tests.support import bugs_in, fuzz, kraken, reproducer, write_seeds


def corpus(folder):
    return {path.name: path.read_bytes() for path in (folder / "corpus").iterdir()}


def test_seeded_runs_repeat_exactly(build, tmp_path):
    """Each campaign has a fresh Python, so that its hashes and addresses differ."""
    summaries = [
        fuzz(tmp_path / name, build("maze.c"), "--seed", seed, runs=300_000, fresh=True)
        for name, seed in (("a", 7), ("b", 7), ("c", 8))
    ]
    assert [summary["execs"] for summary in summaries] == [300_000] * 3
    assert len(corpus(tmp_path / "a")) > 50
    assert corpus(tmp_path / "a") == corpus(tmp_path / "b") != corpus(tmp_path / "c")


@pytest.mark.parametrize("arguments", [["@@"], []], ids=["file", "stdin"])
def test_the_fork_runner_finds_a_bug(build, out, tmp_path, arguments):
    options = ["--runner", "fork", "--until-bug", "-i", write_seeds(tmp_path / "seeds", b"FUZ.")]
    summary = fuzz(out, build("ladder_main.c"), *options, arguments=arguments, runs=100_000)
    assert summary["runner"] == "fork"
    assert reproducer(out, bugs_in(out)[0]).startswith(b"FUZZ")


def test_the_targets_strings_are_tokens(build, out):
    assert fuzz(out, build("keyword.c"), "--until-bug")["bugs"] == 1


def test_dictionaries_are_tokens(build, tmp_path):
    target = build("keyword.c", "-DSHIFT=32")
    assert fuzz(tmp_path / "without", target)["bugs"] == 0
    (tmp_path / "words").write_text('oops\nword="SERENDIPITY"\n')
    summary = fuzz(tmp_path / "with", target, "-x", "words", "--until-bug")
    assert summary["bugs"] == 1
    assert "skipped line 1" in summary["warnings"][0]["message"]


def test_a_crashing_seed_is_a_bug_and_fuzzing_goes_on(build, out, tmp_path):
    summary = fuzz(out, build("ladder.c"), "-i", write_seeds(tmp_path / "seeds", b"FUZZ"))
    assert (summary["bugs"], summary["execs"]) == (1, 20_000)
    assert b"FUZZ" not in corpus(out).values()


def test_seeds_load_whatever_their_names(build, out, tmp_path):
    (tmp_path / "seeds/deep").mkdir(parents=True)
    inputs = {b"a b": b"abc", b"x\ny": b"abcde", b"\xff": b"abcdefg", b"deep/" + b"n" * 255: b"a"}
    for name, data in inputs.items():
        (tmp_path / "seeds" / os.fsdecode(name)).write_bytes(data)
    os.mkfifo("seeds/pipe")
    os.symlink("nowhere", "seeds/dangling")
    fuzz(out, build("maze.c"), "-i", "seeds", runs=1)
    assert corpus(out) == {hashlib.sha1(data).hexdigest(): data for data in inputs.values()}


def test_rejected_inputs_are_not_stored(build, out):
    fuzz(out, build("rejects_odd.c"))
    assert {len(data) % 2 for data in corpus(out).values()} == {0}


def test_a_shared_library_is_covered(build, out):
    library = build("library.c", "-shared", "-fPIC", "-Wl,--no-undefined")
    fuzz(out, build("uses_library.c", library), "--until-bug", runs=2_000_000)
    assert bugs_in(out)[0]["frames"][0]["module"] == "library"


def test_a_plugin_that_opens_late_is_covered(build, out):
    plugin = f"--env=PLUGIN={build('library.c', '-shared', '-fPIC')}"
    fuzz(out, build("opens_plugin.c"), "--until-bug", plugin, runs=3_000_000)
    assert reproducer(out, bugs_in(out)[0]).startswith(b"+FUZZ")


def test_workers_share_a_budget_and_record_lineage(build, out):
    options = ["-o", out, "--json", "-j", 3, "--parallelism", "fixed", "--execs", 900_001]
    assert json.loads(kraken("fuzz", *options, "--", build("maze.c")).stdout)["execs"] == 900_001
    database = sqlite3.connect(out / "campaign.db")
    parents = dict(database.execute("SELECT name, parent FROM inputs"))
    degrees = [json.loads(body)["degree"] for (body,) in database.execute("SELECT * FROM degrees")]
    database.close()
    assert degrees == [3, 0]
    assert set(parents) > set(corpus(out))  # lineage outlives an input that a smaller one replaced
    assert sum(parent in parents for parent in parents.values()) > len(parents) / 2


def test_each_stages_yield_is_reported_and_goes_on_after_a_resume(build, out):
    first = fuzz(out, build("puzzles/integers.c"))
    stages = {stage["name"]: stage for stage in first["stages"]}
    assert sum(stage["runs"] for stage in stages.values()) == first["execs"]
    assert stages["havoc"]["runs"] > stages["cmplog"]["runs"] > 0
    assert stages["cmplog"]["finds"] > 0
    assert stages["havoc"]["cpu_s"] > 0
    assert "custom_mutator" not in stages
    second = fuzz(out, build("puzzles/integers.c"))
    assert sum(stage["runs"] for stage in second["stages"]) == second["execs"] == 40_000
