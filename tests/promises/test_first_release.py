"""Release 1.0.0 itself makes a target, a daemon's data and a client, which this one must accept."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, TARGETS, bugs_in, fuzz
from tests.test_install import ENVIRONMENT, UNOPTIMISED, make_environment

COMMIT = "05f466f"
CLIENT = """
import os
import kraken_server
from kraken_server.client import Client
with Client(os.environ["KRAKEN_URL"], os.environ["KRAKEN_TOKEN"]) as client:
    (campaign,) = client.campaigns()
    print(kraken_server.__file__, *sorted(bug.id for bug in client.bugs(campaign.id)))
"""


def install_first_release(folder):
    """Returns the folder of its commands."""
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", COMMIT]).returncode:
        pytest.skip("This checkout's history does not go back to release 1.0.0.")
    (source := folder / "source").mkdir(parents=True)
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMIT])
    subprocess.run(["tar", "x", "-C", source], input=archive, check=True)
    make_environment(folder, source)
    # uv refuses that release, for the name of its command kraken-c++.
    command = [folder / "bin/pip", "install", "--no-compile", *UNOPTIMISED, source]
    subprocess.run(command, env=ENVIRONMENT | {"PATH": os.environ["PATH"]}, check=True)
    return folder / "bin"


def test_its_target_its_campaign_and_its_client_all_work(tmp_path, serve):
    old = install_first_release(tmp_path / "first")
    compiling = [old / "kraken-cc", "-O1", "-fsanitize=fuzzer", "-DSHALLOW", TARGETS / "nightly.c"]
    subprocess.run([*compiling, "-o", "parser"], check=True)
    budget = ["-j", "1", "--seed", "1", "--execs", "100000"]
    fuzzing = subprocess.run([old / "kraken", "fuzz", "-o", "out", *budget, "--", "./parser"])
    assert fuzzing.returncode == 1
    (bug,) = bugs_in("out")

    summary = fuzz("out", Path("parser").absolute(), runs=50_000)
    assert summary["execs"] == 150_000
    (again,) = bugs_in("out")
    assert (again["id"], again["status"]) == (bug["id"], "open")

    server = serve()
    variables = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}

    def run_old(program, *words):
        done = subprocess.run(
            [old / program, *words], env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    path = f"/campaigns/{run_old('kraken', 'start', *budget, '--', './parser')[0]}"
    server.wait_for_state(path, "finished")
    (found,) = server.all(f"{path}/bugs")
    module, *ids = run_old("python", "-c", CLIENT)
    assert module.startswith(str(tmp_path / "first"))
    assert (ids, found["fingerprint"]) == ([found["id"]], bug["fingerprint"])
