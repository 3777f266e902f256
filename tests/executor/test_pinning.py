import pytest

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import RunnerKind
from kraken_server.ipc.records import ExecMode, Target
from tests.support import fuzz


def printed(program, data=b"", **settings):
    target = Target(command=[str(program)], hang_limit_ms=5000, **settings)
    with Executor(target, ExecMode.REPLAY) as executor:
        executor.measure([data])
        return executor.channel.take_output().split()


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"]], ids=["plain", "asan"])
def test_every_start_sees_the_same_time_and_random_bytes(build, flags):
    program = build("entropy.c", *flags)
    pinned = printed(program)
    assert len(set(pinned)) == 6
    assert printed(program, runner=RunnerKind.FORK) == pinned
    assert not set(printed(program, pinning=False)) & set(pinned)


def test_waiting_still_takes_time_and_ends(build):
    assert printed(build("entropy.c"), b"wait")[-1] == b"waited"


def test_runs_of_one_harness_process_are_pinned_alike(build):
    with Executor(Target(command=[str(build("entropy.c", "-O0"))]), ExecMode.SEED) as executor:
        (find,) = executor.measure([b""] * 100).finds
        assert 255 not in executor.channel.seen[:4096]  # the mark of an unstable edge
    assert find.data == b""


def test_the_switch_is_stored_with_the_campaign(build, out):
    fuzz(out, build("ladder.c"), "--no-pinning", runs=1)
    assert b'"pinning":false' in (out / "campaign.db").read_bytes()
