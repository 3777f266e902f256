"""Kills, freezes and a full disk. KRAKEN_KILLS=200 makes the long run."""

import fcntl
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.daemon import ON_SMALL_DISK, problem
from tests.support import codes, marked_processes, wait_for, write_seeds

KILLS = int(os.environ.get("KRAKEN_KILLS", "10"))
PARTS = {
    "worker": lambda words: "kraken_server.worker" in words,
    "host": lambda words: words[0].endswith("kraken-host") and "-fuzz-" in " ".join(words),
    "target": lambda words: os.path.basename(words[0]) in ("maze", "ladder_main"),
}


def pids_of(server, part):
    processes = marked_processes(server.folder)
    return sorted(pid for pid, words in processes.items() if PARTS[part](words))


def await_runs(server, path):
    for _ in range(2):  # the first change may hold runs from before now
        before = server.api.get(path).json()["execs"]
        server.wait_until(path, lambda campaign: campaign["execs"] > before)  # noqa: B023


class Witness:
    """Remembers all that the API has reported, and checks that it still does."""

    def __init__(self, server):
        self._server = server
        self._runs, self._bugs, self.events = Counter(), set(), []

    def look(self):
        server = self._server
        campaigns = {campaign["id"]: campaign for campaign in server.all("/campaigns")}
        assert campaigns.keys() >= self._runs.keys()
        for name, campaign in campaigns.items():
            assert campaign["state"] != "failed", campaign["error"]
            assert campaign["execs"] >= self._runs[name]
            self._runs[name] = campaign["execs"]
        bugs = {bug["id"] for bug in server.all("/bugs")}
        assert bugs >= self._bugs
        self._bugs = bugs
        self.events += self.lasting(after=self.events[-1]["cursor"] if self.events else "")
        return campaigns

    def lasting(self, after=""):
        events = self._server.all("/events", after=after, limit=1000)
        return [event for event in events if event["type"] != "stats"]


@pytest.mark.timeout(300 + 10 * KILLS)
def test_kills_at_random_moments_lose_nothing(serve, build, receiver, tmp_path):
    rng = random.Random(1)
    server = serve("--webhook-host", receiver.host)
    server.api.post("/webhooks", json={"url": f"http://{receiver.host}", "types": ["bug.found"]})
    seeds = [str(write_seeds(tmp_path / "seeds", b"FUZ."))]
    scratch_before = set(Path("/dev/shm").glob("kraken-*"))
    witness, paths, edges = Witness(server), [], Counter()
    for number in range(KILLS):
        if number % 10 == 0:  # so that some kills land among new inputs and bugs
            for path in paths[-2:]:
                server.api.post(f"{path}/stop")
            paths += [
                server.create(build(name), seeds=seeds) for name in ("maze.c", "ladder_main.c")
            ]
        part = rng.choice(["daemon", "daemon", *PARTS])
        if part != "daemon":
            wait_for(lambda: pids_of(server, part))  # noqa: B023
        time.sleep(rng.uniform(0, 1.5))
        campaigns = witness.look()
        edges |= {name: campaign["edges"] for name, campaign in campaigns.items()}
        if part == "daemon":
            server.stop(signal.SIGKILL)
            wait_for(lambda: not marked_processes(server.folder))
            for name, campaign in campaigns.items():
                corpus = server.folder.glob(f"campaigns/{name}/corpus/*")
                assert len(list(corpus)) >= campaign["corpus_size"]
            server.start()
        else:
            with suppress(ProcessLookupError):
                os.kill(rng.choice(wait_for(lambda: pids_of(server, part))), signal.SIGKILL)  # noqa: B023

    await_runs(server, paths[-2])
    server.wait_until(paths[-1], lambda campaign: campaign["bugs"])
    for path in paths:
        server.api.post(f"{path}/stop")
    for name, campaign in witness.look().items():
        assert campaign["edges"] >= edges[name]
    assert witness.lasting() == witness.events
    bugs = server.all("/bugs")
    assert {bug["title"] for bug in bugs} == {"abort in climb"}
    found = [event["data"]["id"] for event in witness.events if event["type"] == "bug.found"]
    assert sorted(found) == sorted(bug["id"] for bug in bugs)
    for bug in bugs:
        reproducer = server.api.get(f"/campaigns/{bug['campaign']}/bugs/{bug['id']}/input")
        assert reproducer.content.startswith(b"FUZZ")
    wait_for(lambda: len({headers["webhook-id"] for headers, _ in receiver.messages}) == len(bugs))
    assert list(marked_processes(server.folder)) == [server.process.pid]
    assert not list(filter(is_abandoned, set(Path("/dev/shm").glob("kraken-*")) - scratch_before))


def is_abandoned(scratch):
    """Another Kraken on this machine holds the locks of its own."""
    with suppress(OSError):
        descriptor = os.open(scratch, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        finally:
            os.close(descriptor)
        return True
    return False


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
@pytest.mark.parametrize("part", ["worker", "target"])
def test_a_dead_or_frozen_part_is_replaced(server, build, part, number):
    path = server.create(build("maze.c", "-DDOZES"), max_cores=1)
    await_runs(server, path)
    victims = pids_of(server, part)
    for pid in victims:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    wait_for(lambda: "worker.restarted" in [event["type"] for event in server.all("/events")])
    await_runs(server, path)
    wait_for(lambda: not set(victims) & set(marked_processes(server.folder)))
    assert server.all("/bugs") == []


def test_a_full_disk_pauses_a_campaign_until_there_is_room(serve, build, tmp_path):
    (tmp_path / "data").mkdir()
    server = serve(under=ON_SMALL_DISK)
    path = server.create(build("ladder.c"), seeds=[server.upload(b"FUZZ")])
    ended = server.create(build("maze.c"), execs=1)
    server.wait_for_state(ended, "finished")
    before = server.wait_until(path, lambda campaign: campaign["bugs"] and campaign["execs"])

    filler = Path(f"/proc/{server.process.pid}/root{server.folder}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(20 << 20))
    paused = server.wait_for_state(path, "paused")
    assert codes(paused) == ["disk-full"]
    assert (paused["bugs"], paused["execs"] >= before["execs"]) == (1, True)
    assert server.api.get(f"{ended}/coverage").json()["points"]
    problem(server.api.post("/uploads", content=bytes(1 << 20)), 507)

    filler.unlink()
    resumed = server.wait_for_state(path, "running")
    await_runs(server, path)
    # If the coverage was due to be stored on the full disk, that warning stays until it next is.
    assert (set(codes(resumed)) - {"coverage-not-saved"}, len(server.all("/bugs"))) == (set(), 1)
    events = server.all("/events", campaign=before["id"])
    states = [event["data"]["state"] for event in events if event["type"] == "campaign.state"]
    assert states == ["starting", "running", "paused", "running"]
