"""A bug keeps only the options that it needs, and every way to replay it has them.

The options come from seeds that are written here, so the tests need no search.
"""

import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from kraken_server.daemon.bug_bundle import BugBundle
from kraken_server.errors import KrakenError
from kraken_server.ipc.option_input import SECOND_FILE, SEPARATE, Option, OptionInput
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.input_files import write_input
from kraken_server.store.uploads import Uploads
from kraken_server.triage import repro
from kraken_server.triage.sarif import write_sarif
from tests.support import TARGETS, bugs_in, fuzz, kraken, reproducer, run, write_seeds

LOUD, RULES = Option(b"--loud"), Option(b"--rules", SEPARATE, SECOND_FILE)


def seed_folder(folder, *inputs):
    write_seeds(folder, b"a b\n")
    for number, each in enumerate(inputs):
        write_input(folder / f"with-options-{number}", each.pack(), Path.write_bytes)
    return folder


def by_kind(folder):
    return {bug["kind"]: bug for bug in bugs_in(folder)}


@pytest.fixture(scope="module")
def target(build):
    return build("options/second_file.c")  # Only its twin has the bug that needs no option.


@pytest.fixture(scope="module")
def fuzzed(target, build, tmp_path_factory):
    top = tmp_path_factory.mktemp("bugs")
    twin = build("options/second_file.c", "-DWITH_PLAIN_BUG", "-fsanitize=address")
    seeds = seed_folder(
        top / "seeds",
        OptionInput(b"BOOM and more", [LOUD, RULES], b"none"),
        OptionInput(b"any text", [LOUD, RULES, LOUD], b"include everything, and more"),
    )
    options = ["--fuzz-options", "-i", seeds, "--sanitized", twin]
    fuzz(top / "out", target, *options, arguments=["@@.txt"], runs=1)
    return top / "out"


@pytest.fixture(scope="module")
def needy(fuzzed):
    return by_kind(fuzzed)["abort"]


def test_a_bug_has_only_the_options_that_it_needs(fuzzed, needy):
    (plain,) = (bug for bug in bugs_in(fuzzed) if bug != needy)
    assert (plain["options"], plain["command"][1:]) == ([], ["@@.txt"])
    assert (plain["variant"], needy["variant"]) == ("address", "fast")
    assert plain["command"][0] != needy["command"][0]
    assert (reproducer(fuzzed, plain), plain["original_size"]) == (b"BOOM", 13)
    assert [path.name for path in (fuzzed / "bugs" / plain["id"]).glob("input*")] == ["input"]

    assert needy["options"] == ["--rules", "@@.txt.second"]
    assert needy["command"][1:] == [*needy["options"], "@@.txt"]
    assert (reproducer(fuzzed, needy), needy["input_size"], needy["original_size"]) == (b"", 0, 8)
    assert (fuzzed / "bugs" / needy["id"] / "input.second").read_bytes() == b"include everything"

    with CampaignReader(fuzzed) as reader:
        text = str(write_sarif(reader))
        first_rows = [e.data for e in reader.outbox(0).values() if e.type == "bug.found"]
    assert sorted(row["options"] for row in first_rows) == [[], needy["options"]]
    assert "with any options" in text
    assert f"needs `--rules @@.txt.second`. Command: `{' '.join(needy['command'])}`" in text


def test_the_report_and_the_bundle_replay_it_without_kraken(fuzzed, needy, tmp_path):
    folder = shutil.copytree(fuzzed / "bugs" / needy["id"], tmp_path / "bug")
    line = (folder / "report.txt").read_text().splitlines()[0]
    assert line.endswith("--rules input.second input.txt")
    assert subprocess.run(f"{line}; exit", shell=True, cwd=folder).returncode in (134, -6)

    with CampaignReader(fuzzed) as reader, tarfile.open("bundle.tar", "w") as archive:
        BugBundle(reader, reader.bug(needy["id"]), Uploads(tmp_path), False).fill(archive, True)
    run("tar", "xf", "bundle.tar")
    assert subprocess.run([f"bug-{needy['id']}/run.sh"]).returncode == 134
    assert Path(f"bug-{needy['id']}/input").read_bytes() == b""


def test_repro_gives_any_build_the_options(fuzzed, needy):
    run("clang-14", TARGETS / "options/second_file.c", "-o", "uninstrumented")
    for own in ([], ["--", "./uninstrumented"]):  # The second reads its stdin.
        done = kraken("repro", fuzzed, needy["id"], *own)
        assert done.returncode == 1, done.stderr
        assert "--rules @@.second" in done.stderr


def test_repro_refuses_options_where_there_is_no_sandbox(fuzzed, needy, monkeypatch):
    monkeypatch.setattr(repro, "_protections_of", lambda sandbox: 0)
    with CampaignReader(fuzzed) as reader:
        bug = reader.bug(needy["id"])
        target, data = repro.stored_target(reader, bug, []), reader.reproducer(bug.id)
    with pytest.raises(KrakenError, match="cannot confine"):
        repro.reproduce(target, data, bug, was_fuzzed=True)


def test_a_bug_is_not_fixed_because_its_options_cannot_be_replayed(fuzzed, build, out):
    shutil.copytree(fuzzed, out)
    options = ["--no-fuzz-options", "--no-confinement", "-i", write_seeds(Path("seeds"), b"a")]
    rebuilt = build("options/second_file.c", "-DWITH_PLAIN_BUG")
    fuzz(out, rebuilt, *options, arguments=["@@.txt"], runs=1)
    bug = by_kind(out)["abort"]
    assert bug["status"] == "open"
    assert "Replaying its options needs the sandbox" in bug["status_reason"]


def test_options_that_only_wait_give_no_bug_and_values_are_minimised(build, out):
    def option(name, value):
        return Option(name, SEPARATE, value)

    seeds = seed_folder(
        Path("seeds"),
        OptionInput(b"x", [Option(b"-d"), option(b"-m", b"follow")]),
        OptionInput(b"xy", [option(b"-m", b"following")]),
        OptionInput(b"xyz", [option(b"-e", b"12345"), option(b"-n", b"7654321")]),
        OptionInput(b"LOOP", [Option(b"-d"), option(b"-n", b"2000")]),
        OptionInput(b"x", [option(b"-e", b"it's a-((( b"), Option(b"-d")]),
    )
    options = ["--fuzz-options", "-i", seeds, "--timeout", 0.1]
    summary = fuzz(out, build("options/waits.c"), *options, arguments=["@@"], runs=1)
    found = {bug["title"]: bug["options"] for bug in bugs_in(out)}
    assert found.pop("timeout in dig") == ["-d"]
    ((name, value),) = found.values()
    assert (name, value[1:]) == ("-e", "-(((")  # One character stays, since `-` may not be first.
    (warning,) = (each for each in summary["warnings"] if each["code"] == "options-wait")
    assert warning["remedy"].endswith("add --skip-option=-m --skip-option=-n.")
