"""Which faults are one bug, and what users can say about that."""

import json
import sqlite3
from contextlib import closing

from tests.support import bugs_in, codes, fuzz, kraken, reproducer, write_seeds

ASAN = ["-fsanitize=address"]


def test_ignoring_a_helper_parts_its_bugs_and_keeps_the_id(lookalikes, out):
    (before,) = lookalikes(b"w h").values()
    done = kraken("fuzz", "-o", out, "--execs", 1, "--json", "--ignore-frame", "req*")
    assert json.loads(done.stdout)["ignore_frames"] == ["req*"]
    after = bugs_in(out)
    assert [bug["title"] for bug in after] == ["abort in check_width", "abort in check_height"]
    assert after[0]["id"] == before["id"]
    assert len(lookalikes(b"w h")) == 2  # the rule stays without its flag


def test_a_function_can_be_split_by_line(lookalikes, out):
    (before,) = lookalikes(b"1 2").values()
    kraken("fuzz", "-o", out, "--execs", 1, "--split-function", "two_lines")
    after = bugs_in(out)
    assert [bug["title"] for bug in after] == ["abort in two_lines+2", "abort in two_lines+3"]
    assert [reproducer(out, bug)[:1] for bug in after] == [b"1", b"2"]
    assert after[0]["id"] == before["id"]


def test_a_bug_in_a_clone_goes_by_its_function_even_if_stored_with_the_suffix(build, out):
    options = [build("clones.c"), "-i", write_seeds(out.parent / "seeds", b"-", b"s#!!")]
    fuzz(out, *options, runs=1)
    (bug,) = bugs_in(out)
    assert bug["frames"][0]["function"].startswith("scan.sse4.2")
    assert bug["title"] == "abort in scan"
    with closing(sqlite3.connect(out / "campaign.db")) as database, database:
        database.execute("DELETE FROM signatures")
        database.execute("INSERT INTO signatures VALUES ('abort:scan.avx2', ?)", [bug["id"]])
    fuzz(out, *options, runs=1)
    assert [(each["id"], each["count"]) for each in bugs_in(out)] == [(bug["id"], 2)]
    done = kraken(
        "fuzz", "-o", "new", "--baseline", out, "--execs", 1, *options[1:], "--", options[0]
    )
    assert (done.returncode, [each["baseline"] for each in bugs_in("new")]) == (0, ["known"])


def test_a_twin_names_the_cause_of_a_crash_elsewhere(lookalikes, build):
    bugs = lookalikes(b"s", "--sanitized", build("lookalikes.c", *ASAN))
    assert [(title, bug["variant"]) for title, bug in bugs.items()] == [
        ("heap-buffer-overflow in smash", "address")
    ]


def test_a_bug_keeps_its_id_when_a_twin_comes_to_see_it(lookalikes, build):
    before = lookalikes(b"c")["segv in copy"]
    after = lookalikes(b"c", "--sanitized", build("lookalikes.c", "-fsanitize=undefined"))
    assert {title: bug["id"] for title, bug in after.items()} == {
        "invalid-null-argument in copy": before["id"]
    }
    assert [bug["id"] for bug in lookalikes(b"c").values()] == [before["id"]]


def test_a_twin_finds_an_overflow_that_takes_no_new_path(build, out):
    twin = build("quiet_overflow.c", *ASAN)
    fuzz(out, build("quiet_overflow.c"), "--sanitized", twin, "--until-bug", runs=200_000)
    assert [bug["kind"] for bug in bugs_in(out)] == ["heap-buffer-overflow"]


def test_a_twin_is_checked_before_anything_is_stored(build, out):
    done = kraken("fuzz", "-o", out, "--sanitized", "/bin/true", "--", build("maze.c"))
    assert (done.returncode, "not instrumented" in done.stderr, out.exists()) == (2, True, False)
    summary = fuzz(out, build("maze.c"), "--sanitized", build("maze.c"), runs=1)
    assert codes(summary) == ["twin-without-sanitizer"]


def test_marks_last_and_a_duplicate_counts_for_its_original(lookalikes, out):
    first, second, third = (bug["id"] for bug in lookalikes(b"w c 1").values())
    assert kraken("mark", out, second, "--duplicate-of", first).returncode == 0
    assert kraken("mark", out, first[:6], "ignored").returncode == 0
    assert kraken("mark", out, third, "fixed").returncode == 0
    assert kraken("mark", out, first, "--duplicate-of", second).returncode == 2
    rows = [(b["status"], b["duplicate_of"], b["count"]) for b in lookalikes(b"w c 1").values()]
    assert rows == [("ignored", None, 3), ("ignored", first, 1), ("open", None, 2)]
