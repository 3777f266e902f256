"""Whether a bug is new is decided by replaying its input on the baseline's build."""

import json
import shutil
from pathlib import Path

from tests.support import bugs_in, kraken, write_seeds

ASAN = "-fsanitize=address"
OLD = "old[value] = 1;"
NEW = "new[size] = 1;"
OLD_FAULT = f"static volatile char old[7];\n  if (value == 7)\n    {OLD}"
NEW_FAULT = f"static volatile char new[9];\n  if (size == 9)\n    {NEW}"


def main_with_a_bug(project):
    project.add(OLD_FAULT)
    project.build(ASAN)
    write_seeds(Path("more"), b"#7", b"#123456789")
    assert project.fuzz("main", "-i", "more").returncode == 1


def test_a_second_fault_in_a_function_is_new_however_often_the_job_runs(project):
    main_with_a_bug(project)
    project.add(NEW_FAULT)
    project.build(ASAN)
    for _ in range(2):
        assert project.gate("-i", "more") == (1, {OLD: "known", NEW: "new"})
    (run,) = json.loads(Path("gate/kraken.sarif").read_text())["runs"]
    assert [result["level"] for result in run["results"]] == ["warning", "error"]
    assert "weaker" not in project.done.stderr + project.done.stdout


def test_without_the_baselines_build_statements_are_compared_and_it_says_so(project):
    main_with_a_bug(project)
    shutil.rmtree("main/saved-builds")
    project.add(f"// Count.\n\n  {NEW_FAULT}", before="static volatile char old")
    project.replace(OLD, f"{OLD} // This is the old fault.")
    project.build(ASAN)
    status, found = project.gate("-i", "more")
    assert (status, sorted(found.values()), found[NEW]) == (1, ["known", "new"], "new")
    assert "the verdict is weaker" in project.done.stderr
    assert all("weaker" in bug["baseline_reason"] for bug in project.bugs)


def test_a_fault_that_is_moved_to_another_function_stays_known(project):
    main_with_a_bug(project)
    project.replace(OLD_FAULT, "count(value);")
    helper = f"/* It counts. */\nstatic void count(unsigned value) {{\n  {OLD_FAULT}\n}}"
    project.add(helper, before="int load_file")
    project.build(ASAN)
    assert project.gate() == (0, {OLD: "known"})


def test_a_bug_that_the_baseline_has_but_never_found_is_known(project):
    project.add('if (!memcmp(digits, "zzzz", size < 4 ? size : 4) && size > 900)\n    abort();')
    project.build()
    assert project.fuzz("main", runs=1).returncode == 0
    write_seeds(Path("more"), b"#" + b"z" * 1000)
    assert project.gate("-i", "more", runs=1) == (0, {"abort();": "known"})


def test_a_new_way_to_fail_at_an_old_statement_is_new(project):
    project.add("if (value == 7)\n    abort();")
    project.build()
    write_seeds(Path("more"), b"#7", b"#8")
    project.fuzz("main", "-i", "more")
    project.replace("value == 7", "value == 7 || (size && ++sink && value == 8)")
    project.build()
    assert project.gate("-i", "more")[0] == 1
    assert [bug["baseline"] for bug in project.bugs] == ["known", "new"]


def test_a_baseline_without_the_sanitizer_is_no_evidence(project):
    project.add(OLD_FAULT)
    project.build()
    project.fuzz("main", runs=1)
    project.build(ASAN)
    write_seeds(Path("more"), b"#7")
    assert project.gate("-i", "more", runs=1) == (1, {OLD: "new"})
    assert "no variant with the same sanitizers (address" in project.done.stderr


def test_a_daemon_gives_a_second_fault_its_own_row_and_names_its_revision(project, server):
    def push(revision):
        project.build(ASAN)
        options = ("-j", 1, "--execs", 1, "-i", "more", "--revision", revision, "--json")
        done = kraken("push", "out", *options, env=server.environment)
        path = f"/campaigns/{json.loads(done.stdout)['items'][0]['campaign']['id']}"
        server.wait_for_state(path, "finished")
        return server.all(f"{path}/bugs")

    write_seeds(Path("more"), b"#7", b"#123456789")
    project.add(OLD_FAULT)
    (old,) = push("r1")
    project.add("// A comment moves it.", before="static volatile char old")
    assert [bug["id"] for bug in push("r2")] == [old["id"]]
    project.add(NEW_FAULT)
    project.build(ASAN)
    verdict = project.gate("-i", "more", baseline=server.url, env=server.environment)
    assert verdict == (1, {OLD: "known", NEW: "new"})
    assert "weaker" not in project.done.stderr

    first, second = push("r3")
    assert (first["id"], first["status"], second["split_from"]) == (old["id"], "open", old["id"])
    assert first["fingerprint"] == old["fingerprint"] != second["fingerprint"]
    assert second["location"]["line"] == project.line_of(NEW)
    assert [second["introduced_in"][end] for end in ("last_good", "first_bad")] == ["r2", "r3"]
    events = server.all("/events", limit=1000)
    found = [event["data"]["id"] for event in events if event["type"] == "bug.found"]
    assert found == [first["id"], second["id"]]
    folder = server.folder / "campaigns" / second["campaign"]
    assert "r3 (last good: r2)" in kraken("bugs", folder).stdout
    assert "r3 (last good: r2)" in kraken("bugs", folder, "--sarif").stdout


def test_a_folder_keeps_only_the_builds_that_it_needs(project):
    for number in range(4):
        project.add(f"sink = {number};")
        project.build()
        project.fuzz("main", runs=1)
    assert len(list(Path("main/saved-builds").iterdir())) == 2
    assert bugs_in("main") == []
