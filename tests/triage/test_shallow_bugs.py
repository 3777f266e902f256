"""A bug that half of all inputs hit."""

import signal
import subprocess
from pathlib import Path

import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import ExecMode, Target
from tests.support import bugs_in, codes, fuzz

VARIANTS = [
    ("shallow.c",),
    ("shallow.c", "-DSEGV"),
    ("shallow_main.c",),
    ("shallow_main.c", "-DSEGV"),
]
SMASHING = [(source, "-DSEGV", "-DSMASH") for source in ("shallow.c", "shallow_main.c")]


@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_a_deeper_bug_is_still_found_and_little_is_stored(build, out, variant):
    summary = fuzz(out, build(*variant), runs=150_000)
    shallow, deep = bugs_in(out)
    assert (shallow["frames"][0]["function"], deep["title"]) == ("shallow", "abort in deep")
    assert shallow["count"] > summary["execs"] / 4
    assert (summary["runner"] != "fork", codes(summary)) == (True, [])
    assert len(list((out / "bugs").rglob("*"))) < 20


@pytest.mark.parametrize("variant", VARIANTS + SMASHING, ids=" ".join)
def test_a_familiar_crash_costs_no_process(build, variant):
    with Executor(Target(command=[str(build(*variant))]), ExecMode.SEED) as executor:
        executor.measure([b"a"])  # a batch ends at a crash that is new
        executor.measure([b"b", b"a"] * 200)
        command = ["strace", "-e", "trace=clone,clone3", "-o", "calls", "-p", _forkserver(executor)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
            assert b"attached" in tracer.stderr.readline()
            result = executor.measure([b"b", b"a"] * 200)
            tracer.send_signal(signal.SIGINT)
    assert result.outcomes == [Outcome.RAN, Outcome.CRASHED] * 200
    assert Path("calls").read_text().count("clone") < 20


def _forkserver(executor):
    pid = executor._host.pid
    for _ in ("host", "forkserver"):
        pid = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
    return pid


def test_what_a_crash_leaves_behind_is_no_bug(build, out):
    fuzz(out, build("shallow.c", "-DFRAGILE"), runs=4000)
    assert "abort in parse" not in [bug["title"] for bug in bugs_in(out)]
