"""What the commands, the API and the client take and show when options are fuzzed."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from kraken_server.client import ApiError, Client
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.store.input_files import read_input
from tests.daemon import Server, problem
from tests.support import bugs_in, codes, fuzz, kraken, write_seeds

BUDGET = ["-j", 1, "--seed", 1, "--execs", 20_000]
OWN = "--loud"  # Without it, a bare --rules would take the input as its file.


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("daemon") / "data").start()
    yield server
    server.stop()
    assert "Traceback" not in server.log.read_text()


@pytest.fixture(scope="module")
def target(build):
    return build("options/second_file.c", "-DWITH_PLAIN_BUG")


@pytest.fixture(scope="module")
def campaign(target, tmp_path_factory):
    """Its input has an extension, and its folder's name needs quoting."""
    place = tmp_path_factory.mktemp("surfaces")
    out, seeds = place / "it's out", write_seeds(place / "seeds", b"BOOM", b"two words")
    flags = ["--fuzz-options", "--skip-option", "--loud"]
    done = kraken("fuzz", "-o", out, "-i", seeds, *BUDGET, *flags, "--", target, OWN, "@@.txt")
    assert done.returncode == 1, done.stderr
    return out, done.stdout


def test_a_bug_says_what_it_needs_and_gives_a_command_to_paste(campaign):
    out, summary = campaign
    assert kraken("bugs", out).stdout == summary
    needs = re.findall(r"^  options +(.*)", summary, re.MULTILINE)
    commands = re.findall(r"^  command +(.*)", summary, re.MULTILINE)
    ends = [subprocess.run(["sh", "-c", f"{each}; exit $?"]).returncode for each in commands]
    assert dict(zip(needs, ends, strict=True)) == {
        "with any options": 128 + signal.SIGILL,
        "needs `--rules @@.txt.second`": 128 + signal.SIGABRT,
    }


def test_an_input_that_is_named_alone_keeps_its_options(campaign):
    out, _ = campaign
    (bug,) = (bug for bug in bugs_in(out) if bug["options"])
    (with_options, *_) = sorted((out / "corpus.parts").iterdir())
    paths = [out / "bugs" / bug["id"] / "input", out / "corpus" / with_options.name]
    trials = json.loads(kraken("try", out, *paths, "--json").stdout)["items"]
    assert [each["outcome"] for each in trials] == ["crashed", "ran"]
    assert list_seeds([str(paths[1])])[0].read() == read_input(paths[1]) != paths[1].read_bytes()


def test_a_gate_fuzzes_and_skips_the_options_that_its_baseline_does(campaign, target, out):
    summary = fuzz(out, target, "--baseline", campaign[0], arguments=[OWN, "@@.txt"], status=0)
    assert (summary["bugs"], summary["new_bugs"], codes(summary)) == (2, 0, [])
    assert "--loud: It is skipped" in kraken("cover", out, "--options").stdout
    assert "needs `--rules @@.txt.second`" in (out / "kraken.md").read_text()


def test_cover_lists_the_options_and_why_some_are_dropped(campaign):
    out, _ = campaign
    listed = kraken("cover", out, "--options").stdout
    assert re.search(r"^ +[1-9]\d*  --rules FILE$", listed, re.MULTILINE)
    assert "--loud: It is skipped" in listed
    assert listed in kraken("cover", out).stdout
    view = json.loads(kraken("cover", out, "--json").stdout)
    assert [option["name"] for option in view["options"]] == ["--rules", "--loud"]
    assert view["option_advice"] is None


def test_the_api_serves_options_and_second_inputs_and_a_push_keeps_the_flags(daemon, target):
    write_seeds(Path("seeds"), b"BOOM", b"two words")
    Path("kraken.toml").write_text(
        f'[campaigns.tool]\ncommand = ["{target}", "{OWN}", "@@"]\nseeds = ["seeds"]\n'
        'fuzz_options = true\nskip_options = ["--loud"]\n'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KRAKEN_TOKEN", daemon.token)
        done = kraken("push", "--url", daemon.url, "--json", *BUDGET)
    assert done.returncode == 0, done.stderr
    campaign = json.loads(done.stdout)["items"][0]["campaign"]["id"]
    daemon.wait_for_state(path := f"/campaigns/{campaign}", "finished")
    with Client(daemon.url, daemon.token) as client:
        rules, loud = client.options(campaign)
        assert (rules.name, rules.edges > 0, bool(loud.dropped)) == ("--rules", True, True)
        plain, second = sorted(client.bugs(campaign), key=lambda bug: bug.options)
        assert client.second_input(second).startswith(b"include everything")
        with pytest.raises(ApiError) as refusal:
            client.second_input(plain)
        assert refusal.value.status == 404

    def push(**fields):
        body = {"command": [str(target), OWN, "@@"], "name": "tool", "execs": 1, **fields}
        daemon.api.post("/builds", json=body).raise_for_status()
        daemon.wait_for_state(path, "finished")
        return [(each["name"], bool(each["dropped"])) for each in daemon.all(f"{path}/options")]

    assert push(fuzz_options=False) == []
    assert dict(push(fuzz_options=True)) == dict(push()) == {"--rules": False, "--loud": True}


def test_settings_that_cannot_work_are_refused(daemon, target, out):
    for field, fields in {
        "fuzz_options": {"fuzz_options": True, "confinement": False},
        "skip_options": {"skip_options": ["--loud"]},
    }.items():
        answer = daemon.api.post("/campaigns", json={"command": [str(target)], **fields})
        assert list(problem(answer, 422)["fields"]) == [field]
    for command in (["fuzz", "-o", out], ["doctor"]):
        done = kraken(*command, "--skip-option", "--loud", "--", target)
        assert (done.returncode, "--fuzz-options" in done.stderr) == (2, True)


def test_cover_suggests_the_flag_to_a_program_that_calls_getopt(build, out):
    fuzz(out, build("options/keyword.c"), arguments=["@@"], runs=1)
    shown = kraken("cover", out).stdout
    assert re.search(r"1. Blocker \(option\), with \d+ unreached lines", shown)
    assert "--fuzz-options" in shown


@pytest.mark.parametrize(
    ("program", "has_options"),
    [
        (["options/hand_written.c"], True),
        (["options/subcommand.c"], True),
        (["ladder_main.c", "-fsanitize=address"], False),
        (["ladder.c"], False),
    ],
)
def test_only_a_program_with_options_gets_the_advice(daemon, build, program, has_options):
    path = daemon.create(build(*program), "@@", execs=1, max_cores=1)
    daemon.wait_for_state(path, "finished")
    advice = daemon.api.get(f"{path}/options/advice").raise_for_status().json()
    assert bool(advice) == has_options
    assert not advice or advice["files"][0].endswith(Path(program[0]).name)
    assert daemon.all(f"{path}/options") == []
