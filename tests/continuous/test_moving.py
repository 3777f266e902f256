"""Bugs and campaigns, away from the daemon that they came from."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.daemon import Server
from tests.support import run


@pytest.fixture
def bug(ci):
    ci.compile("OVERFLOW"), ci.compile("OVERFLOW", folder="asan", asan=True)
    ci.push("a", "--sanitized", "asan", "--env", "KEY=hush")
    shutil.rmtree("build"), shutil.rmtree("asan")
    return ci.bugs()["heap-buffer-overflow in overflow"]


def test_a_link_replays_a_bug_on_its_own_build_or_on_yours(ci, bug):
    url, name = ci.server.url, f"/bugs/{bug['id']}"
    for link in (f"{url}/#{ci.path}{name}", f"{url}/api/v1{ci.path}{name}", f"{url}/api/v1{name}"):
        done = ci.kraken("repro", link)
        assert (done.returncode, bug["title"] in done.stderr) == (1, True), done.stderr
    assert ci.kraken("repro", link, "--", ci.compile("OVERFLOW", asan=True)).returncode == 1
    assert ci.kraken("repro", link, "--", ci.compile(asan=True)).returncode == 0
    for wrong in (f"{url}/api/v1/bugs/0000", url):
        assert ci.kraken("repro", wrong).returncode == 2


def test_a_bundle_runs_without_kraken_and_keeps_secrets_from_readers(ci, bug):
    token = ci.server.api.post("/tokens", json={"name": "dev", "role": "reader"}).json()["token"]
    bundle = ci.server.client(token).get(f"{ci.path}/bugs/{bug['id']}/bundle")
    Path("bundle.tar.gz").write_bytes(bundle.raise_for_status().content)
    ci.server.stop()
    shutil.rmtree(ci.server.folder)
    Path("a folder").mkdir()
    run("tar", "xf", "bundle.tar.gz", "-C", "a folder")
    top = Path("a folder", f"bug-{bug['id']}")
    done = subprocess.run([top / "run.sh"], env={"PATH": "/usr/bin:/bin"}, capture_output=True)
    assert (done.returncode != 0, b"heap-buffer-overflow" in done.stderr) == (True, True)
    assert not any(b"hush" in path.read_bytes() for path in top.glob("*.*"))


def test_a_campaign_moves_to_another_daemon(ci, bug, tmp_path):
    before = ci.server.api.get(ci.path).json()
    assert ci.kraken("export", "parser", "parser.tar.gz").returncode == 0
    assert "Use `kraken import`" in ci.kraken("restore", "parser.tar.gz", "--data", "x").stderr
    ci.server.stop()
    shutil.rmtree(ci.server.folder)
    ci.server = Server(tmp_path / "other", "--allow-path", "nothing").start()
    try:
        assert ci.kraken("import", "parser.tar.gz").returncode == 0
        assert "here already" in ci.kraken("import", "parser.tar.gz").stderr
        after = ci.server.api.get(ci.path).json()
        assert after | {"command": []} == before | {"command": []}
        assert [each["id"] for each in ci.server.all("/bugs")] == [bug["id"]]
        assert ci.kraken("repro", f"{ci.server.url}/api/v1/bugs/{bug['id']}").returncode == 1
        assert ci.server.api.get(f"{ci.path}/regions").json()["items"]
    finally:
        ci.server.stop()


def test_a_backup_of_running_campaigns_goes_on_in_another_folder(ci, tmp_path):
    ci.compile("SHALLOW", "COUNTING")
    assert ci.kraken("push", "build", "-j", 1).returncode == 0
    path = f"/campaigns/{ci.server.all('/campaigns')[0]['id']}"
    before = ci.server.wait_until(path, lambda campaign: campaign["bugs"])
    assert ci.kraken("backup", "backup.tar.gz").returncode == 0
    whole = Path("backup.tar.gz").read_bytes()
    Path("cut.tar.gz").write_bytes(whole[:-600])
    assert ci.kraken("restore", "cut.tar.gz", "--data", "new").returncode == 2
    ci.server.stop()
    assert "not empty" in ci.kraken("restore", "backup.tar.gz", "--data", ci.server.folder).stderr
    shutil.rmtree(ci.server.folder)

    assert ci.kraken("restore", "backup.tar.gz", "--data", "new").returncode == 0
    ci.server.folder = Path("new").rename(tmp_path / "moved")
    ci.server.start()
    restored = ci.server.api.get(path).json()
    assert (restored["bugs"], restored["execs"] >= before["execs"]) == (1, True)
    ci.server.wait_until(path, lambda campaign: campaign["execs"] > restored["execs"])
