"""The total is all of the project's code that was compiled, and nothing else."""

import re
import shutil
from pathlib import Path

import pytest

from tests.coverage.conftest import SEEDS, cover, line_of, make_notes, run_seeds
from tests.support import fuzz, kraken, run


def files_of(*folders):
    return {file["file"]: file for file in cover(*folders, "--json", "--blockers", 0)["files"]}


def lines_of(file, *folders):
    return {line["number"]: line["inputs"] for line in cover(*folders, file, "--json")["lines"]}


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"link": ["-L.", "-lnotes", "-Wl,--gc-sections", "-s"]},
        {"link": ["-fuse-ld=lld", "-Wl,--gc-sections,libnotes.a"], "archiver": ["ar", "rcsT"]},
        {"clang": "clang-22"},
    ],
    ids=["plain", "stripped", "thin", "clang-22"],
)
def test_what_the_linker_dropped_is_counted(out, how):
    make_notes("-ffunction-sections", **how)
    run_seeds(out)
    dropped = files_of(out)["format.c"]
    assert (dropped["lines"], dropped["lines_in_no_target"]) == (0, dropped["lines_total"])
    assert lines_of("format.c", out)[line_of("return 8", "format.c")] == 0
    assert re.search(r" 0/\d+ +0% +in no target  format.c\n", cover(out))


@pytest.mark.parametrize("clang", ["clang-14", "clang-19"])
def test_optimising_and_sanitizing_leave_the_lines_as_they_are(tmp_path, clang):
    found = []
    for number, flags in enumerate([["-O0"], ["-O3"], ["-O1", "-fsanitize=undefined"]]):
        make_notes(*flags, clang=clang)
        run_seeds(out := tmp_path / f"out{number}", b"\t", b"a", target="./fuzz_format")
        lines = lines_of("format.c", out)
        found.append([bool(lines[line_of(f"return {n};", "format.c")]) for n in (8, 4, 2, 1)])
    assert found == [[True, False, False, True]] * 3


def test_a_sanitizers_checks_are_left_out_and_named(out):
    make_notes("-fsanitize=undefined")
    summary = run_seeds(out, b"\t", b"a", b"\1", b'"', b"\0", target="./fuzz_format")
    view = cover(out, "--json")
    checks = view["left_out"]["sanitizer_edges"]
    assert view["total"]["edges_total"] == summary["edges_total"] - checks < summary["edges_total"]
    assert f"{checks} edges of sanitizers' own checks" in view["notes"][0]
    file = files_of(out)["format.c"]
    assert file["lines"] == file["lines_total"]


def test_an_archive_of_bitcode_is_said_to_be_missing(out):
    make_notes("-flto", "-fuse-ld=lld", archiver=["llvm-ar", "rcs"])
    run_seeds(out)
    assert "-flto" in cover(out)


def test_campaigns_are_merged_by_line(tmp_path):
    make_notes()
    run_seeds(first := tmp_path / "all/first", SEEDS[0])
    make_notes("-O0")
    run_seeds(second := tmp_path / "all/second", b"n" + bytes(15))
    run_seeds(tmp_path / "all/format", b"a", target="./fuzz_format")
    number, start = line_of("the number"), line_of("notes.flags = flags")
    alone = [lines_of("parse.c", each) for each in (first, second)]
    assert [bool(each[number]) for each in alone] == [False, True]
    merged = lines_of("parse.c", first, second)
    assert merged[number]
    assert merged[start] == alone[0][start] + alone[1][start]

    view = cover(tmp_path / "all", "--json")
    assert len(view["campaigns"]) == 3
    assert view["total"]["lines_total"] < 1.2 * cover(first, "--json")["total"]["lines_total"]
    assert "notes_format_twice" not in [point["function"] for point in view["entry_points"]]
    assert not any("NOTE_NUMBER" in blocker["values"] for blocker in view["blockers"])
    assert cover(tmp_path / "all", "--lcov").count("/parse.c\n") == 1

    shutil.rmtree(second / "corpus")
    (second / "campaign.db").write_bytes(b"damaged" * 999)
    done = kraken("cover", tmp_path / "all")
    assert (done.returncode, "by 2 campaigns" in done.stdout) == (2, True)
    assert str(second) in done.stderr


def test_a_rebuild_is_survived_and_compared(notes, tmp_path):
    before, source = cover(notes, "parse.c"), Path("notes/parse.c")
    source.write_text("\n\n" + source.read_text().replace("size < 16", "size < 17"))
    make_notes()
    assert cover(notes, "parse.c") == before
    assert "has been rebuilt" in cover(notes)
    assert cover(notes, "--json")["blockers"][0]["operands"] is not None
    assert (
        "no coverage of the build previous"
        in kraken("cover", notes, "--against", "previous").stderr
    )

    shutil.copytree(notes, old := tmp_path / "old")
    run_seeds(notes, b"n" + bytes(20))
    for against in ("previous", old):
        (file,) = cover(notes, "--against", against, "--json")["files"]
        assert line_of("the number") + 2 in file["gained"]
        assert line_of("notes_sink += 10") + 2 in file["lost"]
        assert line_of("notes.flags = flags") + 2 not in file["gained"] + file["lost"]
    assert "different versions of parse.c" in cover(notes, old)


def test_a_target_from_the_compilers_of_release_1_0_still_has_a_report(build, out):
    # Without this section, the records of its functions say no more than those of format 1.
    run("objcopy", "--rename-section", "__kraken_units=gone", build("gate.c"), "gate")
    fuzz(out, "./gate")
    view = cover(out, "--json")
    assert "the gate" in view["blockers"][0]["text"]
    assert "Build it again" in view["notes"][-1]
    assert 0 < view["total"]["lines"] < view["total"]["lines_total"]


def test_the_actions_of_a_generated_parser_are_counted_in_its_grammar(out):
    Path("notes").mkdir()
    Path("notes/grammar.y").write_text(
        "%%\nif (size > 1)\n  seen = 1;\nif (size == 77)\n  seen = 2;\n"
    )
    Path("notes/grammar.c").write_text(
        "#include <stddef.h>\nvolatile int seen;\n"
        "int LLVMFuzzerTestOneInput(const char *data, size_t size) {\n  if (size) {\n"
        '#line 2 "grammar.y"\nif (size > 1)\n  seen = 1;\nif (size == 77)\n  seen = 2;\n'
        '#line 11 "grammar.c"\n  }\n  return 0;\n}\n'
    )
    run("kraken-cc", "-O2", "-fsanitize=fuzzer", "notes/grammar.c", "-o", "parser")
    run_seeds(out, b"ab", target="./parser")
    reached = {number: bool(n) for number, n in lines_of("grammar.y", out).items() if n is not None}
    assert reached == {2: True, 3: True, 4: True, 5: False}
    assert lines_of("grammar.c", out)[12]
    blocker = cover(out, "--json")["blockers"][0]
    assert (blocker["file"], blocker["line"], blocker["leads_to"]) == ("grammar.y", 4, 5)
