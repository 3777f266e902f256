"""The verdict on a diff's lines, and what fails the job besides bugs."""

import json
import shutil
from pathlib import Path

from kraken_server.client import Client
from tests.daemon import problem
from tests.support import kraken

IMPOSSIBLE = "if (size > 2 && sink == 0x1234567 && digits[0] == 'q')"


def texts(changes, kind):
    return [line["text"] for line in changes[kind]]


def test_every_changed_line_is_reached_missed_or_in_no_target(project):
    project.add(f"sink += 5; // Always.\n  // A comment.\n  {IMPOSSIBLE} {{\n    sink = 6;\n  }}")
    project.add("sink = strlen(path); // ``` <b>@all</b>", before="sink = path[0];")
    project.add("#ifdef NEVER\n  sink = 7;\n#endif", before="unsigned value = 0;")
    project.add("static void unused(void) {\n  sink = 8;\n}", before="int load_file")
    Path("src/tool.c").write_text("int main(void) {\n  return 9;\n}\n")
    Path("src/notes.txt").write_text("Words.\n")
    Path("src/logo.png").write_bytes(b"\x89PNG\0\0")
    project.git("add", "src")
    project.build()
    changes = project.changes()
    assert texts(changes, "reached") == ["sink += 5; // Always.", f"{IMPOSSIBLE} {{"]
    assert all(line["inputs"] and line["file"] == "src/records.c" for line in changes["reached"])
    uncalled, blocked = changes["missed"]
    assert (uncalled["function"], uncalled["reason"]) == (
        "load_file",
        "No harness calls this function.",
    )
    assert (blocked["text"], blocked["line"]) == ("sink = 6;", project.line_of("sink = 6;"))
    assert blocked["blocker"]["line"] == project.line_of(IMPOSSIBLE)
    assert {"sink = 7;", "sink = 8;", "return 9;"} <= set(texts(changes, "not_built"))
    assert changes["other_files"] == ["src/logo.png", "src/notes.txt"]

    (run,) = json.loads(Path("gate/kraken.sarif").read_text())["runs"]
    regions = [
        (r["level"], r["locations"][0]["physicalLocation"]["region"]) for r in run["results"]
    ]
    assert [(level, region["startLine"]) for level, region in regions] == [
        ("note", line["line"]) for line in changes["missed"]
    ]
    before, inside, after = Path("gate/kraken.md").read_text().split("\n````")[:3]
    assert ("## Kraken passed" in before, "<b>@all</b>" in inside) == (True, True)
    assert "@all" not in before + after

    count = "No bugs. 2 of 9 changed lines were reached; 2 not reached; 5 not in any target."
    assert count in kraken("bugs", "gate").stdout
    done = project.fuzz("gate", "--diff", "HEAD", "--require-changed", "23%")
    assert (done.returncode, count in done.stdout, "but 23% are required" in done.stderr) == (
        1,
        1,
        1,
    )
    assert project.fuzz("gate", "--diff", "HEAD", "--require-changed", 22).returncode == 0
    assert project.fuzz("gate").stdout == "No bugs.\n"


def test_a_macro_a_table_and_a_deletion_count_for_the_code_that_they_affect(project):
    project.replace("LONGEST_NAME 8", "LONGEST_NAME 9")
    project.replace("{1, 2, 3, 4}", "{1, 2, 3, 5}")
    project.replace("  sink = path[0];\n", "")
    project.replace("  sink = 0;\n", "")
    project.build()
    changes = project.changes()
    assert [line["line"] for line in changes["reached"]] == [
        project.line_of(text) for text in ("LONGEST_NAME", "weights", "if (data[0] == 'n')")
    ]
    assert [(line["text"], line["beside_deletion"]) for line in changes["missed"]] == [
        ("return 0;", True)
    ]


def test_comments_spaces_and_a_rename_change_no_code(project):
    project.git("mv", project.source, "src/é d.c")
    project.source = Path("src/é d.c")
    project.replace("  sink = path[0];", "  /* It is\n     unused. */\n\tsink =\n path[0]; // Yes.")
    project.build()
    changes = project.changes("--require-changed", 100)
    assert (project.done.returncode, list(changes.values())) == (0, [[], [], [], []])
    project.add("sink = 3;")
    project.build()
    assert [line["file"] for line in project.changes()["reached"]] == ["src/é d.c"]


def test_a_line_that_only_crashes_counts_as_reached(project):
    project.add("if (value == 12) {\n    sink = 1;\n    abort();\n  }")
    project.build()
    assert texts(project.changes(), "reached") == ["if (value == 12) {", "sink = 1;", "abort();"]


def test_a_collapse_fails_and_says_where_but_removed_code_does_not(project):
    project.build()
    project.fuzz("main")
    project.add("return;", before="sink = 0;")
    project.build()
    assert project.gate() == (1, {})
    place = f"turn away at src/records.c:{project.line_of('sink = 0;') - 1} in parse: return;"
    assert place in project.done.stdout
    assert place in Path("gate/kraken.md").read_text()
    assert project.gate("--allow-collapse") == (0, {})

    text = project.source.read_text()
    start, end = text.index("static __attribute__"), text.index("int LLVMFuzzer")
    short = "static void parse(const uint8_t *data, size_t size) { sink += data[0] == 'n'; }\n"
    project.source.write_text(text[:start] + short + text[end:])
    project.build()
    assert project.gate() == (0, {})


def test_a_collapse_is_seen_by_its_totals_if_the_baseline_keeps_no_build(project):
    project.build()
    project.fuzz("main")
    shutil.rmtree("main/saved-builds")
    project.replace("if (size)", "if (size && sink == 12345)")
    project.build()
    assert project.gate() == (1, {})
    assert f"src/records.c:{project.line_of('12345')}" in project.done.stdout
    assert "only their totals of edges can be compared" in project.done.stderr
    assert "No copy of build" in project.done.stderr
    project.replace("if (size && sink == 12345)", "if (0)")
    project.build()
    assert project.gate("--diff", "HEAD") == (1, {})


def test_a_daemon_takes_a_diff_and_is_a_baseline_for_a_collapse(project, server):
    project.add("sink += 5;")
    project.build()
    options = ("-j", 1, "--execs", 3000, "-i", "seeds", "--json")
    done = kraken("push", "out", "--diff", "HEAD", *options, env=server.environment)
    campaign = json.loads(done.stdout)["items"][0]["campaign"]["id"]
    summary = server.wait_for_state(f"/campaigns/{campaign}", "finished")
    assert summary["changed_lines"] == {"reached": 1, "missed": 0, "not_built": 0}
    with Client(server.url, server.token) as client:
        assert [line.text for line in client.changes(campaign).reached] == ["sink += 5;"]
    assert "sink += 5" not in json.dumps(server.all("/audit"))
    assert "unchanged" in kraken("push", "out", *options, env=server.environment).stdout
    body = {"command": [str(Path("out/records").absolute())], "diff": "Some words."}
    assert "not a patch" in problem(server.api.post("/campaigns", json=body), 422)["detail"]

    project.add("return;", before="sink = 0;")
    project.build()
    assert project.gate(baseline=server.url, env=server.environment) == (1, {})
    assert "in parse: return;" in project.done.stdout
