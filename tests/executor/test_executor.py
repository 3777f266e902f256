import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kraken_server.ipc.channel import Channel, CorruptChannelError
from kraken_server.ipc.coverage_map import numbers
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.shared_corpus import SharedCorpus
from tests.support import marked_processes, wait_for

RUNNERS = [RunnerKind.HARNESS, RunnerKind.FORK, RunnerKind.REWIND]


def start(program, *arguments, **settings):
    return Executor(Target(command=[str(program), *arguments], **settings), ExecMode.SEED)


def outcome_of(executor, data):
    return executor.measure([data]).outcomes[0]


@pytest.mark.parametrize("runner", RUNNERS)
def test_every_outcome_leaves_the_executor_working(build, runner):
    cases = {
        b"fine": Outcome.RAN,
        b"!!!!a": Outcome.CRASHED,
        b"!!!!r": Outcome.CRASHED,
        b"!!!!t": Outcome.TIMED_OUT,
        b"!!!!m": Outcome.OUT_OF_MEMORY,
        b"!!!!x": Outcome.RAN,
        b"still fine": Outcome.RAN,
    }
    with start(build("faults.c"), runner=runner, memory_bytes=64 << 20) as executor:
        assert executor.runner is runner
        assert {data: outcome_of(executor, data) for data in cases} == cases


@pytest.mark.parametrize("arguments", [["@@"], []], ids=["file", "stdin"])
def test_programs_get_each_input_whole(build, arguments):
    with start(build("ladder_main.c"), *arguments) as executor:
        outcomes = [outcome_of(executor, data) for data in (b"FUZZ", b"FUZ", b"", b"FUZZY")]
    assert outcomes == [Outcome.CRASHED, Outcome.RAN, Outcome.RAN, Outcome.CRASHED]


def test_runners_agree_on_coverage(build):
    found = []
    for runner in RUNNERS:
        with start(build("maze.c"), runner=runner) as executor:
            finds = executor.measure([b"a", b"abc!", b"abcdefg"]).finds
            assert executor.runner is runner
        found.append([(find.data, find.features, find.regions) for find in finds])
    assert len(found[0]) == 3
    assert dict(zip(RUNNERS, found, strict=True)) == dict.fromkeys(RUNNERS, found[0])


def test_every_runner_is_compared():
    # The AFL runner takes other binaries, whose edges have other numbers.
    assert set(RUNNERS) == set(RunnerKind) - {RunnerKind.AUTO, RunnerKind.AFL}


def test_counters_do_not_wrap(build):
    with start(build("counts.c", "-O0")) as executor:
        first, *others = executor.measure([bytes(256), bytes(200), bytes(512)]).finds
    assert 7 in numbers(first.features) & 7
    assert others == []


def test_closing_ends_every_process_and_removes_the_scratch_folder(build, tmp_path):
    with start(build("faults.c"), environment={"KRAKEN_TEST_MARK": str(tmp_path)}) as executor:
        before = set(marked_processes(tmp_path))
        executor.measure([b"!!!!f"])
        assert len(set(marked_processes(tmp_path)) - before) >= 2  # the child and its orphan
        scratch = Path(os.fsdecode(executor.channel.raw.setup.input_path)).parent
        assert scratch.is_dir()
    assert marked_processes(tmp_path) == {}
    assert not scratch.exists()


def test_a_lost_forkserver_ends_the_executor(build):
    with start(build("faults.c")) as executor:
        executor.measure([b"!!!!k"])
        assert not executor.alive


def test_the_harness_runner_makes_no_system_call_per_run(build, tmp_path):
    shared_corpus = SharedCorpus()
    target = Target(command=[str(build("maze.c"))], environment={"KRAKEN_TEST_MARK": "traced"})
    with Executor(target, ExecMode.FUZZ, shared_corpus=shared_corpus.descriptor) as executor:
        shared_corpus.append(executor.measure([b"abc"]).finds[0])
        child = executor.channel.raw.watch.pid
        command = ["strace", "-o", tmp_path / "calls", "-p", str(child)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
            if b"attached" not in tracer.stderr.readline():
                pytest.skip("ptrace is not permitted here")
            wait_for(lambda: "SIGSTOP" in (tmp_path / "calls").read_text())
            runs = executor.fuzz([0], 1, 2**31, 20_000).runs
            tracer.send_signal(signal.SIGINT)
    shared_corpus.close()
    assert runs == 20_000
    assert len((tmp_path / "calls").read_text().splitlines()) < 20


@pytest.mark.parametrize(
    ("field", "value"),
    [("finds_size", 2**31), ("finds_size", 8), ("fault_count", 9), ("runs", 2**40)],
)
def test_figures_from_the_target_are_checked(field, value):
    channel = Channel(Target(command=["x"]), [], seed=0, mode=ExecMode.SEED)
    os.close(channel.descriptor)
    channel.write_measure_batch([b"x"])
    assert channel.read_result().finds == []
    setattr(channel.raw.stats, field, value)
    with pytest.raises(CorruptChannelError):
        channel.read_result()


def test_workers_load_no_heavy_library():
    script = "import sys, kraken_server.worker.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in loaded
    assert not {"fastapi", "scipy", "pydantic", "asyncio"} & set(loaded)
