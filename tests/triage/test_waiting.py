"""A failing input is on the disk until triage has finished with it."""

import io
import os
import shutil
import signal
import tarfile

import pytest

from kraken_server.client import Client
from kraken_server.toolchain.clang import find_clang, find_symbolizer
from tests.support import codes, fuzz, kraken, titles, wait_for, write_seeds


class Cued:
    """A campaign of on_cue.c, which is fuzzing."""

    def __init__(self, server, build, folder, **fields):
        self.server, self.target, self.cues = server, folder / "target", folder / "cues"
        self.cues.mkdir()
        shutil.copy(build("on_cue.c"), self.target)
        variables = {"CUES": str(self.cues)}
        self.path = server.create(self.target, environment=variables, max_cores=1, **fields)
        self.id = self.path.rpartition("/")[2]
        self.folder = server.folder / "campaigns" / self.id
        self.wait_until(lambda campaign: campaign["execs"])

    def cue(self, *names):
        """All others are withdrawn."""
        for name in names:
            (self.cues / name).touch()
        for name in set(os.listdir(self.cues)) - {*names, "known"}:
            (self.cues / name).unlink()

    def wait_until(self, condition):
        return self.server.wait_until(self.path, condition)

    def waiting(self):
        return list(self.folder.glob("untriaged/[!.]*"))

    def crash_while_triage_is_held_up(self):
        self.cue("hold-start", "crash")
        data = wait_for(self.waiting)[0].read_bytes()
        self.cue("hold-start")
        assert self.wait_until(lambda campaign: campaign["untriaged"])["bugs"] == 0
        return data

    def rebuild(self, program):
        os.replace(shutil.copy(program, f"{self.target}.new"), self.target)


@pytest.mark.parametrize("event", ["kill", "rebuild"])
def test_a_waiting_crash_survives(server, build, tmp_path, event):
    cued = Cued(server, build, tmp_path)
    data = cued.crash_while_triage_is_held_up()
    (cued.cues / "known").write_bytes(data)
    with Client(server.url, server.token) as client:
        download = io.BytesIO(client.untriaged(cued.id))
    with tarfile.open(fileobj=download) as archive:
        assert data in [archive.extractfile(member).read() for member in archive]
    if event == "kill":
        server.stop(signal.SIGKILL)
        listing = kraken("bugs", cued.folder).stdout
        assert ("wait for triage" in listing, "No bugs" in listing) == (True, False)
        cued.cue()
        server.start()
    else:
        cued.rebuild(build("on_cue.c", "-O0"))
        cued.cue()
    cued.wait_until(lambda campaign: campaign["bugs"] and not campaign["untriaged"])
    (bug,) = server.all(f"{cued.path}/bugs")
    assert (bug["title"], bug["reproduction"]["crashes"]) == ("abort in rare", 3)
    wait_for(lambda: not cued.waiting())


def test_a_crash_that_the_next_build_lacks_is_kept_as_a_seed(server, build, tmp_path):
    cued = Cued(server, build, tmp_path)
    data = cued.crash_while_triage_is_held_up()
    cued.rebuild(build("maze.c"))
    cued.wait_until(lambda each: "failed-on-earlier-build" in codes(each) and not each["untriaged"])
    assert data in [path.read_bytes() for path in (cued.folder / "seeds").iterdir()]


def test_when_replays_cannot_start_it_says_so_and_tries_again(server, build, tmp_path):
    cued = Cued(server, build, tmp_path, timeout_s=0.1)
    cued.cue("fail-start", "hang", "crash")
    campaign = cued.wait_until(lambda each: "triage-failing" in codes(each) and each["bugs"])
    (warning,) = (each for each in campaign["warnings"] if each["code"] == "triage-failing")
    assert "the configuration is missing" in warning["stderr"]
    assert campaign["health"] == "unhealthy"
    wait_for(lambda: any(path.name.startswith("timeout") for path in cued.waiting()))

    seeds = write_seeds(tmp_path / "more", b"one more")
    server.api.post(f"{cued.path}/seeds", json={"seeds": [str(seeds)]}).raise_for_status()
    cued.wait_until(lambda each: "seeds-waiting" in codes(each))

    cued.cue("hang", "crash")
    cued.wait_until(lambda each: not {"triage-failing", "seeds-waiting"} & {*codes(each)})
    assert titles(cued.folder) == ["abort in rare", "timeout in spin"]


