import os
import shutil
import signal
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium
from benchmarks.cluster.rig import rig
from tests.support import TARGETS, codes, mapped_corpora, run, wait_for

pytestmark = pytest.mark.cluster

# The daemon's folder is a disk that only it can see.
PRIVATE_DISK = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none data && exec "$@"', "-"]


def serve_on(cluster, serve, cores=0):
    os.mkdir("data")
    return serve("--ray", cluster.address, "--cores", cores, under=PRIVATE_DISK)


def nodes_of(server, state="ready"):
    return [node for node in server.all("/nodes")[1:] if node["state"] == state]


def await_work(server, path, count):
    """Until so many nodes, and they alone, are fuzzing. Returns their names."""

    def places():
        assert server.api.get(path).json()["error"] is None
        workers = server.all(f"{path}/workers")
        return {worker["node"] for worker in workers if worker["state"] == "fuzzing"}

    wait_for(lambda: len(found := places()) == max(1, count) and ("local" in found) != bool(count))
    before = server.api.get(path).json()["execs"]
    server.wait_until(path, lambda campaign: campaign["execs"] > before)
    return places()


def test_two_nodes_find_what_neither_can_and_their_loss_loses_nothing(serve, build):
    target = build("relay.c")
    with rig() as cluster:
        cluster.add_node(UBSAN_OPTIONS="first=Qx7pLm2w:third=Hy5tGc3j")
        server = serve_on(cluster, serve)
        upload, seed = (
            server.upload(target.read_bytes(), name="relay"),
            server.upload(bytes(range(24))),
        )
        path = server.create(upload, seeds=[seed])
        await_work(server, path, 1)
        assert server.wait_until(path, lambda campaign: campaign["execs"] > 10_000)["bugs"] == 0

        second = cluster.add_node(UBSAN_OPTIONS="second=zR4nVb8k")
        before = server.wait_until(path, lambda campaign: campaign["bugs"])
        (bug,) = server.all("/bugs")
        assert (bug["title"], bug["flaky"]) == ("abort in LLVMFuzzerTestOneInput", False)
        reproducer = server.api.get(f"{path}/bugs/{bug['id']}/input").content
        assert reproducer.startswith(b"Qx7pLm2wzR4nVb8kHy5tGc3j")
        names = await_work(server, path, 2)
        assert names == {node["name"] for node in nodes_of(server)}
        assert server.api.get("/cores").json()["cores"] == 2

        cluster.kill(second)
        assert await_work(server, path, 1) < names
        cluster.kill_head()
        wait_for(lambda: not server.api.get("/nodes").json()["cluster"]["connected"])
        await_work(server, path, 0)
        earlier_corpora = mapped_corpora()
        cluster.start_head()
        cluster.add_node()
        assert not await_work(server, path, 1) & names

        (nodes_corpus,) = mapped_corpora() - earlier_corpora
        after = server.api.post(f"{path}/stop").json()
        wait_for(lambda: nodes_corpus not in mapped_corpora(), 20)
        assert all(after[name] >= before[name] for name in ("execs", "edges", "bugs"))
        assert [each["id"] for each in server.all("/bugs")] == [bug["id"]]
        history = server.api.get(f"{path}/parallelism").json()["history"]
        assert any("was lost" in change["reason"] for change in history)
        assert history[-1]["degree"] == 0


