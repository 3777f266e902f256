import math
import re
import shutil
import subprocess
from itertools import pairwise

import pytest

from tests.coverage.conftest import cover
from tests.support import CLANGS, TARGETS, fuzz, kraken, run

GATE = (TARGETS / "gate.c").read_text().splitlines()


def line_of(text):
    return next(number for number, line in enumerate(GATE, 1) if text in line)


@pytest.mark.parametrize("clang", CLANGS)
@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O1", "-fsanitize=address"]], ids=" ".join)
def test_the_top_blocker_is_the_planted_gate(build, out, clang, flags):
    summary = fuzz(out, build("gate.c", *flags, clang=clang))
    view = cover(out, "--json")
    top = view["blockers"][0]
    assert (top["file"], top["line"]) == ("tests/targets/gate.c", line_of("the gate"))
    assert top["edges_behind"] > 3 * view["blockers"][1]["edges_behind"]
    for name in ("edges", "edges_total", "regions", "regions_total"):
        assert sum(file[name] for file in view["files"]) == summary[name]

    lines = cover(out, "gate.c", "--json")["lines"]
    assert [line["text"] for line in lines] == GATE
    inputs = [lines[line_of(text) - 1]["inputs"] for text in ("#include", "never reached")]
    assert inputs == [None, 0]
    assert 0 < lines[line_of("always reached") - 1]["inputs"] <= summary["corpus_size"]


def test_text_and_lcov(build, out):
    fuzz(out, build("gate.c"))
    assert re.search(r"gate.c:\d+ in LLVMFuzzerTestOneInput\n +hash\(", cover(out))
    assert re.search(r" 0/\d+ +0% +inner\n", cover(out, "--functions"))
    assert re.search(r"#####.* never reached", cover(out, "tests/targets/gate.c"))
    (out / "info").write_text(cover(out, "--lcov"))
    assert f"SF:{TARGETS.resolve()}/gate.c\n" in (out / "info").read_text()
    command = ["genhtml", "--branch-coverage", "-o", out / "html", out / "info"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    (file,) = (f for f in cover(out, "--json")["files"] if f["file"].endswith("gate.c"))
    assert re.search(r"lines\.+: .* of \d+ lines", done.stdout)
    assert f"LF:{file['lines_total']}\nLH:{file['lines']}\n" in (out / "info").read_text()


def what_lcov_2_refuses(record):
    """Debian 12 has only lcov 1, which makes none of these checks."""

    def rows(kind):
        return [row.split(",") for row in re.findall(f"^{kind}:(.*)", record, re.MULTILINE)]

    lines = {int(line): count != "0" for line, count in rows("DA")}
    taken = {}
    for line, _, _, count in rows("BRDA"):
        taken[int(line)] = taken.get(int(line)) or count not in ("0", "-")
    yield from (f"branches of line {n}" for n in taken if lines.get(n) != taken[n])

    called = {name: count != "0" for count, name in rows("FNDA")}
    if len(called) != len(rows("FN")):
        yield "functions with one name"
    starts = sorted({int(line) for line, _ in rows("FN")})
    for start, end in pairwise([*starts, math.inf]):
        hits = [hit for line, hit in lines.items() if start <= line < end]
        is_called = any(called[name] for line, name in rows("FN") if int(line) == start)
        if not start or not hits or any(hits) != is_called:
            yield f"function at line {start}"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_lcov_files_do_not_contradict_themselves(build, out, level):
    fuzz(out, build("half_run_lines.cpp", level), runs=2000)
    text = cover(out, "--lcov")
    (record,) = (part for part in text.split("end_of_record") if "half_run_lines.cpp\n" in part)
    assert list(what_lcov_2_refuses(record)) == []
    assert re.search(r"^FNDA:[1-9]\d*,LLVMFuzzerTestOneInput$", record, re.MULTILINE)
    assert re.search(r"^BRDA:.*,0$", record, re.MULTILINE)
    assert re.search(r"^BRDA:.*,-$", record, re.MULTILINE)
    assert len(re.findall(r"^FN:\d+,weigh", record, re.MULTILINE)) == 2
    (out / "info").write_text(text)
    assert not run("genhtml", "--branch-coverage", "-o", out / "html", out / "info").stderr


@pytest.mark.parametrize(
    "flags", [["-fuse-ld=lld", "-flto"], ["-Wl,--gc-sections", "-s"]], ids=" ".join
)
def test_cxx_and_other_ways_to_link(build, out, flags):
    summary = fuzz(out, build("throws.cpp", *flags))
    view = cover(out, "--json")
    assert view["total"]["edges_total"] + view["left_out"]["system_edges"] == summary["edges_total"]
    assert [file["file"] for file in view["files"]] == ["tests/targets/throws.cpp"]


def test_code_that_was_built_without_the_pass_has_its_edges(out):
    flags = ["-g", "-fsanitize=fuzzer-no-link", "-c", TARGETS / "gate.c"]
    subprocess.run(["clang-14", *flags], check=True)
    subprocess.run(["kraken-cc", "-fsanitize=fuzzer", "gate.o", "-o", "gate"], check=True)
    summary = fuzz(out, "./gate", "--source-root", TARGETS)
    files = {file["file"]: file for file in cover(out, "--json")["files"]}
    assert sum(file["regions"] for file in files.values()) == summary["regions"]
    edges = {function["name"]: function["edges"] for function in files["gate.c"]["functions"]}
    assert edges["inner"] == 0 < edges["hash"]


def test_only_named_files_under_the_source_root_are_shown(build, out, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "secret").write_text("unnamed")
    (tmp_path / "root" / "gate.c").symlink_to(TARGETS / "gate.c")
    fuzz(out, build("gate.c"), "--source-root", "root")
    for name in ("gate.c", str(TARGETS / "gate.c"), "secret", "../root/secret"):
        done = kraken("cover", out, name)
        assert (done.returncode, done.stdout) == (2, "")
    assert cover(out, "--json")["blockers"][0]["text"] is None


def test_sources_are_found_after_a_build_elsewhere_but_not_for_a_lost_target(build, out):
    shutil.copytree(TARGETS, "container/src")
    subprocess.run(
        ["kraken-cc", "-fsanitize=fuzzer", "container/src/gate.c", "-o", "t"], check=True
    )
    shutil.move("container", "checkout")
    fuzz(out, "./t", "--source-root", "checkout")
    assert cover(out, "gate.c", "--json")["file"] == "src/gate.c"
    shutil.copy(build("maze.c"), "t")
    shutil.rmtree(out / "saved-builds")
    assert "has changed since it was fuzzed" in kraken("cover", out).stderr
