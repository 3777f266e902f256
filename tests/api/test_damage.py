"""A damaged campaign fails by itself, and the daemon says when it cannot do its job."""

import asyncio
import os
import random
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from kraken_server.daemon import supervisor
from tests.daemon import ON_SMALL_DISK, problem
from tests.support import wait_for, write_seeds

PAGE = 4096
READS = [
    *("", "/build", "/builds", "/days", "/coverage", "/parallelism", "/workers", "/corpus"),
    *("/regions", "/map", "/blockers", "/lcov", "/sarif", "/baseline", "/export", "/bugs"),
]


def start_two(server, build, tmp_path):
    """Returns a campaign that fuzzes on, and a stopped one that has a bug."""
    seeds = [str(write_seeds(tmp_path / "seeds", b"S"))]
    bad = server.create(build("nightly.c", "-DSHALLOW"), seeds=seeds, max_cores=1)
    server.wait_until(bad, lambda campaign: campaign["bugs"] and campaign["execs"])
    server.api.post(f"{bad}/stop").raise_for_status()
    return server.create(build("dozes.c"), max_cores=1), bad


def await_more_runs(server, path, before):
    return server.wait_until(path, lambda campaign: campaign["execs"] > before)["execs"]


def test_a_damaged_page_harms_no_other_campaign(server, build, tmp_path):
    rng = random.Random(1)
    good, bad = start_two(server, build, tmp_path)
    (bug,) = server.all("/bugs", campaign=bad.split("/")[-1])
    database = server.folder / bad[1:] / "campaign.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM")  # so that every page is in use
    whole, failures = database.read_bytes(), 0
    for number in range(20):
        execs = server.api.get(good).json()["execs"]
        damaged, start = bytearray(whole), rng.randrange(len(whole) // PAGE) * PAGE
        size = rng.choice([PAGE, PAGE, 200])  # a page's rows are at its end
        damaged[start + PAGE - size : start + PAGE] = rng.choice([rng.randbytes(size), bytes(size)])
        for path in database.parent.glob("campaign.db*"):
            path.unlink()
        database.write_bytes(damaged)
        if number % 10 == 0:
            server.restart(signal.SIGTERM)

        of_bug = [f"/bugs/{bug['id']}{part}" for part in ("", "/input", "/report", "/bundle")]
        answers = [server.api.get(bad + route) for route in READS + of_bug]
        answers += [server.api.get(route) for route in ("/campaigns", "/bugs", "/events")]
        answers.append(server.api.patch(f"/bugs/{bug['id']}", json={"note": "seen"}))
        answers.append(resumed := server.api.post(f"{bad}/resume"))
        answers.append(server.api.post(f"{bad}/stop"))
        assert [each.url.path for each in answers if each.status_code >= 500] == []
        assert server.api.get(f"{bad}/bugs/{bug['id']}/input").content == b"S"
        if not resumed.is_success:
            failures += 1
            campaign = server.api.get(bad).json()
            assert campaign["state"] == "failed", resumed.text
            assert bad in campaign["error"]
            assert "Restore it from a backup" in problem(resumed, 409)["remedy"]
        await_more_runs(server, good, execs)
        assert httpx.get(f"{server.url}/healthz").is_success
    assert failures >= 8

    for path in database.parent.glob("campaign.db*"):
        path.unlink()
    database.write_bytes(whole)
    server.api.post(f"{bad}/resume").raise_for_status()
    assert server.wait_for_state(bad, "running")["error"] is None


def replace_with_file(path):
    shutil.rmtree(path)
    path.write_text("not a folder")


@pytest.mark.parametrize(
    "harm",
    [
        shutil.rmtree,
        replace_with_file,
        lambda folder: (folder / "campaign.db").write_bytes(b""),
        lambda folder: (folder / "campaign.db").unlink(),
    ],
    ids=["gone", "a file", "empty database", "no database"],
)
def test_a_damaged_folder_fails_its_campaign_which_can_be_deleted(server, build, tmp_path, harm):
    good, bad = start_two(server, build, tmp_path)
    server.stop()
    harm(server.folder / bad[1:])
    server.start()
    wait_for(lambda: server.api.get(bad).json()["state"] == "failed")
    assert f"{bad} is damaged" in server.api.get(bad).json()["error"]
    assert [r for r in READS if server.api.get(bad + r).status_code >= 500] == []
    await_more_runs(server, good, server.api.get(good).json()["execs"])
    assert server.api.delete(bad).status_code == 204
    assert [path.name for path in (server.folder / "campaigns").iterdir()] == [good.split("/")[-1]]


def test_a_damaged_folder_that_the_daemon_has_never_seen_is_listed(serve, tmp_path):
    folder = tmp_path / "data" / "campaigns" / "0123456789ab"
    folder.mkdir(parents=True)
    (folder / "campaign.db").write_bytes(b"x" * PAGE)
    server = serve()
    (campaign,) = wait_for(lambda: server.all("/campaigns"))
    assert (campaign["id"], campaign["state"]) == (folder.name, "failed")


def test_on_a_full_disk_health_fails_and_a_campaign_can_be_deleted(serve, build, tmp_path):
    (tmp_path / "data").mkdir()
    server = serve(under=ON_SMALL_DISK)
    _, doomed = start_two(server, build, tmp_path)
    inside = Path(f"/proc/{server.process.pid}/root{server.folder}")
    # It is in a folder, since a sandbox holds on to the files that lie beside the databases.
    (filler := inside / "other/filler").parent.mkdir()
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(20 << 20))
    wait_for(lambda: not httpx.get(f"{server.url}/healthz").is_success)
    assert "disk is full" in problem(httpx.get(f"{server.url}/healthz"), 503)["detail"]

    assert server.api.delete(doomed).status_code == 204
    assert (server.api.get(doomed).status_code, server.all("/bugs")) == (404, [])
    filler.unlink()
    wait_for(lambda: httpx.get(f"{server.url}/healthz").is_success)
    wait_for(lambda: len(list((inside / "campaigns").iterdir())) == 1)
    wait_for(lambda: server.all("/audit")[-1]["action"] == "delete_campaign")
    assert "campaign.deleted" in [event["type"] for event in server.all("/events", limit=1000)]


