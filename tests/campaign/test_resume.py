"""Resuming from the stored coverage, and running the corpus again where that does not apply."""

import asyncio
import hashlib
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from string import ascii_lowercase

import msgspec
import numpy as np
import pytest
import zstandard

from kraken_server.corpus.corpus import Corpus
from kraken_server.corpus.coverage_cache import Contents
from kraken_server.ipc.records import BatchResult, Find
from kraken_server.models import Summary, now
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import COVERAGE_CACHE
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.recorder import Recorder
from kraken_server.worker.messages import Report
from tests.daemon import ON_SMALL_DISK
from tests.support import codes, corpus_of, fuzz, wait_for, write_seeds

SEEDS = [letter.encode() + b" is a seed" for letter in ascii_lowercase]
SAMPLED = 9  # A resume tries one input to check the target, and eight to check the cache.
FIGURES = ("edges", "edges_total", "regions", "regions_total", "corpus_size")

# This is `kraken`, but it stores the coverage as soon as it fuzzes, and then never again.
SAVES_EARLY = """
from kraken_server.cli.main import main
from kraken_server.corpus import load
load._SAVING_GAPS_S, load._SAVING_SHARE = (0, 0), 1e-9
main()
"""


class Logged:
    """A campaign whose target writes down each input that it runs."""

    def __init__(self, target, top):
        self.target, self.out, self.off = target, top / "out", top / "off"
        self.cache = self.out / COVERAGE_CACHE
        self.seeds = write_seeds(top / "seeds", *SEEDS)
        self.log = write_seeds(top / "logs") / "log"
        self.variables = {"LOG": str(self.log), "OFF": str(self.off)}
        self.options = [f"--env={name}={value}" for name, value in self.variables.items()]
        self.options += ["--writable", self.log.parent]

    def fuzz(self, *options, runs=1, **how):
        self.log.write_text("")
        return fuzz(self.out, self.target, *self.options, *options, runs=runs, **how)

    def ran(self, inputs=SEEDS):
        """Returns how many of these inputs are in the log."""
        return len({*self.log.read_text().split()} & {data.hex() for data in inputs})


@pytest.fixture
def logged(build, tmp_path):
    return Logged(build("logs_runs.c"), tmp_path)


@pytest.fixture
def stopped(logged):
    logged.first = logged.fuzz("-i", logged.seeds)
    assert logged.ran() == len(SEEDS)
    return logged


def figures(summary):
    return [summary[name] for name in FIGURES]


def path_of(out, data):
    return out / "corpus" / hashlib.sha1(data).hexdigest()


def cached_in(out):
    """Returns the cache's header, which follows a key of 20 bytes and its own length."""
    with zstandard.open(out / COVERAGE_CACHE) as stream:
        size = int.from_bytes(stream.read(24)[20:], "little")
        return msgspec.msgpack.decode(stream.read(size), type=Contents)


def test_a_resume_runs_only_a_sample_and_what_is_new(stopped):
    idle = [b"%c adds nothing" % seed[0] for seed in SEEDS]
    more = write_seeds(Path("more"), *idle)
    path_of(stopped.out, b"").write_bytes(b"")
    by_hand = b"a was put here by hand"
    path_of(stopped.out, by_hand).write_bytes(by_hand)
    stopped.fuzz("-i", stopped.seeds, "-i", more)
    assert (stopped.ran() <= SAMPLED, stopped.ran([*idle, by_hand])) == (True, len(idle) + 1)
    again = stopped.fuzz("-i", stopped.seeds, "-i", more)
    assert stopped.ran([*SEEDS, *idle, by_hand]) <= SAMPLED
    assert again["edges"] == stopped.first["edges"] + 1  # The empty input has an edge of its own.


def test_seeds_that_smaller_inputs_replaced_are_not_run_again(logged):
    logged.fuzz("-i", logged.seeds, "--max-len", 16, runs=10_000)
    replaced = [
        seed for seed in SEEDS if path_of(logged.out, seed).name not in cached_in(logged.out).names
    ]
    logged.fuzz("--max-len", 16)
    assert (len(replaced) > SAMPLED, logged.ran(replaced) <= 1) == (True, True)


def test_the_figures_are_those_of_a_resume_without_the_cache(build, out, tmp_path):
    first = fuzz(out, build("maze.c"))
    copy = Path(shutil.copytree(out, tmp_path / "copy"))
    twin = Path(shutil.copytree(out, tmp_path / "twin"))
    (copy / COVERAGE_CACHE).unlink()
    cached, plain = (fuzz(folder, build("maze.c"), runs=1) for folder in (out, copy))
    assert figures(cached) == figures(plain) == figures(first)
    assert codes(cached) == codes(plain) == []
    fuzz(twin, build("maze.c"), runs=1)
    for folder in (out, twin):  # A campaign that resumes from the cache is still repeatable.
        fuzz(folder, build("maze.c"))
    assert sorted(corpus_of(out)) == sorted(corpus_of(twin))


def test_what_was_learnt_reaches_the_next_worker(build, out, tmp_path):
    fuzz(out, build("maze.c"), runs=200_000)
    before = cached_in(out).learnt
    copy = Path(shutil.copytree(out, tmp_path / "copy"))
    (copy / COVERAGE_CACHE).unlink()
    for folder in (out, copy):
        fuzz(folder, build("maze.c"), runs=1)
    kept, anew = cached_in(out).learnt, cached_in(copy).learnt

    def changes(learnt):
        old, new = (np.frombuffer(each.search, np.uint8) for each in (before, learnt))
        return np.count_nonzero(old != new)

    def tried(learnt):
        return np.count_nonzero(np.frombuffer(learnt.pheromones) != 1)

    assert changes(kept) < changes(anew) / 4
    assert tried(kept) >= tried(before) > tried(anew)


