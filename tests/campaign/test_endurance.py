"""Stopping, killing and resuming."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import pytest

from kraken_server.models import now
from kraken_server.store.campaign_reader import CampaignReader
from tests.support import (
    bugs_in,
    fuzz,
    kraken,
    marked_environment,
    marked_processes,
    wait_for,
    write_seeds,
)


@contextmanager
def running(out, target, *options, **variables):
    options = ("--json", "--env=KRAKEN_TEST_MARK", *options)
    command = ["kraken", "fuzz", "-o", out, *options, "--", target]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = marked_environment(out) | variables
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        try:
            process.first_line = next(line for line in process.stderr if "running" in line)
            yield process
        finally:
            process.kill()


def summary_of(out):
    with CampaignReader(out) as reader:
        return reader.summary()


def await_progress(out):
    for _ in range(2):  # the first change may hold runs from before now
        execs = summary_of(out).execs
        wait_for(lambda: summary_of(out).execs > execs)  # noqa: B023


def test_running_again_resumes(build, out, tmp_path):
    first = fuzz(out, build("ladder.c"), "-i", write_seeds(tmp_path / "seeds", b"FUZZ", b"FUZ."))
    (bug,) = bugs_in(out)
    again = kraken("fuzz", "-o", out, "--json", "--execs", 500_000)
    second = json.loads(again.stdout)
    assert again.returncode == 1
    assert (second["id"], second["build"], second["execs"]) == (
        first["id"],
        first["build"],
        520_000,
    )
    assert second["edges"] >= first["edges"]
    (same,) = bugs_in(out)
    assert (same["id"], same["count"] > bug["count"]) == (bug["id"], True)


def test_bugs_keep_their_ids_in_a_new_build(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZZ")
    first = fuzz(out, build("ladder.c"), "-i", seeds)
    (bug,) = bugs_in(out)
    assert fuzz(out, build("ladder.c", "-O0"), "-i", seeds)["build"] != first["build"]
    assert [same["id"] for same in bugs_in(out)] == [bug["id"]]


def test_a_target_that_is_rebuilt_meanwhile_becomes_a_new_build(build, out):
    shutil.copy(build("maze.c"), "target")
    with running(out, "./target", "-j", "1"):
        await_progress(out)
        before = summary_of(out)
        os.remove("target")
        shutil.copy(build("ladder.c"), "target")
        wait_for(lambda: summary_of(out).bugs)
    assert summary_of(out).build != before.build
    assert summary_of(out).corpus_size >= before.corpus_size


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly(build, out, number):
    with running(out, build("maze.c", "-DDOZES"), "-j", "2") as process:
        await_progress(out)
        os.killpg(process.pid, number)
        stdout, stderr = process.communicate()
    assert (process.returncode, json.loads(stdout)["state"]) == (0, "stopped")
    assert "Traceback" not in stderr
    assert marked_processes(out) == {}


def test_the_forked_worker_leaves_the_terminal_and_is_replaced_if_it_dies(build, out):
    def workers():
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        return [pid for pid in children if "kraken-worker" in Path(f"/proc/{pid}/comm").read_text()]

    with running(out, build("dozes.c"), "-j", "1") as process:
        (first,) = wait_for(workers)
        assert [os.readlink(f"/proc/{first}/fd/{stream}") for stream in (0, 1)] == [os.devnull] * 2
        os.kill(int(first), signal.SIGKILL)
        wait_for(lambda: set(workers()) - {first})
        await_progress(out)
        process.terminate()
        stdout, stderr = process.communicate()
    assert (json.loads(stdout)["state"], "Traceback" in stderr) == ("stopped", False)
    assert marked_processes(out) == {}


def test_a_kill_loses_nothing_reported_and_leaves_no_process(build, out):
    rng = random.Random(1)
    for _ in range(5):
        with running(out, build("maze.c", "-DDOZES"), "-j", "2") as process:
            time.sleep(rng.uniform(0, 2.5))
            process.kill()
            log = process.first_line + process.stderr.read()
        runs, size = re.findall(r"runs ([\d,]+) .* corpus ([\d,]+)", log)[-1]
        assert summary_of(out).execs >= int(runs.replace(",", ""))
        assert len(os.listdir(out / "corpus")) >= int(size.replace(",", ""))
        wait_for(lambda: not marked_processes(out))


def test_time_for_which_it_was_stopped_does_not_count(build, out):
    with running(out, build("maze.c", "-DDOZES"), "-j", "1") as process:
        await_progress(out)
        pids = list(marked_processes(out))
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        before, started = summary_of(out), time.monotonic()
        time.sleep(6)
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
        await_progress(out)
        after, passed = summary_of(out), time.monotonic() - started
        process.terminate()
    assert after.elapsed_s - before.elapsed_s < passed - 3
    assert (after.bugs, after.execs_per_s > 0) == (0, True)


@pytest.mark.parametrize("jump", ["+1h", "-1h"])
def test_a_jump_of_the_wall_clock_changes_nothing(build, out, tmp_path, jump):
    (clock := tmp_path / "clock").write_text("+0")
    faked = {
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    with running(out, build("maze.c", "-DDOZES"), "-j", "1", **faked):
        await_progress(out)
        clock.write_text(jump)
        await_progress(out)
        summary = summary_of(out)
        with CampaignReader(out) as reader:
            wait_for(lambda: abs(reader.points()[-1].time - now()) > timedelta(minutes=50))
    assert (summary.bugs, summary.execs_per_s > 0, 0 < summary.elapsed_s < 300) == (0, True, True)


def test_a_folder_has_one_writer(build, out):
    with running(out, build("maze.c", "-DDOZES"), "-j", "1"):
        second = kraken("fuzz", "-o", out, "--", build("maze.c"))
        assert kraken("bugs", out).stdout == "No bugs.\n"
    assert second.returncode == 2
    assert "Another Kraken is using" in second.stderr
