"""The whole life of a campaign, over HTTP."""

import io
import shutil
import signal
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256
from pathlib import Path

from kraken_server.daemon.database import MIGRATIONS
from kraken_server.store.database import open_for_writing
from tests.daemon import problem
from tests.support import fuzz, kraken, marked_processes, wait_for, write_seeds


def test_pause_resume_stop_and_delete(server, build):
    path = server.create(build("maze.c", "-DDOZES"))
    server.wait_until(path, lambda campaign: campaign["execs"])
    paused = server.api.post(f"{path}/pause").json()
    assert (paused["state"], paused["degree"]) == ("paused", 0)
    assert list(marked_processes(server.folder)) == [server.process.pid]
    server.restart()
    changed = server.api.patch(path, json={"name": "new", "labels": ["a"]}).json()
    assert changed["etag"] != paused["etag"]
    expected = {"name": "new", "labels": ["a"], "etag": changed["etag"], "degree_reason": None}
    assert changed == paused | expected

    server.api.post(f"{path}/resume").raise_for_status()
    server.wait_until(path, lambda campaign: campaign["execs"] > paused["execs"])
    assert server.api.post(f"{path}/stop").json()["state"] == "stopped"
    problem(server.api.post(f"{path}/pause"), 409)
    server.api.post(f"{path}/resume").raise_for_status()
    assert server.api.delete(path).status_code == 204
    problem(server.api.get(path), 404)
    assert list(server.folder.glob("campaigns/*")) == []
    assert list(marked_processes(server.folder)) == [server.process.pid]
    assert server.all("/events")[-1]["type"] == "campaign.deleted"


def test_a_finished_campaign_goes_on_if_it_is_given_more_time(server, build):
    path = server.create(build("maze.c"), duration_s=0.5)
    server.wait_for_state(path, "finished")
    problem(server.api.post(f"{path}/resume"), 409)
    server.api.patch(path, json={"duration_s": 1000})
    server.api.post(f"{path}/resume")
    server.wait_for_state(path, "running")
    server.api.patch(path, json={"duration_s": 1})
    server.wait_for_state(path, "finished")


def test_requests_that_race_leave_it_whole(server, build):
    path = server.create(build("maze.c", "-DDOZES"))
    with ThreadPoolExecutor(6) as pool:
        verbs = ["pause", "resume", "stop", "resume"] * 6
        statuses = set(pool.map(lambda verb: server.api.post(f"{path}/{verb}").status_code, verbs))
    assert statuses <= {200, 409}
    assert server.api.post(f"{path}/stop").json()["state"] == "stopped"
    assert list(marked_processes(server.folder)) == [server.process.pid]


def test_one_key_makes_one_campaign(server, build):
    def create(**fields):
        body = {"command": [str(build("maze.c"))], "execs": 1, **fields}
        return server.api.post("/campaigns", json=body, headers={"Idempotency-Key": "k"})

    problem(create(seeds=["/no/such"]), 422)
    with ThreadPoolExecutor(4) as pool:
        (made,) = set(pool.map(lambda _: create().json()["id"], range(4)))
    server.restart()
    assert create().json()["id"] == made
    assert "another body" in problem(create(name="other"), 422)["detail"]
    assert len(server.all("/campaigns")) == 1


def test_seeds_and_tokens_are_added_while_it_runs(server, build):
    path = server.create(build("hashed.c"))
    server.wait_until(path, lambda campaign: campaign["execs"])
    more = {"seeds": [server.upload(b"open sesame")]}
    assert server.api.post(f"{path}/seeds", json=more).status_code == 202
    server.wait_until(path, lambda campaign: campaign["bugs"] == 1)
    more = {"dictionaries": [server.upload(b'"hocus pocus"')], "tokens": ["abracadabra"]}
    assert server.api.post(f"{path}/tokens", json=more).status_code == 202
    server.wait_until(path, lambda campaign: campaign["bugs"] == 3)


def test_tokens_reach_a_worker_without_a_restart(server, build):
    def processes():
        tasks = Path(f"/proc/{server.process.pid}/task").glob("*/children")
        children = [Path("/proc", pid) for task in tasks for pid in task.read_text().split()]
        return [each.name for each in children if ".worker" in (each / "cmdline").read_text()]

    path = server.create(build("hashed.c"), max_cores=1)
    server.wait_until(path, lambda campaign: campaign["execs"])
    (worker,) = processes()
    server.api.post(f"{path}/tokens", json={"tokens": ["abracadabra"]}).raise_for_status()
    server.wait_until(path, lambda campaign: campaign["bugs"])
    server.api.post(f"{path}/tokens", json={"tokens": ["hocus pocus"]}).raise_for_status()
    server.wait_until(path, lambda campaign: campaign["bugs"] == 2 and not campaign["untriaged"])
    assert processes() == [worker]