@pytest.mark.parametrize("change", ["build", "arguments", "behaviour", "deleted input", "no cache"])
def test_the_corpus_is_run_again_after_a_change(stopped, build, change):
    if change == "build":
        stopped.target = build("logs_runs.c", "-O0")
    elif change == "behaviour":
        stopped.off.touch()
    elif change == "deleted input":
        path_of(stopped.out, SEEDS[0]).unlink()
    elif change == "no cache":
        stopped.cache.unlink()
    summary = stopped.fuzz(arguments=["-other"] if change == "arguments" else [])
    assert stopped.ran(SEEDS[1:]) == len(SEEDS) - 1
    assert "coverage-cache-damaged" not in codes(summary)
    if change in ("behaviour", "deleted input"):
        assert summary["edges"] < stopped.first["edges"]


def test_a_damaged_cache_is_reported_and_replaced(stopped):
    def flipped(data, at):
        return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]

    for damage in (lambda _: b"", lambda data: data[:-40], lambda data: flipped(data, -9)):
        stopped.cache.write_bytes(damage(stopped.cache.read_bytes()))
        summary = stopped.fuzz()
        assert "coverage-cache-damaged" in codes(summary)
        assert (stopped.ran(), summary["edges"]) == (len(SEEDS), stopped.first["edges"])
    assert "coverage-cache-damaged" not in codes(stopped.fuzz())
    assert stopped.ran() <= SAMPLED


def test_a_changed_plug_in_is_measured_again(build, out, tmp_path):
    def resume(*flags):
        shutil.copy(build("library.c", "-shared", "-fPIC", *flags), tmp_path / "plugin.so")
        options = ("-i", seeds, f"--env=PLUGIN={tmp_path}/plugin.so")
        return fuzz(out, build("opens_plugin.c"), *options, runs=1)

    seeds = write_seeds(tmp_path / "seeds", b"-", b"+F...", b"+FU..")
    first = resume()
    assert figures(resume()) == figures(first)
    changed = resume("-O0")
    assert len(cached_in(out).modules) == 2
    shutil.rmtree(out)
    assert figures(resume("-O0")) == figures(changed) != figures(first)


def test_a_killed_campaign_resumes_from_its_last_cache(logged):
    options = [*logged.options, "--max-len", 16, "--seed", 1, "--execs", 2**40, "-j", 1]
    command = [sys.executable, "-c", SAVES_EARLY, "fuzz", "-o", logged.out, "-i", logged.seeds]
    with subprocess.Popen(list(map(str, [*command, *options, "--", logged.target]))) as fuzzer:
        try:
            wait_for(lambda: logged.cache.exists() and path_of(logged.out, b"z").exists())
        finally:
            fuzzer.kill()
    listed, stored = cached_in(logged.out).names, corpus_of(logged.out)
    later = [data for data in stored if data and path_of(logged.out, data).name not in listed]
    logged.fuzz("--max-len", 16)
    assert logged.ran() < len(SEEDS) / 2  # Besides the sample, a mutated input may equal a seed.
    assert logged.ran(later) == len(later) > 0


def test_a_replaced_input_keeps_its_file_while_a_cache_lists_it(out):
    def found(data, feature, replaces=None):
        features = np.uint32([feature]).tobytes()
        find = Find(data, features, b"", 1, new_count=1, replaces=replaces)
        corpus.add_finds(Report([0], BatchResult(finds=[find])), worker=0)

    def stored():
        asyncio.run(recorder.commit())
        return sorted(corpus_of(out))

    summary = Summary(id="a", name="t", created_at=now())
    with CampaignWriter(out) as store:
        recorder = Recorder(store, Settings(command=["t"]), summary, lambda *_: None)
        with closing(Corpus([], recorder)) as corpus:
            corpus.add_empty_input()
            found(b"listed", 8)
            assert corpus.checkpoint() == [1]
            found(b"not listed", 16)
            found(b"l", 8, replaces=1)
            found(b"n", 16, replaces=2)
            assert stored() == [b"l", b"listed", b"n"]
            assert corpus.checkpoint() == [3, 4]
            assert stored() == [b"l", b"n"]


def test_a_cache_that_does_not_fit_on_the_disk_is_reported(build, tmp_path):
    """The seeds fit on the small disk once, but not again in the cache."""
    rng = np.random.default_rng(1)
    seeds = write_seeds(tmp_path / "seeds", *(seed + rng.bytes(400_000) for seed in SEEDS))
    (tmp_path / "data").mkdir()
    options = ("-i", seeds, "--env=LOG=/dev/null", "--env=OFF=/off")
    summary = fuzz("data/out", build("logs_runs.c"), *options, runs=1, under=ON_SMALL_DISK)
    assert (summary["state"], summary["corpus_size"]) == ("finished", len(SEEDS))
    assert "coverage-not-saved" in codes(summary)


def test_a_daemon_resumes_from_the_cache(logged, server, tmp_path):
    idle = [seed + b" that adds nothing" for seed in SEEDS]  # Only loading runs these.
    seeds = [str(logged.seeds), str(write_seeds(tmp_path / "idle", *idle))]
    fields = {"environment": logged.variables, "writable": [str(logged.log.parent)]}
    path = server.create(logged.target, seeds=seeds, max_cores=1, **fields)
    server.wait_until(path, lambda each: each["execs"])
    first = server.api.post(f"{path}/pause").raise_for_status().json()
    assert logged.ran(idle) == len(idle)
    logged.log.write_text("")
    server.api.post(f"{path}/resume").raise_for_status()
    again = server.wait_until(path, lambda each: each["execs"] > first["execs"])
    assert (logged.ran(idle) <= 1, again["edges"] >= first["edges"]) == (True, True)
