import re
import subprocess
from pathlib import Path

import pytest

from kraken_server.toolchain.arguments import Invocation
from tests.support import codes, fuzz, run, titles

LINKERS = ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld"]
USES_POW = """
#include <math.h>
int power(int base) { return pow(base, base); }
"""
USES_CXX = """
#include <string>
extern "C" int digits(int number) { return std::to_string(number).append(40, ' ').find(' '); }
"""
USES_BOTH = """
int power(int), digits(int);
int LLVMFuzzerTestOneInput(const char *data, long size) { return digits(power(size)) - 1; }
"""
# It has something for every kind of -fsanitize-coverage to trace.
TRACEABLE = """
#define COPY(type) void copy_##type(type *to, const type *from) { *to = *from; }
COPY(char) COPY(short) COPY(int) COPY(long) COPY(__int128)
long compute(float f, double d, int i, long l, long *table, long (*call)(void)) {
  return f < 1.0f && d < 2.0 && l > 5 ? table[9 / i] : 9 / l + call();
}
"""


def libraries_of(program):
    return set(re.findall(r"NEEDED.*\[(.*)\.so", run("readelf", "-d", program).stdout))


@pytest.mark.parametrize(
    ("flags", "cxx_library"),
    [
        *(([linker], {"libstdc++"}) for linker in LINKERS),
        (["-stdlib=libc++"], {"libc++"}),
        (["-static"], set()),
    ],
    ids=str,
)
def test_a_c_harness_gets_the_libraries_that_libfuzzer_would_bring(flags, cxx_library):
    for name, text in {"pow.c": USES_POW, "digits.cpp": USES_CXX, "both.c": USES_BOTH}.items():
        Path(name).write_text(text)
    run("clang++", "-c", "digits.cpp", *(flag for flag in flags if "-stdlib" in flag))
    run("kraken-cc", "-Werror", "-fsanitize=fuzzer", *flags, "both.c", "pow.c", "digits.o")
    run("./a.out", "pow.c")
    assert libraries_of("a.out") & {"libm", "libstdc++", "libc++"} == {"libm"} | cxx_library


def test_a_program_that_is_built_for_libfuzzer_gets_libm():
    Path("main.c").write_text(USES_POW + "int main(int count, char **_) { return power(count); }")
    run("kraken-cc", "-fsanitize=fuzzer-no-link", "main.c")
    assert subprocess.run(["./a.out", "one", "two"]).returncode == 27


def test_a_harness_does_not_load_the_libraries_that_it_does_not_use(build):
    assert {name for name in libraries_of(build("ladder.c")) if "ld-linux" not in name} == {"libc"}


@pytest.fixture(scope="module")
def foreign_objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    (folder / "traceable.c").write_text(TRACEABLE)
    traces = "trace-cmp,trace-div,trace-gep,trace-loads,trace-stores,indirect-calls,stack-depth"
    ways = [
        ("gcc", "trace-pc,trace-cmp"),
        ("clang-14", f"trace-pc,{traces}"),
        ("clang-14", "trace-pc-guard"),
        ("clang-19", "inline-bool-flag,control-flow"),
    ]
    objects = [folder / f"{number}.o" for number in range(len(ways))]
    for path, (compiler, kinds) in zip(objects, ways, strict=True):
        flags = ["-c", "-fPIC", f"-fsanitize-coverage={kinds}", "-o", path]
        run(compiler, *flags, folder / "traceable.c")
        run("objcopy", "--wildcard", "--localize-symbol=co*", path)
    return objects


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"]], ids=str)
def test_objects_with_other_kinds_of_coverage_link(build, out, foreign_objects, flags):
    fuzz(out, build("ladder.c", *flags, *foreign_objects), "--until-bug", runs=2_000_000)
    assert titles(out) == ["abort in climb"]


def test_objects_with_other_kinds_of_coverage_link_into_a_strict_library(foreign_objects):
    run("kraken-cc", "-shared", "-Wl,--no-undefined", *foreign_objects, "-o", "libforeign.so")


def test_a_program_keeps_its_own_coverage_callback():
    Path("own.c").write_text("void _exit(int); void __sanitizer_cov_trace_pc(void) { _exit(7); }")
    Path("main.c").write_text("int main(void) { return 0; }")
    run("gcc", "-c", "-fsanitize-coverage=trace-pc", "main.c")
    run("kraken-cc", "main.o", "own.c")
    assert subprocess.run(["./a.out"]).returncode == 7


def test_a_table_of_edges_without_counters_does_not_stop_the_others_counting(build, tmp_path):
    """It has more rows than the padding behind the counters has bytes."""
    tests = "".join(f"if (*at == {n}) *at = 0;" for n in range(5000))
    Path("large.c").write_text(f"void large(int *at) {{ {tests} }}")
    run("clang", "-c", "-fsanitize-coverage=trace-pc-guard,pc-table", "large.c")
    alone = fuzz(tmp_path / "alone", build("gate.c"))
    mixed = fuzz(tmp_path / "mixed", build("gate.c", tmp_path / "large.o"))
    assert (mixed["edges"], mixed["regions"]) == (alone["edges"], alone["regions"])
    assert mixed["edges_total"] <= 4096  # the page that the counters lie in


@pytest.mark.parametrize("linker", LINKERS)
def test_a_version_script_on_the_program_does_not_hide_its_libraries(build, tmp_path, out, linker):
    Path("nothing.map").write_text("{ local: *; };")
    library = build("library.c", "-shared", "-fPIC", "-Wl,--no-undefined", linker)
    flags = [linker, f"-Wl,--version-script={tmp_path}/nothing.map", "-Wl,--gc-sections", "-s"]
    program = build("uses_library.c", library, *flags)
    assert "__kraken_register" not in run("nm", "--dynamic", program).stdout
    summary = fuzz(out, program, "--until-bug", runs=2_000_000)
    assert (titles(out), codes(summary)) == (["abort in climb"], ["stripped"])


def test_another_platform_is_compiled_with_a_warning_and_refused_when_it_is_linked():
    Path("main.c").write_text("int main(void) { return 0; }")
    words = "Kraken supports only x86-64 Linux targets, and -m32 asks"
    assert f"kraken-cc: warning: {words}" in run("kraken-cc", "-m32", "-c", "main.c").stderr
    assert "sancov" not in run("nm", "main.o").stdout
    done = subprocess.run(["kraken-cc", "-m32", "main.o"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.startswith(f"kraken-cc: error: {words}")) == (1, True)
    assert not run("kraken-cc", "-m32", "-E", "main.c").stderr


@pytest.mark.parametrize(
    ("line", "culprit"),
    [
        ("-mx32", "-mx32"),
        ("-m64 -m32", "-m32"),
        ("-m32 -m64", None),
        ("-target aarch64-linux-gnu -m64", "--target=aarch64-linux-gnu"),
        ("--target=i686-linux-gnu", "--target=i686-linux-gnu"),
        ("--target=i686-linux-gnu -m64", None),
        ("--target=x86_64-linux-gnux32", "--target=x86_64-linux-gnux32"),
        ("--target=x86_64-w64-mingw32", "--target=x86_64-w64-mingw32"),
        ("--target=x86_64-pc-linux-gnu", None),
        ("--target=x86_64-pc-linux-gnu -m32", "-m32"),
        ("-Xlinker -m32", None),
    ],
)
def test_which_options_ask_for_another_platform(line, culprit):
    assert Invocation([*line.split(), "a.c"]).other_platform == culprit
