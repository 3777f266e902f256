"""Each technique solves its puzzle from a fixed seed, and the search without it does not."""

import os
import random
import struct
import subprocess
import zlib
from contextlib import closing
from itertools import product

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Technique
from kraken_server.ipc.records import BatchResult, ExecMode, Target
from kraken_server.ipc.shared_corpus import SharedCorpus
from tests.support import CLANGS, TARGETS, fuzz, write_seeds

STREAM = zlib.compress(b"Forty bytes or more, and more, and more, and more.")

# The technique, the budget in runs, and the seeds.
PUZZLES = {
    "integers": ("comparisons,value_profile", 30_000, []),
    "numerals": ("comparisons,value_profile", 30_000, [b"1 2 3"]),
    "cases": ("comparisons,value_profile", 5_000, []),
    "strings": ("comparisons,value_profile", 30_000, [bytes(range(48, 112))]),
    "zeros": ("colouring", 3_000, [bytes(4096)]),
    "checksums": ("checksums", 30_000, []),
    "computed": ("value_profile", 800_000, []),
    "lengths": ("length_fields", 50_000, [struct.pack(">3I", 12, 8, 4) + b"data"]),
    "words": ("text", 30_000, [b"rule always fit"]),
    "vocabulary": ("token_weights", 150_000, []),
    "long_input": ("length_growth", 200_000, [b"short"]),
    "corridor": ("bandits", 800_000, [bytes(8)]),
    "boundary": ("boundaries", 15_000, [b"some seed"]),
    "compressed": ("compressed", 30_000, [struct.pack(">I", len(STREAM)) + STREAM]),
    "own_mutator": ("comparisons", 30_000, []),
}
LIBRARIES = {"compressed": ["-lz"]}


def search(folder, target, runs, seeds=(), without="", until_bug=True, options=()):
    options = [*options, *(["-i", write_seeds(folder.parent / "seeds", *seeds)] if seeds else [])]
    environment = os.environ | {"KRAKEN_WITHOUT": without}
    return fuzz(folder, target, *["--until-bug"] * until_bug, *options, runs=runs, env=environment)


@pytest.mark.parametrize(
    ("name", "seed"),
    [*product(PUZZLES, [1]), *product(["boundary", "compressed", "own_mutator"], [2, 3])],
)
def test_puzzle(build, tmp_path, name, seed):
    technique, runs, seeds = PUZZLES[name]
    target = build(f"puzzles/{name}.c", *LIBRARIES.get(name, ()))
    for without, bugs in (("", 1), (technique, 0)):
        folder = tmp_path / f"out{bugs}"
        assert search(folder, target, runs, seeds, without, True, ["--seed", seed])["bugs"] == bugs


def runs_to_solve(program, budget, seeds, random_seed):
    """This drives one engine directly, which spares the second that a campaign takes to start.

    It returns the number of runs up to the first crash, or None if the budget is not enough.
    """
    target, choose = Target(command=[str(program)], repeatable=True), random.Random(random_seed)
    corpus = SharedCorpus()
    executor = Executor(target, ExecMode.FUZZ, shared_corpus=corpus.descriptor, seed=random_seed)
    with closing(corpus), executor:
        result = executor.measure(seeds or [b"", b"hello world\n", bytes(64), bytes(range(256))])
        runs = 0
        while not result.fault_hits:
            if runs >= budget:
                return None
            for find in result.finds:
                corpus.append(find)
            # As the seed scheduler does, this prefers recent entries.
            count = corpus.length
            entries = choose.choices(range(count), [(1 + i) ** 2 for i in range(count)], k=16)
            result = executor.fuzz(entries, count, 2_000_000, budget - runs)
            runs += result.runs
        return runs


@pytest.mark.parametrize("name", PUZZLES)
def test_most_random_seeds_solve_the_puzzle(build, name):
    _, budget, seeds = PUZZLES[name]
    program = build(f"puzzles/{name}.c", *LIBRARIES.get(name, ()))
    # With twice the budget, a change that only reshuffles the random numbers will seldom fail.
    runs = [runs_to_solve(program, 2 * budget, seeds, seed) for seed in range(8)]
    assert runs.count(None) <= 2, runs


