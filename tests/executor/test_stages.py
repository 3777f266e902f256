"""These tests cover what each search stage reports, and a dictionary that changes mid-campaign."""

from collections import Counter
from contextlib import closing, contextmanager

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import STAGE_NAMES, RunnerKind, Technique
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.shared_corpus import SharedCorpus

JOB_NS = 2_000_000


@contextmanager
def fuzzing(program, seed=b"a seed of some length", **settings):
    """This starts an executor whose shared corpus has the seed as its only entry."""
    target = Target(command=[str(program)], repeatable=True, **settings)
    with (
        closing(SharedCorpus()) as corpus,
        Executor(target, ExecMode.FUZZ, shared_corpus=corpus.descriptor, seed=1) as executor,
    ):
        measured = executor.measure([seed])
        assert not any(measured.stage_runs + measured.stage_finds + measured.stage_ns)
        corpus.append(measured.finds[0])
        yield executor


def batches(executor, runs):
    """This fuzzes the seed for so many runs, and yields the result of each batch."""
    while runs > 0:
        result = executor.fuzz([0] * 20, 1, JOB_NS, runs)
        assert result.runs
        runs -= result.runs
        yield result


def totals(results, field):
    return sum(
        (Counter(dict(zip(STAGE_NAMES, getattr(r, field), strict=True))) for r in results),
        Counter(),
    )


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("puzzles/integers.c", b"x" * 300),
        ("puzzles/checksums.c", b"x" * 300),
        ("custom_mutator.c", b"\7\0\0\0"),  # this is the checksum of no data
    ],
    ids=["integers", "checksums", "custom mutator"],
)
def test_the_stages_account_for_every_run_and_find(build, name, seed):
    with fuzzing(build(name), seed) as executor:
        results = list(batches(executor, 30_000))
    for result in results:
        assert sum(result.stage_runs) == result.runs
        assert sum(result.stage_finds) == len(result.finds)
    assert set(totals(results, "stage_ns")) == set(totals(results, "stage_runs"))
    assert ("havoc" in totals(results, "stage_runs")) == (name != "custom_mutator.c")


def test_a_find_is_credited_to_the_stage_that_made_it(build):
    with fuzzing(build("puzzles/integers.c"), b"x" * 300) as executor:
        assert totals(batches(executor, 30_000), "stage_finds")["cmplog"] > 0
    with fuzzing(build("puzzles/integers.c"), without=Technique.COMPARISONS) as executor:
        assert totals(batches(executor, 30_000), "stage_runs")["cmplog"] == 0


@pytest.mark.parametrize("runner", [RunnerKind.HARNESS, RunnerKind.FORK], ids=lambda r: r.name)
def test_a_running_executor_takes_a_new_dictionary(build, runner):
    def crashes():
        return any(result.fault_hits for result in batches(executor, 4000))

    program = build("keyword.c", "-DSHIFT=32")
    with fuzzing(program, runner=runner, dictionary=[b"useless"]) as executor:
        assert not crashes()
        executor.set_dictionary([b"SERENDIPITY"])
        assert crashes()
        assert executor.alive


def test_a_new_dictionary_replaces_the_old_one_and_keeps_the_targets_strings(build):
    for flags, still_crashes in ((["-DSHIFT=32"], False), ([], True)):
        with fuzzing(build("keyword.c", *flags), dictionary=[b"SERENDIPITY"]) as executor:
            executor.set_dictionary([])
            assert any(result.fault_hits for result in batches(executor, 20_000)) == still_crashes
