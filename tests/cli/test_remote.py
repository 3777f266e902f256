"""The Python client, and the commands that are built on it."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from kraken_server.client import ApiError, Client
from kraken_server.models import BugEdit, BugStatus, State
from kraken_server.settings import Controls, Settings
from kraken_server.store.input_files import PACKED
from tests.support import kraken, write_seeds

PROJECT = """
[defaults]
labels = ["nightly"]
duration = "10m"

[campaigns.climb]
command = ["ladder"]
seeds = ["seeds"]
until_bug = true

[campaigns.wander]
command = ["maze"]
memory = "1G"
"""


@pytest.fixture
def remote(serve, tmp_path):
    (tmp_path / "nothing").mkdir()
    server = serve("--allow-path", tmp_path / "nothing")
    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    return lambda *words, **more: kraken(*words, env=environment | more)


def test_the_client_follows_a_campaign_through_a_restart(server, build, tmp_path):
    with Client(server.url, server.token) as client:
        seeds = write_seeds(tmp_path / "seeds", b"FUZZ")
        target, packed = client.upload(build("ladder.c")), client.upload(seeds)
        assert client.upload(seeds) == packed
        campaign = client.create(Settings(command=[target.id], seeds=[packed.id]))
        events = client.events(campaign.id)
        found = next(event for event in events if event.type == "bug.found")
        server.restart()
        (bug,) = client.bugs(campaign.id, [BugStatus.OPEN])
        assert (bug.id, client.reproducer(bug)) == (found.data["id"], b"FUZZ")
        client.edit_bug(bug, BugEdit(note="seen"))
        assert next(event for event in events if event.data.get("note")).type == "bug.updated"
        assert client.change(campaign.id, Controls(weight=2)).weight == 2
        client.pause(campaign.id)
        assert [each.name for each in client.campaigns([State.PAUSED])] == ["ladder"]
        client.delete(campaign.id)
        with pytest.raises(ApiError, match="no campaign") as refusal:
            client.campaign(campaign.id)
    assert refusal.value.status == 404
    assert [entry["action"] for entry in server.all("/audit")].count("create_upload") == 2


def test_a_project_is_started_watched_listed_and_stopped(remote, build):
    (project := Path("project")).mkdir()
    (project / "kraken.toml").write_text(PROJECT, "utf-8-sig", newline="\r\n")
    for name in ("ladder.c", "maze.c"):
        shutil.copy(build(name), project)
    write_seeds(project / "seeds", b"FUZ.")
    started = remote("start", "-f", project / "kraken.toml", "-j", 1)
    assert started.stdout.split()[1::2] == ["climb", "wander"], started.stderr
    watched = remote("watch", "climb", "--json")
    assert (watched.returncode, json.loads(watched.stdout)["state"]) == (1, "finished")
    assert "stopped" in remote("stop", started.stdout.split()[2][:6]).stdout
    (listed,) = json.loads(remote("list", "--state=stopped", "--json").stdout)["items"]
    assert (listed["labels"], listed["duration_s"], listed["max_cores"]) == (["nightly"], 600, 1)


def test_a_target_is_started_with_the_options_of_fuzz(remote, build):
    assert remote("start", "--execs", 100, "--", build("maze.c")).returncode == 0
    assert remote("watch", "maze").returncode == 0


def test_a_seed_whose_parts_cannot_be_read_is_named(remote, build):
    Path("seed").write_bytes(b"a")
    Path(f"seed{PACKED}").symlink_to("/proc/self/mem")  # Not even root can read its first bytes.
    for command in ("push", "doctor"):
        done = remote(command, "-i", "seed", "--", build("maze.c"))
        assert done.returncode == 2, done.stdout
        assert re.search(rf"Cannot read \S*seed, or \S*seed{PACKED}", done.stdout + done.stderr)


def test_mistakes_are_explained(remote, build):
    for text, expected in [
        ("[campaigns.a", "line 1|end of document"),
        ("[campaign.a]", "has campaign at its top"),
        ("campaigns = 3", "does not list campaigns"),
        ('[campaigns.a]\ncommand = ["a"]\nseds = []', "Did you mean seeds"),
        ('[campaigns.a]\ncommand = ["a"]\nduration = "long"', "not a duration"),
        ('[campaigns.a]\ncommand = ["a"]', "The target .*/a does not exist"),
    ]:
        Path("kraken.toml").write_text(text)
        assert re.search(expected, remote("start").stderr)
    for done, expected in [
        (remote("start", "b"), "no campaign b"),
        (remote("start", "--no-upload", "--", build("maze.c")), "does not allow the path"),
        (remote("stop", "b"), "no campaign b"),
        (remote("list", KRAKEN_TOKEN="wrong"), "valid token"),
        (remote("list", KRAKEN_TOKEN=""), "Set KRAKEN_TOKEN"),
        (remote("list", "--url", "nonsense"), "Cannot reach nonsense"),
    ]:
        assert (done.returncode, expected in done.stderr) == (2, True), done.stderr
