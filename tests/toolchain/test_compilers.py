import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from kraken_server.toolchain.arguments import Invocation
from tests.support import CLANGS, TARGETS, bugs_in, codes, fuzz, write_seeds


def compile_with(clang, *arguments, **options):
    environment = os.environ | {"KRAKEN_CLANG": str(clang)}
    command = ["kraken-cc", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def ir_of(clang, source, *flags):
    done = compile_with(
        clang, "-S", "-emit-llvm", "-fno-discard-value-names", *flags, source, "-o-"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("clang", CLANGS)
@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-fsanitize=address"]], ids=" ".join)
def test_builds_can_be_fuzzed(build, out, clang, flags):
    summary = fuzz(out, build("ladder.c", *flags, clang=clang), "--until-bug", runs=2_000_000)
    assert [bug["title"] for bug in bugs_in(out)] == ["abort in climb"]
    assert 0 < summary["regions"] <= summary["regions_total"]
    assert codes(summary) == []


@pytest.mark.parametrize(
    "flags",
    [["-fuse-ld=lld"], ["-fuse-ld=gold"], ["-fuse-ld=lld", "-flto"], ["-Wl,--gc-sections", "-s"]],
    ids=" ".join,
)
def test_other_ways_to_link(build, out, flags):
    assert fuzz(out, build("ladder.c", *flags), "--until-bug", runs=2_000_000)["bugs"] == 1


@pytest.mark.parametrize("clang", CLANGS)
def test_regions_of_the_papers_example(clang):
    blocks = re.split(r"^([\w.]+):", ir_of(clang, TARGETS / "regions.ll"), flags=re.MULTILINE)
    bodies = zip(blocks[1::2], blocks[2::2], strict=True)
    flagged = [name for name, body in bodies if re.search("store i8 1, .*__kraken_regions", body)]
    assert flagged == ["A", "B", "C"]


@pytest.mark.parametrize("clang", CLANGS)
def test_comparisons_are_gated_after_the_sanitizers_have_run(clang):
    ir = ir_of(clang, TARGETS / "ladder.c", "-O1", "-fsanitize=address")
    assert "call void @__sanitizer_cov_trace_const_cmp1" in ir
    assert re.search(r"load i8, [^\n]*@__kraken_gate", ir)


def test_without_headers_functions_stand_in_for_regions(tmp_path, out):
    real = Path(shutil.which("clang-14")).resolve()
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").symlink_to(real.parent.parent / "lib")
    lone_clang = shutil.copy(real, tmp_path / "bin")
    done = compile_with(lone_clang, "-O1", "-fsanitize=fuzzer", TARGETS / "maze.c", "-o", "maze")
    assert done.returncode == 0, done.stderr
    assert "Functions will stand in for regions" in done.stderr
    summary = fuzz(out, "./maze")
    assert codes(summary) == ["no-regions"]
    assert 2 < summary["regions"] <= summary["regions_total"] == 13


def test_a_missing_clang_is_named():
    done = compile_with("no-such-clang", "-c", "x.c")
    assert done.returncode == 1
    assert "KRAKEN_CLANG is no-such-clang" in done.stderr


def test_without_a_fuzzer_targets_behave_as_ordinary_builds(build, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZ", b"FUZZ")
    for program in (build("ladder.c"), build("ladder_main.c")):
        statuses = [subprocess.run([program, seed]).returncode for seed in sorted(seeds.iterdir())]
        assert statuses == [0, -6]


def test_a_program_with_its_own_main_links_with_the_fuzzer_flag():
    source = "int main(void) { return 7; }"
    done = compile_with("clang", "-Werror", "-fsanitize=fuzzer", "-xc", "-", input=source)
    assert (done.returncode, done.stderr) == (0, "")
    assert subprocess.run(["./a.out"]).returncode == 7


def test_cxx(build, out):
    fuzz(out, build("throws.cpp"), "--until-bug")
    assert [bug["title"] for bug in bugs_in(out)] == ["abort in shop::Parser::parse"]


@pytest.mark.parametrize(
    ("line", "compiles", "links"),
    [
        ("a.c -o a", True, True),
        ("-c a.cpp", True, False),
        ("a.o b.o -lm", False, True),
        ("-E a.c", False, False),
        ("-c a.s", False, False),
        ("-r a.o -o b.o", False, False),
        ("-v", False, False),
        ("-o a.c -x c -", True, True),
    ],
)
def test_what_a_command_line_asks_for(line, compiles, links):
    invocation = Invocation(line.split())
    assert (invocation.compiles, invocation.links) == (compiles, links)


def test_response_files_are_read():
    Path("flags").write_text("-c 'a b.c' -fsanitize=address,fuzzer")
    invocation = Invocation(["@flags"])
    assert invocation.arguments == ["-c", "a b.c", "-fsanitize=address"]
    assert not invocation.links
