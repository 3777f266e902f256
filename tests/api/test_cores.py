"""Sharing the daemon's two cores, and changing campaigns while they run."""

import signal

import pytest

from tests.support import marked_processes, wait_for


def worker_pids(server):
    processes = marked_processes(server.folder)
    return {pid for pid, words in processes.items() if "kraken_server.worker" in words}


def wait_for_states(server, path, *states):
    def check():
        workers = server.api.get(f"{path}/workers").json()["items"]
        return tuple(worker["state"] for worker in workers) == states and workers

    return wait_for(check)


def test_workers_are_paused_and_resumed_not_restarted(server, build):
    path = server.create(build("maze.c"), parallelism="fixed", execs=10**12)
    wait_for_states(server, path, "fuzzing", "fuzzing")
    pids = worker_pids(server)

    assert server.api.patch(path, json={"max_cores": 1}).json()["max_cores"] == 1
    _, paused = wait_for_states(server, path, "fuzzing", "paused")
    assert paused["execs_per_s"] == 0
    server.wait_until(path, lambda campaign: campaign["degree"] == 1)

    server.api.patch(path, json={"max_cores": None})
    wait_for(
        lambda: (
            wait_for_states(server, path, "fuzzing", "fuzzing")[1]["execs"] > 2 * paused["execs"]
        )
    )
    assert worker_pids(server) == pids
    reasons = [
        change["reason"] for change in server.api.get(f"{path}/parallelism").json()["history"]
    ]
    assert reasons[1] == "the ceiling was lowered to 1"


def test_decisions_and_workers_explain_themselves(server, build):
    path = server.create(build("maze.c"))
    wait_for(lambda: server.api.get(f"{path}/parallelism").json()["curve"])
    workers = server.api.get(f"{path}/workers").json()["items"]
    campaign = server.api.post(f"{path}/stop").json()
    assert server.api.get(f"{path}/workers").json()["items"] == []

    answer = server.api.get(f"{path}/parallelism").json()
    counts = answer["outcomes"]
    assert sum(counts.values()) == campaign["execs"]
    assert answer["contribution_ratio"] == counts["new"] / (counts["new"] + counts["collisions"])
    assert [point["degree"] for point in answer["curve"]] == [1, 2]
    assert answer["curve"][0]["speedup"] == 1
    assert 0 < sum(worker["finds"] for worker in workers) <= counts["new"]
    alone = [i for worker in workers for i in worker["unique_region_indexes"].get("maze", [])]
    assert len(set(alone)) == sum(worker["unique_regions"] for worker in workers)


def test_more_campaigns_than_cores_take_turns(server, build):
    paths = [server.create(build("counts.c"), max_cores=1) for _ in range(3)]
    for path in paths:
        server.wait_until(path, lambda campaign: campaign["execs"])
    histories = [server.api.get(f"{path}/parallelism").json()["history"] for path in paths]
    waits = [change for history in histories for change in history if change["degree"] == 0]
    assert "other campaigns have their turn" in waits[0]["reason"]

    for path in paths[1:]:
        server.api.post(f"{path}/stop")
    server.api.patch(paths[0], json={"max_cores": 2, "parallelism": "fixed"})
    server.wait_until(paths[0], lambda campaign: campaign["degree"] == 2)


def test_changes_survive_a_kill(server, build):
    path = server.create(build("maze.c"))
    server.api.patch(path, json={"weight": 5, "parallelism": "annealing"})
    server.stop(signal.SIGKILL)
    wait_for(lambda: not marked_processes(server.folder))
    server.start()
    campaign = server.wait_until(path, lambda campaign: campaign["degree"])
    assert (campaign["weight"], campaign["parallelism"]) == (5, "annealing")


@pytest.mark.parametrize(
    ("body", "words"),
    [({"weight": 0}, "weight"), ({"weight": None}, "weight"), ({"seed": 1}, "cannot be changed")],
)
def test_bad_changes_are_refused(server, build, body, words):
    response = server.api.patch(server.create(build("maze.c"), execs=1), json=body)
    assert response.status_code == 422
    assert words in response.json()["detail"]


def test_a_plateau_ends_a_campaign(server, build):
    path = server.create(build("counts.c"), plateau_s=0.5)
    server.wait_until(path, lambda campaign: campaign["state"] == "finished")
    last = server.api.get(f"{path}/parallelism").json()["history"][-1]
    assert "no new edge" in last["reason"]
