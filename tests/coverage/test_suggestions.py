"""Blockers of each kind, entry points, and trying an input."""

import json
import os
from pathlib import Path

import pytest

from kraken_server.client import Client
from kraken_server.settings import NewTrials
from tests.coverage.conftest import CRASH, SEEDS, cover, line_of, make_notes, run_seeds
from tests.daemon import problem
from tests.support import TARGETS, fuzz, kraken, write_seeds

KEYWORD = b"t\0\0\0SECTION" + bytes(5)
GOAL = b"t\0\0\0SECTION\xc8" + bytes(4)


def suggested(out, *words):
    return cover(out, "--json", "--blockers", 30, *words)


def tried(*words):
    done = kraken("try", *words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["items"]


@pytest.mark.parametrize(
    ("clang", "flags"),
    [("clang-14", []), ("clang-19", ["-O0"]), ("clang-22", ["-fsanitize=address"])],
)
def test_each_kind_of_blocker_is_told_apart(out, clang, flags):
    make_notes(*flags, clang=clang)
    run_seeds(out, *SEEDS, CRASH)
    view = suggested(out)
    kinds = {blocker["kind"]: blocker for blocker in reversed(view["blockers"])}

    argument = kinds["argument"]
    assert argument["cause"] == "The harness always passes 0 as `flags` to notes_parse."
    assert argument["values"] == ["the bit 0x40 (NOTES_COMMENTS)", "the bit 0x10 (NOTES_STRICT)"]
    assert argument["condition"].split() == [
        "size",
        ">",
        "1",
        "&&",
        "(notes->flags",
        "&",
        "NOTES_COMMENTS)",
    ]
    assert (argument["clause"], argument["untaken"]) == ("notes->flags & NOTES_COMMENTS", True)
    assert argument["leads_to"] == line_of("the comment")
    assert [other["line"] for other in argument["other_branches"]] == [line_of("the flag")]

    keyword = kinds["keyword"]
    assert (keyword["line"], keyword["values"]) == (line_of("the keyword"), ['"SECTION"'])
    assert keyword["operands"] == [['"' + r"\x00" * 7 + '"', '"SECTION"']]
    assert (out / "corpus" / keyword["smallest_input"]["name"]).read_bytes() == SEEDS[0]

    assert kinds["checksum"]["line"] == line_of("the sum")
    assert "0" in kinds["checksum"]["operands"][0]
    assert sorted(kinds["switch"]["values"]) == ["NOTE_LIST", "NOTE_NUMBER", "NOTE_SET"]
    assert sorted(kinds["table"]["values"]) == ['"add_up"', '"multiply"']
    # It has more lines than most, and the test of keep_copy()'s result is counted with it.
    assert [b["line"] for b in view["blockers"] if b["kind"] == "error"] == [
        line_of("the allocation")
    ]
    assert view["order"][-1] == kinds["error"]["id"]
    assert not [b for b in view["blockers"] if "assert" in b["text"] or "0xee" in b["text"]]


@pytest.mark.parametrize("flags", [[], ["-fvisibility=hidden"]])
def test_entry_points_are_ranked_by_the_code_behind_them(tmp_path, flags):
    make_notes(*flags)
    run_seeds(notes := tmp_path / "out")
    first, second = cover(notes, "--entry-points", "--json")["entry_points"]
    assert (first["function"], first["declaration"]) == (
        "notes_format_twice",
        "int notes_format_twice(const char *text)",
    )
    # The code that its setting turns on is counted, and so is no blocker.
    assert (second["function"], second["lines_behind"] > 2) == ("notes_set_verbose", True)
    assert line_of("the setting") not in [each["line"] for each in suggested(notes)["blockers"]]
    assert "1. Entry point" in cover(notes)


def test_virtual_calls_are_followed(build, out, tmp_path):
    fuzz(out, build("shapes.cpp", "-O2"), "-i", write_seeds(tmp_path / "seeds", b"x"), runs=1)
    view = suggested(out)
    top = view["blockers"][0]
    assert (top["kind"], top["values"], top["lines_behind"] > 6) == ("keyword", ['"draw it"'], True)
    assert view["left_out"]["system_edges"] > 0
    assert [file["file"] for file in view["files"]] == ["tests/targets/shapes.cpp"]


def test_a_programs_options_are_one_blocker(build, out):
    fuzz(out, build("options/keyword.c"), arguments=["@@"], runs=1)
    first, *others = suggested(out)["blockers"]
    assert (first["kind"], "--fuzz-options" in first["remedy"]) == ("option", True)
    assert all(value.startswith("-") for value in first["values"] or ["none"])
    assert "option" not in [each["kind"] for each in others]


def test_the_smallest_input_is_found_without_the_cache(notes):
    before = [each["smallest_input"] for each in suggested(notes)["blockers"]]
    (notes / "coverage.cache").unlink()
    assert [each["smallest_input"] for each in suggested(notes)["blockers"]] == before
    assert all(before)


def test_a_dismissed_blocker_stays_so_in_the_next_build(notes):
    (checksum,) = (each for each in suggested(notes)["blockers"] if each["kind"] == "checksum")
    assert "There is no suggestion 0123" in kraken("cover", notes, "--dismiss", "0123").stderr
    cover(notes, "--dismiss", checksum["id"])
    source = Path("notes/parse.c")
    source.write_text(source.read_text().replace("  uint32_t stored;", "\n\n  uint32_t stored;"))
    make_notes()
    run_seeds(notes)
    view = suggested(notes)
    assert checksum["id"] not in view["order"]
    assert "1 dismissed suggestion" in view["notes"][-1]
    (again,) = (each for each in suggested(notes, "--dismissed")["blockers"] if each["dismissed"])
    assert (again["id"], again["line"]) == (checksum["id"], checksum["line"] + 2)
    cover(notes, "--restore", checksum["id"])
    assert checksum["id"] in suggested(notes)["order"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_names_in_a_table_become_tokens(build, tmp_path, seed):
    for without, bugs in (("", 1), ("table_names", 0)):
        environment = os.environ | {"KRAKEN_WITHOUT": without}
        options = ["--until-bug", "--seed", seed]
        summary = fuzz(
            tmp_path / f"out{bugs}", build("puzzles/builtins.c"), *options, env=environment
        )
        assert summary["bugs"] == bugs


def test_try_says_what_is_new_and_where_an_input_turns_away(notes, tmp_path):
    inputs = write_seeds(tmp_path / "mine", SEEDS[0], KEYWORD, KEYWORD, GOAL, CRASH)
    paths, goal = sorted(inputs.iterdir()), f"parse.c:{line_of('the goal')}"
    old, keyword, repeat, winner, crash = tried(notes, *paths, "--line", goal)
    assert (old["new_lines"], old["turned_away"]["line"]) == ({}, line_of("the keyword"))
    assert line_of("the inner test") in keyword["new_lines"]["parse.c"]
    turn = keyword["turned_away"]
    assert (turn["clause"], turn["untaken"]) == ("data[11] == 200", True)
    assert turn["operands"] == [["0", "200"]]
    assert (winner["reached_line"], winner["new_lines"]) == (
        True,
        {"parse.c": [line_of("the goal")]},
    )
    assert (repeat["is_useful"], crash["outcome"]) == (False, "crashed")
    assert not (notes / "seeds").exists()

    shown = kraken("try", notes, *paths[:4], "--add", "--line", goal).stdout
    assert f"It reaches {goal}." in shown
    assert {path.read_bytes() for path in (notes / "seeds").iterdir()} == {KEYWORD, GOAL}
    run_seeds(notes)
    assert cover(notes, "parse.c", "--json")["lines"][line_of("the goal") - 1]["inputs"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--line", "parse.c"], "does not name a line"),
        (["--line", "parse.c:1"], "Line 1 of parse.c has no code"),
        (["--line", "other.c:1"], "no file named other.c"),
        (["missing"], "missing does not exist"),
    ],
)
def test_try_refuses_what_it_cannot_use(notes, words, cause):
    done = kraken("try", notes, TARGETS / "gate.c", *words)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_project_on_a_daemon(server, tmp_path, monkeypatch):
    make_notes()
    shared = {"project": "a/b", "execs": 1, "max_cores": 1, "source_root": str(tmp_path / "notes")}
    seeds = [str(write_seeds(tmp_path / "seeds", *SEEDS))]
    paths = [
        server.create(tmp_path / t, seeds=seeds, **shared) for t in ("fuzz_parse", "fuzz_format")
    ]
    for path in paths:
        server.wait_for_state(path, "finished")
    with Client(server.url, server.token) as client:
        campaign = paths[0].rpartition("/")[2]
        own, project = client.source_coverage(campaign), client.project_coverage("a/b")
        assert own.summary().total.lines_in_no_target > project.summary().total.lines_in_no_target
        assert own.summary().total.lines < project.summary().total.lines
        assert project.source("format.c").lines[line_of("int width = 0", "format.c") - 1].inputs
        assert project.lcov().count("end_of_record") == 4

        (keyword,) = (each for each in project.suggestions().blockers if each.kind == "keyword")
        assert client.corpus_input(keyword.smallest_input) == SEEDS[0]
        assert keyword.operands
        project.dismiss(keyword.id)
        assert keyword.id not in own.suggestions().order
        own.restore(keyword.id)
        assert keyword.id in own.suggestions().order

        (tmp_path / "mine").write_bytes(KEYWORD)
        new = NewTrials(inputs=[client.upload(tmp_path / "mine").id], add=True)
        (trial,) = client.try_inputs(campaign, new).items
        assert (trial.name, trial.added) == ("mine", True)
    assert [p.read_bytes() for p in server.folder.glob("campaigns/*/seeds/*")] == [KEYWORD]

    monkeypatch.setenv("KRAKEN_TOKEN", server.token)
    assert "by 2 campaigns" in cover(server.url, "--project", "a/b")
    link = f"{server.url}/#{paths[0]}/map"
    assert tried(link, "mine", "--line", f"parse.c:{line_of('the goal')}")[0]["turned_away"]
    problem(server.api.get("/projects/none/coverage"), 404)
    problem(server.api.get(f"{paths[0]}/comparison"), 404)
    problem(server.api.get(f"{paths[0]}/corpus/..%2Fcampaign.db"), 404)
