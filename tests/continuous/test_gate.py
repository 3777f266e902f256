import json
import time
from pathlib import Path

from tests.support import bugs_in, corpus_of, fuzz, kraken, write_seeds

BUDGET = ("-j", 1, "--seed", 1, "--execs", 300_000)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def gate(baseline, out, target, *options):
    return kraken("fuzz", "-o", out, "--baseline", baseline, *(options or BUDGET), "--", target)


def test_a_known_shallow_bug_neither_fails_it_nor_hides_a_deep_new_one(build, out, tmp_path):
    fuzz(main := tmp_path / "main", build("nightly.c", "-DSHALLOW"))
    before = contents(main)
    assert gate(main, "same", build("nightly.c", "-DSHALLOW", "-DCOUNTING")).returncode == 0
    done = gate(main, out, build("nightly.c", "-DSHALLOW", "-DDEEP"))
    standings = {bug["title"]: bug["baseline"] for bug in bugs_in(out)}
    assert (done.returncode, standings) == (
        1,
        {"abort in shallow": "known", "abort in climb": "new"},
    )
    assert ("shallow" in done.stdout, "climb" in done.stdout) == (True, True)
    (run,) = json.loads((out / "kraken.sarif").read_text())["runs"]
    levels = sorted((result["baselineState"], result["level"]) for result in run["results"])
    assert levels == [("new", "error"), ("unchanged", "warning")]
    assert contents(main) == before


def test_flaky_and_ignored_bugs_do_not_fail_it(build, out, tmp_path):
    fuzz(main := tmp_path / "main", build("nightly.c", "-DSHALLOW"))
    kraken("mark", main, bugs_in(main)[0]["id"], "ignored")
    done = gate(main, out, build("nightly.c", "-DSHALLOW", "-DFLAKY"))
    assert (done.returncode, "worn_out) is new, but flaky" in done.stderr) == (0, True)
    assert {bug["title"]: bug["status"] for bug in bugs_in(out)}["abort in shallow"] == "ignored"


def test_it_takes_the_corpus(build, out, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"open sesame")
    fuzz(main := tmp_path / "main", build("guarded.c"), "-i", seeds, runs=1)
    assert gate(main, out, build("guarded.c"), "--execs", 1).returncode == 0
    assert b"open sesame" in corpus_of(out)


def test_a_folder_gives_one_verdict_and_the_duration_covers_it_all(ci):
    ci.compile("SHALLOW", name="one"), ci.compile(name="two")
    ci.push("main")
    ci.compile("SHALLOW", name="two"), ci.compile(name="added")
    started = time.monotonic()
    done = ci.gate(ci.server.url, "--duration", 20, "--json")
    assert time.monotonic() - started < 40
    verdicts = {each["name"]: each["new_bugs"] for each in json.loads(done.stdout)["items"]}
    assert (done.returncode, verdicts) == (1, {"added": 0, "one": 0, "two": 1})
    assert "no campaign added" in done.stderr
    (run,) = json.loads(Path("gate/kraken.sarif").read_text())["runs"]
    assert [result["level"] for result in run["results"]] == ["error"]


def test_a_baseline_that_cannot_be_had_is_an_error(ci, out):
    ci.compile()
    for baseline, words in (("nowhere", "no campaign"), (ci.server.url, "no campaign")):
        done = ci.gate(baseline)
        assert (done.returncode, words in done.stderr) == (2, True)
    ci.server.stop()
    assert "Cannot reach" in ci.gate(ci.server.url).stderr