def test_seeds_that_are_added_during_a_pause_are_kept(server, build):
    path = server.create(build("hashed.c"))
    server.api.post(f"{path}/pause")
    server.api.post(f"{path}/seeds", json={"seeds": [seed := server.upload(b"open sesame")]})
    server.api.delete(f"/uploads/{seed}").raise_for_status()
    server.restart()
    server.api.post(f"{path}/resume")
    server.wait_until(path, lambda campaign: campaign["bugs"])


def test_the_corpus_can_seed_another_campaign(server, build):
    path = server.create(build("maze.c"), execs=20_000)
    first = server.wait_for_state(path, "finished")
    packed = server.api.get(f"{path}/corpus").content
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        assert len(archive.getnames()) == first["corpus_size"]
    second = server.create(build("maze.c"), execs=1, seeds=[server.upload(packed)])
    assert server.wait_for_state(second, "finished")["edges"] >= first["edges"]


def test_a_hundred_campaigns_queue(server, build):
    target = server.upload(build("dozes.c").read_bytes(), name="dozes")
    seed = server.upload(b"FUZZ")
    labels = [["all", "odd"] if number % 2 else ["all"] for number in range(100)]
    paths = [server.create(target, seeds=[seed], labels=each, max_cores=1) for each in labels]
    assert len(server.all("/campaigns", state="queued")) >= 100 - 9
    assert len(server.all("/campaigns", label=["all", "odd"], limit=7)) == 50
    server.restart()
    for campaign in server.all("/campaigns", state=["running", "starting"]):
        server.wait_until(f"/campaigns/{campaign['id']}", lambda campaign: campaign["bugs"])
        server.api.post(f"/campaigns/{campaign['id']}/stop")
    server.wait_until(paths[12], lambda campaign: campaign["bugs"])
    bugs = server.all("/bugs", limit=3)
    assert len({bug["campaign"] for bug in bugs}) > 8
    route = f"/campaigns/{bugs[-1]['campaign']}/bugs/{bugs[-1]['id']}/input"
    assert server.api.get(route).content == b"FUZZ"


def test_bugs_across_campaigns(server, build, tmp_path):
    seeds = [str(write_seeds(tmp_path / "seeds", b"FUZZ"))]
    for _ in range(2):
        server.wait_for_state(server.create(build("ladder.c"), seeds=seeds, execs=1), "finished")
    first, second = server.all("/bugs")
    assert server.all("/bugs", updated_after=second["updated_at"]) == []
    edit = {"status": "ignored", "note": "<b>\n", "external_ref": "SEC-1"}
    edited = server.api.patch(f"/bugs/{first['id']}", json=edit).json()
    assert edited.items() >= (edit | {"updated_by": "KRAKEN_TOKEN"}).items()
    assert server.all("/bugs", updated_after=second["updated_at"]) == [edited]
    assert server.all("/bugs", status="open") == server.all("/bugs", campaign=second["campaign"])

    server.stop()
    kraken("mark", server.folder / "campaigns" / second["campaign"], second["id"], "fixed")
    server.start()
    assert [bug["id"] for bug in wait_for(lambda: server.all("/bugs", status="fixed"))] == [
        second["id"]
    ]


def test_a_lost_folder_fails_only_its_campaign(server, build):
    lost, kept = (server.create(build("maze.c", "-DDOZES")) for _ in range(2))
    server.stop(signal.SIGKILL)
    shutil.rmtree(server.folder / lost.lstrip("/"))
    server.start()
    assert "is gone" in wait_for(lambda: server.api.get(lost).json()["error"])
    server.wait_for_state(kept, "running")
    assert server.api.delete(lost).status_code == 204


def test_an_older_database_is_migrated_and_a_newer_one_is_refused(serve, build, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZZ")
    summary = fuzz("out", build("ladder.c"), "-i", seeds, runs=1)
    shutil.move("out", tmp_path / "data" / "campaigns" / summary["id"])
    with closing(open_for_writing(tmp_path / "data" / "daemon.db", MIGRATIONS[:1])) as db, db:
        db.execute(
            "INSERT INTO tokens VALUES (?, 'first', ?)",
            (sha256(b"old").hexdigest(), summary["created_at"]),
        )
    server = serve()
    assert wait_for(lambda: server.all("/bugs"))[0]["campaign"] == summary["id"]
    assert server.client("old").get("/whoami").json()["role"] == "operator"
    server.stop()
    with closing(sqlite3.connect(server.folder / "daemon.db")) as db:
        db.execute("PRAGMA user_version = 999")
    assert "newer Kraken" in kraken("serve", "--data", server.folder, "--port", 0).stderr
