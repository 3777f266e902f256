import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import fuzzers, jobs
from benchmarks.fuzzers import KRAKEN, Kraken
from benchmarks.jobs import Experiment, Job
from benchmarks.programs import PROGRAMS, Patch
from benchmarks.trials import fuzz

JOBS = [Job(PROGRAMS["lua"], KRAKEN, 60, seed) for seed in (1, 2, 3, 4)]


def run(folder, during_the_third=lambda: None, fresh=False):
    """Returns the results, and the seeds of the trials that were really run."""
    measured = []

    def measure(job, core):
        measured.append(job.seed)
        if job.seed == 3:
            during_the_third()
        return 10 * job.seed

    return Experiment(folder, int, measure, str).run(JOBS, 1, fresh), measured


def press_control_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.5)


@pytest.mark.parametrize(
    ("trouble", "error"), [(press_control_c, KeyboardInterrupt), (sys.exit, SystemExit)]
)
def test_an_interrupted_run_continues_with_the_trial_that_was_cut_short(tmp_path, trouble, error):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error):
            run(tmp_path, trouble)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert run(tmp_path) == ([10, 20, 30, 40], [3, 4])
    assert run(tmp_path) == ([10, 20, 30, 40], [])
    assert run(tmp_path, fresh=True) == ([10, 20, 30, 40], [1, 2, 3, 4])


def test_a_saved_trial_is_not_used_once_anything_that_it_depends_on_changes(monkeypatch):
    job = JOBS[0]
    others = [
        replace(job, seed=2),
        replace(job, seconds=61),
        replace(job, program=PROGRAMS["luac"]),
        replace(job, program=replace(job.program, patch=Patch(Path(), "faults", ""))),
        replace(job, fuzzer=Kraken("Kraken", ["-j", "1"], without="colony")),
        replace(job, fuzzer=Kraken("Kraken", ["-j", "1"], variant="kraken-asan")),
    ]
    keys = [each.key() for each in (job, *others)]
    assert replace(job, fuzzer=Kraken("Kraken", ["-j", "1"])).key() == keys[0]
    for module, name in ((jobs, "processor"), (fuzzers, "_source_digest")):
        monkeypatch.setattr(module, name, lambda: "another")
        keys.append(job.key())
    assert len(set(keys)) == len(keys)


def test_a_fuzzer_that_stops_before_its_time_gives_no_result(tmp_path):
    class Quitter(Kraken):
        def command(self, program, seconds, seed):
            return ["echo", '{"execs": 5}']

    with pytest.raises(SystemExit, match="Quitter ended early on lua"):
        fuzz(PROGRAMS["lua"], Quitter("Quitter", []), tmp_path, 60, 1, jobs.last_cores(1))