@pytest.mark.parametrize("clang", CLANGS)
@pytest.mark.parametrize("name", ["integers", "strings"])
def test_comparisons_are_seen_under_asan(build, out, name, clang):
    target = build(f"puzzles/{name}.c", "-O2", "-fsanitize=address", clang=clang)
    assert search(out, target, *PUZZLES[name][1:])["bugs"] == 1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_input_on_a_boundary_reaches_the_sanitized_twin(build, tmp_path, seed):
    twin = build("off_by_one.c", "-fsanitize=address")
    for without, bugs in (("", 1), ("boundaries", 0)):
        options = ["--sanitized", twin, "--seed", seed]
        found = search(
            tmp_path / f"out{bugs}",
            build("off_by_one.c"),
            15_000,
            [b"seed"],
            without,
            True,
            options,
        )
        assert found["bugs"] == bugs


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_byte_that_makes_runs_hang_is_avoided_and_still_reported(build, seed):
    def timeouts(without):
        command = [str(build("hangs_on_a_byte.c"))]
        limits = {"run_limit_ms": 5, "hang_limit_ms": 50}
        target = Target(command=command, repeatable=True, without=without, **limits)
        corpus, total = SharedCorpus(), BatchResult()
        executor = Executor(target, ExecMode.FUZZ, shared_corpus=corpus.descriptor, seed=seed)
        with closing(corpus), executor:
            corpus.append(executor.measure([b"ab"]).finds[0])
            while total.runs < 20_000:
                total.add(executor.fuzz([0] * 40, 1, 2_000_000, 20_000 - total.runs))
        assert {fault.data[0] for fault in total.faults + total.suspected_hangs} == {0xA7}
        return total.timeouts

    assert 3 * timeouts(0) < timeouts(Technique.SLOW_INPUTS)


def test_smaller_inputs_replace_larger_ones(build, tmp_path):
    def corpus_sizes(without):
        folder = tmp_path / f"out{without}"
        search(folder, build("puzzles/integers.c"), 50_000, [b"x" * 900], without, until_bug=False)
        return sorted(path.stat().st_size for path in (folder / "corpus").iterdir())

    shrunk, kept = corpus_sizes(""), corpus_sizes("trimming")
    assert shrunk[-1] == 900  # a seed is never removed
    assert sum(shrunk) < sum(kept) / 3


def test_replaced_inputs_take_no_coverage_with_them(build, out):
    first = search(out, build("maze.c"), 200_000, [b"x" * 300])
    again = search(
        out.parent / "again",
        build("maze.c"),
        1,
        [p.read_bytes() for p in (out / "corpus").iterdir()],
    )
    assert again["edges"] == first["edges"]


def test_unstable_edges_do_not_fill_the_corpus(build, out):
    assert search(out, build("flickers.c", "-O0"), 100_000)["corpus_size"] <= 6


def test_slow_inputs_get_few_runs(build, out, tmp_path):
    (tmp_path / "counts").write_bytes(bytes(16))
    seeds = [b"S" * 200, b"f" * 200]
    options = [f"--env=COUNTS={tmp_path / 'counts'}", "--writable=counts"]
    search(out, build("slow_branch.c", "-O0"), 100_000, seeds, options=options)
    fast, slow = struct.unpack("2Q", (tmp_path / "counts").read_bytes())
    assert 0 < slow < fast / 4


def test_new_edges_are_found_in_a_map_too_large_to_scan_after_each_run(out, tmp_path):
    count = 200_000
    (tmp_path / "padding.s").write_text(
        f'.section __sancov_cntrs,"aw"\n.zero {count}\n.section __sancov_pcs,"aw"\n'
        f'.zero {16 * count}\n.section .note.GNU-stack,""\n'
    )
    sources = [TARGETS / "uses_library.c", "padding.s", TARGETS / "library.c"]
    subprocess.run(["kraken-cc", "-O1", "-fsanitize=fuzzer", *sources, "-o", "wide"], check=True)
    summary = search(out, tmp_path / "wide", 3_000_000, without="comparisons,value_profile")
    assert summary["edges_total"] > count
    assert summary["bugs"] == 1
