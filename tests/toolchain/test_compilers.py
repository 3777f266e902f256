import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from kraken_server.toolchain.arguments import Invocation
from kraken_server.toolchain.plugin import find_plugin
from tests.support import CLANGS, ROOT, TARGETS, bugs_in, codes, fuzz, kraken, run, write_seeds

# The newest that `make test` installs. To save time, only this file uses it.
NEWEST = "22"
EVERY_CLANG = [*CLANGS, f"clang-{NEWEST}", *os.environ.get("KRAKEN_TEST_CLANGS", "").split()]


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


@pytest.mark.parametrize("clang", EVERY_CLANG)
@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-fsanitize=address"]], ids=" ".join)
def test_builds_can_be_fuzzed(build, out, clang, flags):
    summary = fuzz(out, build("ladder.c", *flags, clang=clang), "--until-bug", runs=2_000_000)
    assert [bug["title"] for bug in bugs_in(out)] == ["abort in climb"]
    assert 0 < summary["regions"] <= summary["regions_total"]
    assert codes(summary) == []
    assert "climb" in kraken("cover", out, "--functions").stdout


@pytest.mark.parametrize(
    "flags",
    [["-fuse-ld=lld"], ["-fuse-ld=gold"], ["-fuse-ld=lld", "-flto"], ["-Wl,--gc-sections", "-s"]],
    ids=" ".join,
)
def test_other_ways_to_link(build, out, flags):
    assert fuzz(out, build("ladder.c", *flags), "--until-bug", runs=2_000_000)["bugs"] == 1


@pytest.mark.parametrize("clang", EVERY_CLANG)
def test_regions_of_the_papers_example(clang):
    blocks = re.split(r"^([\w.]+):", ir_of(clang, TARGETS / "regions.ll"), flags=re.MULTILINE)
    bodies = zip(blocks[1::2], blocks[2::2], strict=True)
    flagged = [name for name, body in bodies if re.search("store i8 1, .*__kraken_regions", body)]
    assert flagged == ["A", "B", "C"]


@pytest.mark.parametrize("clang", EVERY_CLANG)
def test_comparisons_are_gated_after_the_sanitizers_have_run(clang):
    ir = ir_of(clang, TARGETS / "ladder.c", "-O1", "-fsanitize=address")
    assert "call void @__sanitizer_cov_trace_const_cmp1" in ir
    assert re.search(r"load i8, [^\n]*@__kraken_gate", ir)


@pytest.fixture
def lone_clang(tmp_path):
    """Clang 14 with no llvm-config beside it, so that LLVM's headers cannot be found."""
    real = Path(shutil.which("clang-14")).resolve()
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").symlink_to(real.parent.parent / "lib")
    return shutil.copy(real, tmp_path / "bin")


def test_without_headers_functions_stand_in_for_regions(lone_clang, out):
    done = compile_with(lone_clang, "-O1", "-fsanitize=fuzzer", TARGETS / "maze.c", "-o", "maze")
    assert done.returncode == 0, done.stderr
    assert "Functions will stand in for regions" in done.stderr
    summary = fuzz(out, "./maze")
    assert codes(summary) == ["no-regions"]
    assert 2 < summary["regions"] <= summary["regions_total"] == 13


