"""A run that did no fuzzing is not a success."""

import json
import shutil

import pytest

from kraken_server.store.campaign_reader import CampaignReader
from tests.support import codes, fuzz, kraken, titles, write_seeds


def fail_to_fuzz(out, *arguments):
    done = kraken("fuzz", "-o", out, "-j", 1, "--seed", 1, *arguments)
    assert done.returncode == 2, done.stderr
    assert "No bugs" not in done.stdout + kraken("bugs", out).stdout
    return done.stderr.rpartition("kraken: error:")[2]


@pytest.mark.parametrize("flags", [[], ["-DREADS_FIRST"]], ids=str)
@pytest.mark.parametrize(
    ("need", "refused", "flag"),
    [
        ("socket", "a network socket", "--network"),
        ("write", "a write to {0}/state", "--writable {0}"),
        ("shared-memory", "shared memory", "--no-confinement"),
    ],
)
def test_what_the_sandbox_refused_is_named_with_its_flag(
    build, out, tmp_path, flags, need, refused, flag
):
    (folder := tmp_path / "var").mkdir()
    command = [build("stops_early.c", *flags), need, folder / "state"]
    error = fail_to_fuzz(out, "--execs", 50, "--env=PASSWORD=swordfish", "--", *command)
    for words in ("exits with status 3", refused, flag, "cannot set up, with password $PASSWORD"):
        assert words.format(folder) in error
    allowed = fuzz(out, command[0], *flag.format(folder).split(), arguments=command[1:], runs=50)
    assert "nothing-fuzzed" not in codes(allowed)


def test_a_set_up_that_fails_after_the_input_was_read(build, out):
    error = fail_to_fuzz(out, "--execs", 2500, build("stops_early.c", "-DREADS_FIRST"), "fails")
    assert "exits with status 3 in the same place, whatever its input" in error
    assert "sandbox" not in error


def test_a_program_that_closes_its_descriptors_is_fuzzed(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZ?")
    fuzz(out, build("stops_early.c"), "-i", seeds, "--until-bug", arguments=["closes"])
    assert titles(out) == ["abort in climb"]


def test_the_doctor_says_so_too(build):
    done = kraken("doctor", "--", build("stops_early.c"), "socket")
    assert done.returncode == 2
    assert "error   target      Nothing was fuzzed" in done.stdout
    assert "--network" in done.stdout
    assert "cannot set up" in done.stdout


def test_a_command_that_only_ran_its_corpus(build, out):
    target = build("troubles.c", "-DSLOW")
    fuzz(out, target, runs=1)
    write_seeds(out / "corpus", *(b"%200d" % number for number in range(500)))
    assert "its corpus and seeds had all been run" in fail_to_fuzz(out, "--duration", "3s")
    with CampaignReader(out) as reader:
        assert (reader.summary().state, reader.summary().health) == ("finished", "unhealthy")

    # A resume fuzzes what is known while it runs the seeds, and says that it did not finish them.
    summary = json.loads(kraken("fuzz", "-o", out, "--duration", "3s", "--json").stdout)
    assert codes(summary) == ["seeds-not-run"]
    for seed in (out / "corpus").glob("seed*"):
        seed.unlink()
    assert codes(fuzz(out, target, runs=10)) == []


def test_one_such_target_in_a_folder_of_them(build, out, tmp_path):
    (folder := tmp_path / "targets").mkdir()
    shutil.copy(build("needs_file.c"), folder)
    shutil.copy(build("stops_early.c"), folder)
    done = kraken("fuzz", "-o", out, "--execs", 5, "--", folder, "nothing")
    assert (done.returncode, "No bugs" in done.stdout) == (2, False)
    assert "kraken: error: needs_file: Nothing was fuzzed" in done.stderr
    assert "1 of the 2 targets" in done.stderr


def test_on_a_daemon_it_is_unhealthy_and_watch_fails(server, build):
    path = server.create(build("stops_early.c"), "socket", execs=50, name="early")
    campaign = server.wait_for_state(path, "finished")
    (warning,) = (each for each in campaign["warnings"] if each["code"] == "nothing-fuzzed")
    assert (campaign["health"], "cannot set up" in warning["stderr"]) == ("unhealthy", True)
    under = ["env", f"KRAKEN_TOKEN={server.token}"]
    assert kraken("watch", "early", "--url", server.url, under=under).returncode == 2


def test_waiting_for_a_first_core_uses_up_no_time(serve, build):
    server = serve("--cores", 1)
    paths = [server.create(build("dozes.c"), duration_s=2) for _ in range(4)]
    assert all(server.wait_for_state(path, "finished")["execs"] for path in paths)


def test_a_deleted_target_is_unhealthy_until_it_is_back(server, build, tmp_path):
    shutil.copy(build("maze.c"), target := tmp_path / "maze")
    path = server.create(target)
    server.wait_for_state(path, "running")
    target.unlink()
    campaign = server.wait_until(path, lambda each: each["health"] == "unhealthy")
    assert f"{target} has been deleted" in campaign["health_evidence"][0]
    shutil.copy(build("maze.c"), target)
    assert "target-missing" not in codes(server.wait_for_state(path, "running"))
