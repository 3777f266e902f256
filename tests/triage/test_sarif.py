import json
import shutil
import subprocess

from kraken_server.models import Conversation, Sender, Turn
from kraken_server.triage.sarif import describe_messages
from tests.support import TARGETS, bugs_in, fuzz, kraken, write_seeds


def sarif_of(out):
    (run,) = json.loads(kraken("bugs", out, "--sarif").stdout)["runs"]
    return run


def test_a_crash_in_memcpy_is_placed_in_the_users_repository(tmp_path):
    subprocess.run(["git", "init", "-q", "repository"], check=True)
    source = tmp_path / "repository" / "my src"
    source.mkdir()
    seeds = write_seeds(tmp_path / "seeds", b"c#!!")
    results = []
    for out, padding in ((tmp_path / "one", ""), (tmp_path / "two", "\n" * 5)):
        shutil.copy(TARGETS / "harness.h", source)
        (source / "a.c").write_text(padding + (TARGETS / "lookalikes.c").read_text())
        subprocess.run(["kraken-cc", "-fsanitize=fuzzer", source / "a.c", "-o", "t"], check=True)
        fuzz(out, "./t", "-i", seeds, runs=1)
        run = sarif_of(out)
        ((result,), (rule,)) = run["results"], run["tool"]["driver"]["rules"]
        place = result["locations"][0]["physicalLocation"]
        assert place["artifactLocation"]["uri"] == "my%20src/a.c"
        assert (
            "memcpy" in (source / "a.c").read_text().splitlines()[place["region"]["startLine"] - 1]
        )
        assert result["ruleId"] == rule["id"]
        assert float(rule["properties"]["security-severity"]) > 0
        assert len(result["codeFlows"][0]["threadFlows"][0]["locations"]) == 2
        results.append(result["partialFingerprints"]["primaryLocationLineHash"])
    assert results[0] == results[1]

    kraken("mark", out, bugs_in(out)[0]["id"], "ignored")
    assert sarif_of(out)["results"] == []


def test_a_conversation_that_is_shortened_says_so():
    turn = Turn(sender=Sender.CLIENT, size=4, text="PING", is_cut=False)
    for turns, is_whole in (
        ([turn] * 3, True),
        ([turn] * 200, False),
        ([turn.model_copy(update={"is_cut": True})], False),
    ):
        text = describe_messages(Conversation(socket="tcp:80", turns=turns))
        assert ("shortened" not in text, len(text) < 1200) == (is_whole, True)


def test_a_clean_run_has_no_results(build, out):
    fuzz(out, build("maze.c"), runs=1)
    assert sarif_of(out)["results"] == []


def test_a_stripped_target_that_prints_any_bytes_still_gives_a_result(build, out, tmp_path):
    fuzz(out, build("faults.c", "-s", "-g0"), "-i", write_seeds(tmp_path / "s", b"!!!!s"), runs=1)
    (result,) = sarif_of(out)["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "faults"