def test_a_failed_build_of_the_pass_is_repeated_only_when_something_has_changed(
    lone_clang, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    headers, attempts = tmp_path / "include", tmp_path / "attempts"

    def warning():
        done = compile_with(lone_clang, "-c", TARGETS / "ladder.c")
        assert done.returncode == 0, done.stderr
        return done.stderr

    def install(name, text=""):
        (headers / name).parent.mkdir(parents=True, exist_ok=True)
        (headers / name).write_text(text)

    assert "LLVM's headers" in warning()
    config = tmp_path / "bin/llvm-config"
    config.write_text(f"#!/bin/sh\necho >>{attempts}\necho -I{headers} -include deep/first.h\n")
    config.chmod(0o755)
    install("llvm/Passes/PassBuilder.h")
    install("deep/other.h")
    first = warning()
    assert "'deep/first.h' file not found" in first
    assert (warning(), attempts.read_text()) == (first, "\n")

    install("deep/first.h", "#include <second.h>")
    assert "'second.h' file not found" in warning()
    os.utime(lone_clang)  # as an upgrade would
    warning()
    Path(re.search(r"delete (\S+) to try again", warning())[1]).unlink()
    warning()
    assert attempts.read_text() == "\n" * 4


def test_the_pass_uses_nothing_that_the_newest_llvm_means_to_remove():
    flags = run(f"llvm-config-{NEWEST}", "--cxxflags").stdout.replace("-I", "-isystem").split()
    Path("all.cpp").write_text("".join(f'#include "{s}"\n' for s in ROOT.glob("llvm_pass/*.cpp")))
    run(f"clang++-{NEWEST}", *flags, "-fsyntax-only", "-Werror=deprecated-declarations", "all.cpp")


def test_memcmp_is_traced_where_the_optimiser_expands_it():
    """LLVM 23 has these two passes at this place in its pipeline."""
    clang = f"clang-{NEWEST}"
    run(clang, "-O2", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", TARGETS / "magic.c")
    plugin = find_plugin(str(Path(shutil.which(clang)).resolve()))
    command = [f"opt-{NEWEST}", "-passes=default<O2>", "-S", "magic.ll"]
    command.append("-passes-ep-vectorizer-end=mergeicmps,expand-memcmp")
    assert not re.search("call .*@(bcmp|memcmp)", run(*command).stdout)
    assert "call void @__kraken_trace_bytes" in run(*command, f"-load-pass-plugin={plugin}").stdout


@pytest.mark.parametrize("clang", EVERY_CLANG)
def test_memcmp_of_constant_length_is_traced_and_stays_a_builtin(clang):
    ir = ir_of(clang, TARGETS / "magic.c", "-O2")
    assert "call void @__kraken_trace_bytes" in ir
    assert "builtin" not in ir
    assert '"no-builtin-memcmp"' in ir_of(clang, TARGETS / "magic.c", "-O2", "-fno-builtin-memcmp")
    assert "nobuiltin" in ir_of(clang, TARGETS / "magic.c", "-O2", "-fsanitize=address")


def replay(program, data):
    """Old sanitizers cannot start if addresses are as random as new kernels make them."""
    Path("input").write_bytes(data)
    return subprocess.run(["setarch", "-R", program, "input"], capture_output=True, text=True)


def check_that_only_the_planted_race_is_reported(program):
    done = replay(program, b"no race")
    assert (done.returncode, done.stderr) == (0, "")
    report = replay(program, b"Race").stderr
    assert re.findall(r"Location is global '(\w+)'", report) == ["unguarded"]
    assert report.count("WARNING: ThreadSanitizer") == 1


@pytest.mark.parametrize("clang", EVERY_CLANG)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_tsan_checks_the_program_and_not_its_coverage(build, clang, level):
    flags = [level, "-fsanitize=thread"]
    check_that_only_the_planted_race_is_reported(build("two_threads.c", *flags, clang=clang))
    # The program has no one-byte write of its own. Checks that report nothing would still be slow.
    assert "call void @__tsan_write1(" not in ir_of(clang, TARGETS / "two_threads.c", *flags)


def test_tsan_does_not_report_coverage_that_was_built_without_the_pass(build, lone_clang):
    program = build("two_threads.c", "-fsanitize=thread", clang=lone_clang)
    check_that_only_the_planted_race_is_reported(program)


@pytest.mark.parametrize("clang", EVERY_CLANG)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_msan_does_not_report_coverage(build, clang, level):
    done = replay(build("two_threads.c", level, "-fsanitize=memory", clang=clang), b"no race")
    assert (done.returncode, done.stderr) == (0, "")


CHECKED_HEADER = """
#include <assert.h>
static inline int weight(int index) {
  static const int weights[] = {1, 26, 676};
  assert(index);
  return weights[index];
}
"""
CHECKED_SOURCE = """
#include <string.h>
#include "weight.h"
const char *place(void) { return __FILE__ ":4"; }
int weigh(const char *word, int index) { return strcmp(word, "data.csv") + weight(index); }
"""


@pytest.mark.parametrize("clang", EVERY_CLANG)
@pytest.mark.parametrize("spell", [str, os.path.abspath], ids=["relative", "absolute"])
def test_file_names_and_the_sanitizers_strings_are_not_tokens(clang, spell):
    Path("weight.h").write_text(CHECKED_HEADER)
    Path("a.c").write_text(CHECKED_SOURCE)
    done = compile_with(clang, "-c", "-fsanitize=address,undefined", spell("a.c"))
    assert done.returncode == 0, done.stderr
    run("objcopy", "-O", "binary", "--only-section=__kraken_tokens", "a.o", "tokens")
    assert Path("tokens").read_bytes() == b"\x08data.csv\x05index"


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
