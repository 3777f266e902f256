"""A cluster as its page describes it: `ray start` on machines that a network joins."""

import os
import subprocess
from pathlib import Path

import pytest

from benchmarks.cluster.rig import quiet_variables
from kraken_server.ipc.parts import join_messages
from tests.cluster.test_cluster import await_work, nodes_of
from tests.servers.support import STEPS, TCP
from tests.support import ROOT, TARGETS, run, wait_for

pytestmark = pytest.mark.cluster

ENTRY = ROOT / "docker/entry.sh"  # It runs `ray start`.
HEAD = "192.0.2.1"  # These addresses exist only in the test's own namespaces.


def ip(words, under=()):
    run(*under, "ip", *words.split(), PATH=f"{os.environ['PATH']}:/usr/sbin")


def variables_for(home):
    """The other tests keep Ray to one machine. No route leads out of these namespaces."""
    return quiet_variables(home) | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}


def start_node(number, home):
    """Starts a node in a network namespace of its own, and plugs that into the bridge."""
    address = f"192.0.2.{number}"
    variables = os.environ | variables_for(home) | {"RAY_NODE_IP": address}
    variables |= {"KRAKEN_RAY": f"{HEAD}:6379", "XDG_CACHE_HOME": str(home / "cache")}
    script = 'echo && read plugged_in && exec "$0" ray-node --num-cpus=1 >&2'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    node = subprocess.Popen(["unshare", "--net", "sh", "-c", script, ENTRY], env=variables, **pipes)
    node.stdout.readline()
    ip(f"link add cable{number} master bridge up type veth peer name eth0 netns {node.pid}")
    for words in ("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"):
        ip(words, under=["nsenter", f"--net=/proc/{node.pid}/ns/net"])
    node.stdin.write(b"\n")
    node.stdin.close()


def test_nodes_join_fuzz_every_kind_of_target_and_one_is_cut_off(serve, build, short_folder):
    for words in ("link add name bridge up type bridge", f"address add {HEAD}/24 dev bridge"):
        ip(words)
    os.environ |= variables_for(short_folder) | {"RAY_AUTH_MODE": "token"}
    os.environ["RAY_AUTH_TOKEN"] = "for-ray"
    subprocess.Popen([ENTRY, "ray-head"], env=os.environ | {"RAY_NODE_IP": HEAD})
    for number in (2, 3):
        start_node(number, short_folder / str(number))
    run("clang-14", "-g", "-fsanitize=fuzzer", TARGETS / "languages/records.c", "-o", "theirs")
    shop, tool = build("servers/styles.c", "-w"), build("options/second_file.c")
    server = serve("--ray", f"{HEAD}:6379", "--cores", 0)
    wait_for(lambda: len(nodes_of(server)) == 2)

    def find_bug(path):
        server.wait_for_state(path, "finished")
        history = server.api.get(f"{path}/parallelism").json()["history"]
        assert any(change["reason"].startswith("on ") for change in history)
        return server.all(f"{path}/bugs")[0]

    seeds = [server.upload(join_messages([*STEPS[:2], b"REFUNX"]))]
    bug = find_bug(server.create(shop, "select", socket=TCP, seeds=seeds, until_bug=True))
    assert sum(turn["sender"] == "client" for turn in bug["conversation"]["turns"]) == 3
    bug = find_bug(server.create(tool, "@@", fuzz_options=True, until_bug=True))
    assert "--rules" in bug["command"]
    server.api = server.client(server.issue("team", "operator", ["shop"]))  # It is isolated.
    path = server.create(server.upload(Path("theirs").read_bytes(), name="theirs"), until_bug=True)
    assert " in read_" in find_bug(path)["title"]
    server.api = server.client(server.token)

    path = server.create(build("maze.c", "-DDOZES"))
    names = await_work(server, path, 2)
    before = server.api.get(path).json()
    ip("link set cable3 down")
    assert await_work(server, path, 1) < names
    after = server.api.post(f"{path}/stop").json()
    assert all(after[name] >= before[name] for name in ("execs", "edges", "bugs"))
    history = server.api.get(f"{path}/parallelism").json()["history"]
    assert any("was lost" in change["reason"] for change in history)
