import json
import signal

import pytest
from websockets.asyncio.client import connect

from tests.support import marked_processes, wait_for, write_seeds


async def test_a_campaign_on_two_workers_shows_its_curve_degree_regions_and_bugs(server, build):
    path = server.create(
        build("ladder.c"),
        max_cores=2,
        until_bug=True,
        execs=50_000_000,
        seed=1,
        parallelism="annealing",
    )
    address = f"{server.events_url}?campaign={path.split('/')[-1]}"
    events = {}
    async with connect(address, additional_headers=server.headers) as socket:
        async for message in socket:
            event = json.loads(message)
            events.setdefault(event["type"], []).append(event["data"])
            if event["type"] == "stats" and event["data"]["state"] in ("finished", "failed"):
                break

    states = [data["state"] for data in events["campaign.state"]]
    assert states == ["starting", "running", "finished"]
    campaign = server.api.get(path).json()
    covered = [index for data in events["region.covered"] for index in data["indexes"]]
    assert len(set(covered)) == len(covered) == campaign["regions"] > 0

    history = server.api.get(f"{path}/parallelism").json()["history"]
    assert [change["degree"] for change in history] == [2, 0]
    assert [data["reason"] for data in events["parallelism.changed"]] == [
        "annealing starts with two workers",
        "a bug was hit",
    ]

    points = server.api.get(f"{path}/coverage").json()["points"]
    assert points[0]["edges"] < points[-1]["edges"] == campaign["edges"]
    assert points[-1]["core_seconds"] > points[-1]["elapsed_s"] - points[0]["elapsed_s"]

    (bug,) = server.api.get(f"{path}/bugs").json()["items"]
    assert [data["id"] for data in events["bug.found"]] == [bug["id"]]
    assert server.api.get(f"{path}/bugs/{bug['id']}/input").content.startswith(b"FUZZ")
    assert server.api.get(f"{path}/bugs/{bug['id']}/report").text.startswith("abort in climb")


async def test_events_resume_from_a_cursor(server, build):
    path = server.create(build("maze.c"), execs=1000)
    server.wait_until(path, lambda campaign: campaign["state"] == "finished")
    async with connect(server.events_url, subprotocols=[server.token]) as socket:
        first, second = [json.loads(await socket.recv()) for _ in range(2)]
    assert set(first) == {"cursor", "time", "campaign", "type", "data"}
    address = f"{server.events_url}?after={first['cursor']}"
    async with connect(address, subprotocols=[server.token]) as socket:
        assert json.loads(await socket.recv()) == second


def test_lists_come_in_pages(server, build):
    for name in "abc":
        server.create(build("maze.c"), name=name, execs=1)
    page = server.api.get("/campaigns", params={"limit": 2}).json()
    rest = server.api.get("/campaigns", params={"after": page["next"]}).json()
    assert [item["name"] for item in page["items"] + rest["items"]] == ["a", "b", "c"]
    assert rest["next"] is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_campaigns_resume_after_a_restart(server, build, tmp_path, number):
    path = server.create(build("ladder.c"), seeds=[str(write_seeds(tmp_path / "seeds", b"FUZZ"))])
    before = server.wait_until(path, lambda campaign: campaign["bugs"] and campaign["execs"])
    (bug,) = server.api.get(f"{path}/bugs").json()["items"]
    assert server.stop(number) == (0 if number == signal.SIGINT else -number)
    wait_for(lambda: not marked_processes(server.folder))
    server.start()
    resumed = server.api.get(path).json()
    assert resumed["execs"] >= before["execs"]
    server.wait_until(path, lambda campaign: campaign["execs"] > resumed["execs"])
    assert [same["id"] for same in server.api.get(f"{path}/bugs").json()["items"]] == [bug["id"]]