def test_a_node_gets_a_build_once_and_runs_it_as_the_daemon_would(serve, build, tmp_path):
    Path("bundle/lib").mkdir(parents=True)
    shutil.copy(build("library.c", "-shared", "-fPIC"), "bundle/lib/libladder.so")
    harness = [TARGETS / "uses_library.c", "-fsanitize=fuzzer", "-Lbundle/lib", "-lladder"]
    run("kraken-cc", *harness, "-o", "bundle/parser")
    shutil.copy(build("opens_plugin.c"), "bundle/host")
    Path("bundle/ballast").write_bytes(os.urandom(20 << 20))
    with tarfile.open("bundle.tar", "w") as archive:
        archive.add("bundle", ".")
    twin = build("quiet_overflow.c", "-fsanitize=address")
    quiet = build("quiet_overflow.c")
    shutil.rmtree("bundle")
    with rig() as cluster:
        cluster.add_node()
        server = serve_on(cluster, serve)
        wait_for(lambda: nodes_of(server))
        bundle = server.upload(Path("bundle.tar").read_bytes())

        def finish(*command, **settings):
            path = server.create(*command, **settings)
            campaign = server.wait_for_state(path, "finished")
            reasons = [c["reason"] for c in server.api.get(f"{path}/parallelism").json()["history"]]
            assert any(reason.startswith("on ") for reason in reasons), campaign["warnings"]
            return campaign, [bug["title"] for bug in server.all(f"{path}/bugs")]

        assert finish(f"{bundle}/parser", until_bug=True)[1] == ["abort in climb"]
        sent = nodes_of(server)[0]["bytes_sent"]
        assert finish(f"{bundle}/parser", execs=123_457)[0]["execs"] == 123_457
        assert nodes_of(server)[0]["bytes_sent"] - sent < 1 << 20 < sent >> 4
        plug_in = {"PLUGIN": f"{bundle}/lib/libladder.so"}
        assert finish(f"{bundle}/host", environment=plug_in, until_bug=True)[1] == [
            "abort in climb"
        ]
        (title,) = finish(quiet, sanitized=[str(twin)], until_bug=True)[1]
        assert title.startswith("heap-buffer-overflow")

        os.mkdir(writable := f"/proc/{server.process.pid}/root{server.folder}/elsewhere")
        path = server.create(quiet, writable=[f"{server.folder}/{os.path.basename(writable)}"])
        server.wait_until(path, lambda campaign: "node-unusable" in codes(campaign))
        await_work(server, path, 0)


def test_only_the_free_cpus_of_one_node_are_reserved():
    import ray

    from kraken_server.cluster.driver import reserve_free_cpus

    with rig() as cluster:
        small = cluster.add_node().node_id
        details = {"node_ip_address": "127.0.0.1", "num_gpus": 0, "resources": {"TPU": 0}}
        large = cluster._cluster.add_node(num_cpus=7, **details).node_id
        with ray.init(cluster.address):
            cores, of_another_job = reserve_free_cpus(large, 2)
            assert cores == 2
            assert reserve_free_cpus(large, 7)[0] == 5
            assert reserve_free_cpus(large, 7) == (0, [])
            assert reserve_free_cpus(small, 1)[0] == 1
            ray.util.remove_placement_group(*of_another_job)
            assert wait_for(lambda: reserve_free_cpus(large, 7)[0]) == 2


def test_what_is_refused_is_shown_with_its_reason(serve, tmp_path):
    import ray

    lies = {
        "Kraken 0.0.1": "import kraken_server; kraken_server.__version__ = '0.0.1'",
        "on riscv64": "import platform; platform.machine = lambda: 'riscv64'",
        "no Kraken": "import sys; sys.modules['kraken_server'] = None",
    }
    with rig() as cluster:
        for number, lie in enumerate(lies.values()):
            os.mkdir(folder := tmp_path / str(number))
            (folder / "sitecustomize.py").write_text(lie)
            cluster.add_node(PYTHONPATH=str(folder))
        server = serve_on(cluster, serve, cores=1)
        wait_for(lambda: len(nodes_of(server, "refused")) == len(lies))
        errors = [node["error"].partition(", but")[0] for node in nodes_of(server, "refused")]
        assert [sum(words in error for error in errors) for words in lies] == [1, 1, 1]
        with ray.init(cluster.address):  # other jobs can have the CPUs of those nodes
            wait_for(lambda: ray.available_resources().get("CPU") == len(lies))
        with chromium() as browser:
            page = browser.new_page()
            page.goto(f"{server.url}/#token={server.token}")
            expect(page.get_by_text("on riscv64")).to_be_visible(timeout=120_000)

        server.stop(signal.SIGKILL)
        (tmp_path / "wrong").write_text("0" * 64)
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(tmp_path / "wrong")
        server.start()
        error = wait_for(lambda: server.api.get("/nodes").json()["cluster"]["error"])
        assert "token" in error.lower()