@pytest.mark.parametrize("failures", [1, 1000])
def test_a_symbolizer_that_fails_never_names_a_bug(build, out, tmp_path, monkeypatch, failures):
    target, seeds = build("shallow.c"), write_seeds(tmp_path / "seeds", b"a", b"b")
    (tools := tmp_path / "tools").mkdir()
    scripts = {
        "clang": f'exec {find_clang()} "$@"',
        "llvm-symbolizer": f"echo >>{tools}/calls\n"
        f'[ $(wc -l <{tools}/calls) -gt {failures} ] && exec {find_symbolizer()} "$@"',
    }
    for name, text in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{text}\n")
        (tools / name).chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("KRAKEN_CLANG", str(tools / "clang"))
        done = kraken("fuzz", "-o", out, "-i", seeds, "-j", 1, "--execs", 10, target)
    assert (tools / "calls").exists()
    assert "No bugs" not in done.stdout
    assert (done.returncode, "llvm-symbolizer died" in done.stderr) == (
        (1, False) if failures == 1 else (2, True)
    )
    assert codes(fuzz(out, target, runs=10)) == []
    assert titles(out) == ["abort in shallow"]
    assert not os.listdir(out / "untriaged")


@pytest.mark.parametrize("runner", ["harness", "fork"])
def test_a_run_that_is_killed_is_out_of_memory(build, out, tmp_path, runner):
    (tmp_path / "kill").touch()
    options = ["-i", write_seeds(tmp_path / "seeds", b"a", b"K"), f"--env=CUES={tmp_path}"]
    fuzz(out, build("on_cue.c"), *options, "--runner", runner, runs=100)
    assert [title.split()[0] for title in titles(out)] == ["out-of-memory"]
    assert not any(path.read_bytes().startswith(b"K") for path in (out / "corpus").iterdir())


def test_a_kill_that_does_not_recur_is_a_warning(server, build, tmp_path):
    cued = Cued(server, build, tmp_path)
    cued.cue("hold-start", "kill")
    wait_for(cued.waiting)
    cued.cue()
    assert cued.wait_until(lambda each: "runs-killed" in codes(each))["bugs"] == 0


def test_a_hang_is_reported_beside_a_memory_hog(server, build):
    path = server.create(build("troubles.c"), memory_bytes=256 << 20, max_cores=1)
    server.wait_until(path, lambda campaign: campaign["bugs"] == 2)
    found = sorted(bug["title"] for bug in server.all(f"{path}/bugs"))
    assert found == ["out-of-memory in hog", "timeout in spin"]


def test_exit_in_a_harness_is_named(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"a", b"Q")
    summary = fuzz(out, build("troubles.c", "-DEXITS"), "-i", seeds, runs=200)
    assert (summary["bugs"], codes(summary)) == (0, ["harness-exits"])
    assert "exit() in check_version (" in summary["warnings"][-1]["message"]


def test_compiled_in_leak_suppressions_are_obeyed(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"a", b"L")
    fuzz(out, build("suppressed_leak.c", "-fsanitize=address"), "-i", seeds, runs=10)
    assert titles(out) == ["memory-leak in our_code"]


def test_a_bug_that_only_the_minimiser_meets_is_reported(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"a", b"-password")
    fuzz(out, build("troubles.c", "-DNESTED"), "-i", seeds, runs=1)
    assert titles(out) == ["abort in first", "abort in second"]
