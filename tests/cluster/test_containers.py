"""The parts of docker/ that need no engine."""

import os
import re
import subprocess
from pathlib import Path

import httpx
import pytest

from benchmarks.cluster.rig import quiet_variables
from tests.support import ROOT, run, wait_for

ENTRY = ROOT / "docker/entry.sh"


@pytest.mark.parametrize("name", ["compose.yaml", "compose.ray.yaml"])
def test_compose_accepts_its_files_only_with_a_token(name):
    command = ["docker-compose", "-f", ROOT / "docker" / name, "config"]
    text = run(*command, KRAKEN_TOKEN="one", RAY_AUTH_TOKEN="two").stdout
    stages = {line.split()[1] for line in text.splitlines() if line.strip().startswith("target:")}
    dockerfile = (ROOT / "docker/Dockerfile").read_text()
    assert [stage for stage in stages if f" AS {stage}\n" in dockerfile]
    bare = subprocess.run(command, env=os.environ | {"KRAKEN_TOKEN": ""}, capture_output=True)
    assert b"a secret of your own" in bare.stderr


@pytest.mark.parametrize("name", ["compose.yaml", "compose.ray.yaml"])
def test_every_service_has_room_for_scratch_folders(name):
    command = ["docker-compose", "-f", ROOT / "docker" / name, "config"]
    text = run(*command, KRAKEN_TOKEN="one", RAY_AUTH_TOKEN="two").stdout
    assert text.count("shm_size:") == text.count("dockerfile:") > 0


def test_only_the_image_for_ci_runs_as_root():
    text = (ROOT / "docker/Dockerfile").read_text()
    users = {}
    for parent, stage, body in re.findall(
        r"^FROM (\S+) AS (\S+)(.*?)(?=^FROM|\Z)", text, re.M | re.S
    ):
        users[stage] = [users.get(parent, "root"), *re.findall(r"^USER (\S+)", body, re.M)][-1]
    assert [users[stage] for stage in ("compilers", "daemon", "ray")] == ["root", "10001", "10001"]


@pytest.mark.cluster
def test_the_entry_starts_a_head_and_a_daemon_whose_health_it_can_tell(short_folder):
    variables = os.environ | quiet_variables(short_folder) | {"RAY_NODE_IP": "127.0.0.1"}
    variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "for-ray", "KRAKEN_TOKEN": "for-us"}
    variables |= {"KRAKEN_HOST": "127.0.0.1"}

    def is_healthy():
        return not subprocess.run([ENTRY, "health"], capture_output=True).returncode

    assert not is_healthy()
    head = subprocess.Popen([ENTRY, "ray-head"], env=variables)
    daemon = subprocess.Popen([ENTRY, "serve", "--ray", "127.0.0.1:6379"], env=variables)
    wait_for(is_healthy)
    with httpx.Client(headers={"Authorization": "Bearer for-us"}) as client:
        url = "http://127.0.0.1:8750/api/v1/nodes"
        wait_for(lambda: head.poll() or client.get(url).json()["cluster"]["connected"])
    assert (head.poll(), Path("daemon.db").exists()) == (None, True)
    daemon.terminate(), head.terminate()
    assert daemon.wait() == 0
