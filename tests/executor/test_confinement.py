"""All that a target might harm here is the test's own."""

import gc
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from kraken_server.errors import KrakenError
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Sandbox, Target
from tests.support import fuzz, kraken, marked_processes, wait_for

OFF = Sandbox(is_on=False)


@pytest.fixture
def manages(build):
    def run(action, argument, sandbox=None, role=ExecMode.REPLAY):
        command = [str(build("does_harm.c")), action, str(argument)]
        with Executor(Target(command=command, sandbox=sandbox or Sandbox()), role) as executor:
            return executor.measure([b""]).outcomes == [Outcome.CRASHED]

    return run


@pytest.mark.parametrize("action", ["write", "truncate", "remove", "chmod"])
def test_files_outside_the_scratch_folder_are_safe(manages, tmp_path, action):
    (victim := tmp_path / "victim").write_text("precious")
    for role in (ExecMode.SEED, ExecMode.REPLAY):
        assert not manages(action, victim, role=role)
    assert victim.read_text() == "precious"
    assert manages(action, victim, OFF)


def test_it_can_write_where_it_should(manages, tmp_path):
    assert manages("write", "/dev/null")
    assert manages("write", "in-its-own-folder")
    assert manages("write", tmp_path / "new", Sandbox(writable=[str(tmp_path)]))


def test_it_has_no_network(manages):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        local.bind("socket")
        local.listen()
        for attempt in [
            ("connect", listener.getsockname()[1]),
            ("connect-locally", f"/proc/{os.getpid()}/cwd/socket"),
        ]:
            assert not manages(*attempt)
            assert manages(*attempt, OFF)
        assert manages("connect", listener.getsockname()[1], Sandbox(network=True))


def test_it_cannot_make_a_segment_that_would_outlive_it(manages):
    assert (manages("segment", ""), manages("segment", "", OFF)) == (False, True)


def test_it_cannot_read_the_environment_of_kraken(manages, monkeypatch):
    monkeypatch.setenv("SECRET", "1")
    for attempt in [("getenv", "SECRET"), ("read", f"/proc/{os.getpid()}/environ")]:
        assert (manages(*attempt), manages(*attempt, OFF)) == (False, True)


def test_the_host_does_not_load_the_libraries_of_the_target(build):
    library = str(build("library.c", "-shared", "-fPIC"))
    target = Target(command=[str(build("maze.c"))], environment={"LD_PRELOAD": library})
    with Executor(target, ExecMode.SEED) as executor:
        assert len(executor.channel.modules) == 2
        assert library not in Path(f"/proc/{executor._host.pid}/maps").read_text()


def test_the_options_loosen_it_and_the_campaign_says_what_is_in_force(build, tmp_path):
    target, place = build("does_harm.c"), tmp_path / "place"
    place.mkdir()
    attempt = ["write", place / "new"]  # it is refused, so the target never reads its input
    summary = fuzz("out", target, "--network", arguments=attempt, runs=100, status=2)
    assert {"files", "environment", "processes"} <= set(summary["confinement"])
    assert "network" not in summary["confinement"]
    for option, *attempt in [
        (f"--writable={place}", "write", place / "new"),
        ("--no-confinement", "write", place / "new"),
        ("--env=COLOUR=red", "getenv", "COLOUR"),
    ]:
        assert "always crashes" in kraken("fuzz", "-o", "x", option, "--", target, *attempt).stderr


@pytest.mark.parametrize("sandbox", [Sandbox(), OFF], ids=["confined", "not confined"])
def test_addresses_are_the_same_at_each_start(build, tmp_path, sandbox):
    if subprocess.run(["setarch", "--addr-no-randomize", "true"]).returncode:
        pytest.skip("This container does not let a process turn address randomisation off.")
    program, environment = str(build("maze.c")), {"KRAKEN_TEST_MARK": str(tmp_path)}
    target = Target(command=[program], environment=environment, sandbox=sandbox)
    first_mappings = []
    for _ in range(2):
        with Executor(target, ExecMode.SEED):
            (pid,) = (p for p, words in marked_processes(tmp_path).items() if words[0] == program)
            first_mappings.append(Path(f"/proc/{pid}/maps").read_text().splitlines()[0])
    assert first_mappings[0] == first_mappings[1]


def untidy(build, habit, mark):
    command = [str(build("untidy.c")), habit]
    environment = {"KRAKEN_TEST_MARK": str(mark)}
    return Target(command=command, environment=environment, runner=RunnerKind.FORK)


def scratch_of(executor):
    return Path(executor.channel.raw.setup.input_path.decode()).parent


@pytest.mark.parametrize("victim", [None, 0, 1], ids=["closed", "guardian killed", "host killed"])
def test_no_process_is_left_even_in_another_session(build, tmp_path, victim):
    with Executor(untidy(build, "sleeper", tmp_path), ExecMode.SEED) as executor:
        executor.measure([b""])
        wait_for(lambda: any("sleeper" in w[0] for w in marked_processes(tmp_path).values()))
        if victim is not None:
            hosts = [p for p, w in marked_processes(tmp_path).items() if "kraken-host" in w[0]]
            hosts.sort(key=lambda pid: pid != executor._host.pid)
            os.kill(hosts[victim], signal.SIGKILL)
            wait_for(lambda: not marked_processes(tmp_path))
    assert marked_processes(tmp_path) == {}
    assert not (scratch_of(executor) / "once").exists()


def segment_creators():
    """This maps the id of each System V shared memory segment to the process that made it."""
    header, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
    return {row[header.index("shmid")]: int(row[header.index("cpid")]) for row in rows}


def test_many_starts_and_failed_starts_leave_nothing(build, tmp_path):
    segments, descriptors = segment_creators(), len(os.listdir("/proc/self/fd"))
    ours = {os.getpid()}  # other tests make segments at the same time
    environment = {"KRAKEN_TEST_MARK": str(tmp_path)}
    for _ in range(50):
        target = Target(command=[str(build("maze.c"))], environment=environment)
        with Executor(target, ExecMode.SEED) as executor:
            executor.measure([b"a"])
            ours.update(marked_processes(tmp_path))
    # The host makes segments for the AFL runner. It is the script's parent or grandparent.
    script = "read -r _ _ _ above _ < /proc/$PPID/stat; echo pids $$ $PPID $above >&2; exit 1"
    for runner in [RunnerKind.AUTO, RunnerKind.AFL] * 10:
        target = Target(command=["/bin/sh", "-c", script], environment=environment, runner=runner)
        with pytest.raises(KrakenError) as failure:
            Executor(target, ExecMode.SEED)
        ours.update(map(int, re.search(r"pids (\d+) (\d+) (\d+)", failure.value.stderr).groups()))
    assert marked_processes(tmp_path) == {}
    assert not {pid for _, pid in segment_creators().items() - segments.items()} & ours
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 2


def test_litter_is_swept(build, tmp_path):
    with Executor(untidy(build, "litter", tmp_path), ExecMode.SEED) as executor:
        runs = 0
        while runs < 3000:
            runs += len(executor.measure([b""] * 100).outcomes)
        assert len(os.listdir(scratch_of(executor))) < 500