def test_a_task_that_keeps_dying_fails_the_health_check_until_it_recovers(server, build):
    def rename(old, new):
        with closing(sqlite3.connect(server.folder / "daemon.db")) as connection:
            connection.execute(f"ALTER TABLE {old} RENAME TO {new}")

    httpx.get(f"{server.url}/healthz", timeout=60).raise_for_status()  # It has finished starting.
    rename("events", "elsewhere")
    server.api.post("/tokens", json={"name": "brief", "role": "reader"})
    server.api.delete("/tokens/brief")  # this wakes the task that reads events
    wait_for(lambda: not httpx.get(f"{server.url}/healthz").is_success)
    assert "'events'" in problem(httpx.get(f"{server.url}/healthz"), 503)["detail"]
    assert "events" in [line.get("task") for line in server.logged()]
    rename("elsewhere", "events")
    server.wait_for_state(server.create(build("maze.c"), execs=10), "finished")
    assert server.all("/events")
    wait_for(lambda: httpx.get(f"{server.url}/healthz").is_success)


async def test_restarts_come_after_growing_delays(monkeypatch, caplog):
    monkeypatch.setattr(supervisor, "RESTART_DELAYS_S", (0.01, 0.02))
    starts = []

    async def die_three_times():
        starts.append(time.monotonic())
        if len(starts) <= 3:
            raise ZeroDivisionError

    await asyncio.wait_for(supervisor.Supervisor().start("test", die_three_times), 60)
    assert [record.restart_in_s for record in caplog.records] == [0.01, 0.02, 0.02]
    assert starts[-1] - starts[0] >= 0.05


def test_sigterm_ends_a_daemon_that_is_stuck_on_its_disk(server, build, tmp_path):
    _, stopped = start_two(server, build, tmp_path)
    (bug,) = server.all("/bugs")
    report = server.folder / stopped[1:] / "bugs" / bug["id"] / "report.txt"
    report.unlink()
    os.mkfifo(report)  # opening it blocks for good, as a dead network disk would
    with pytest.raises(httpx.TimeoutException):
        server.api.get(f"{stopped}/bugs/{bug['id']}/report", timeout=1)
    assert server.stop() == 0
    assert server.logged()[-1]["event"] == "shutdown.forced"
