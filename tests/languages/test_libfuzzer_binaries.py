"""Programs that clang linked with libFuzzer run as they are, or are told why they cannot."""

import json
import os
from pathlib import Path

import pytest

from tests.languages.support import SOURCES, by_title, check_the_next_build, report_of
from tests.support import codes, fuzz, kraken, run, titles

RECORDS = SOURCES / "records.c"
SHALLOW = {"abort in read_name", "segv in read_number"}


def compile_with(clang, source, *flags, output="./fuzzer"):
    run(clang, "-g", "-O1", "-fsanitize=fuzzer", source, *flags, "-o", output)
    return output


def test_three_bugs_are_three_rows_through_a_rebuild_and_the_gate(out):
    target = compile_with("clang-14", RECORDS)
    summary = fuzz(out, target)
    assert set(titles(out)) == SHALLOW | {"ill in read_word"}
    assert "no-regions" in codes(summary)
    assert "no-sanitizer" in [each["code"] for each in summary["warnings"]]
    bug = by_title(out)["abort in read_name"]
    assert "abort();" in bug["snippet"]["lines"][3]
    assert kraken("repro", out, bug["id"]).returncode == 1
    (file,) = json.loads(kraken("cover", out, "--json").stdout)["files"]
    assert file["file"].endswith("records.c")
    assert 0 < file["lines"] < file["lines_total"]

    compile_with("clang-14", RECORDS, "-DFIXED", "-DNEW_BUG")
    check_the_next_build(out, target, "abort in read_name", "abort in read_flag")


def test_a_folder_has_its_sanitized_binaries_fuzzed(out):
    os.mkdir("bin")
    compile_with("clang-22", RECORDS, "-fsanitize=address", output="bin/asan")
    compile_with("clang-19", RECORDS, "-fsanitize=memory", output="bin/msan")
    kraken("fuzz", "-o", out, "-j", 1, "--seed", 1, "--execs", 20_000, "--", "bin")
    assert set(titles(out / "msan")) == SHALLOW | {"ill in read_word"}
    bugs = by_title(out / "asan")
    assert set(bugs) == SHALLOW | {"heap-buffer-overflow in read_word"}
    assert "8-byte region" in report_of(out / "asan", bugs["heap-buffer-overflow in read_word"])


def test_a_shared_library_is_covered_and_its_comparisons_are_seen(out):
    flags = ["-g", "-O1", "-fsanitize=fuzzer-no-link", "-shared", "-fPIC"]
    run("clang-14", *flags, RECORDS, "-o", library := Path("librecords.so").absolute())
    fuzz(out, compile_with("clang-14", library))
    assert set(titles(out)) == SHALLOW | {"ill in read_word"}


def test_a_custom_mutator_can_call_the_engine_and_follows_the_set_up(out):
    Path("mutator.c").write_text("""
        #include <stdlib.h>
        size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);
        static int mark;
        int LLVMFuzzerInitialize(int *count, char ***words) { mark = 'M'; return 0; }
        size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed) {
          data[0] = mark;
          return 1 + LLVMFuzzerMutate(data + 1, size ? size - 1 : 0, capacity - 1);
        }
        int LLVMFuzzerTestOneInput(const char *data, size_t size) {
          if (size > 1 && data[0] == 'M' && data[1] < 0)
            abort();
          return 0;
        }""")
    fuzz(out, compile_with("clang-14", "mutator.c"))
    assert titles(out) == ["abort in LLVMFuzzerTestOneInput"]


@pytest.mark.parametrize(
    ("compiler", "flags", "bugs"),
    [("clang-14", [], 1), ("kraken-cc", [], 1), ("clang-14", ["-DWITHOUT_COUNTERS"], 0)],
)
def test_extra_counters_guide_the_search(out, compiler, flags, bugs):
    target = compile_with(compiler, SOURCES / "extra_counters.c", *flags)
    assert fuzz(out, target, "--until-bug", runs=1_000_000)["bugs"] == bugs


def refusal(*command):
    done = kraken("fuzz", "-o", "out", "--execs", 10, "--", *command)
    assert done.returncode == 2
    return " ".join(done.stderr.split())


def test_what_cannot_run_is_named():
    assert "is stripped of the symbols" in refusal(compile_with("clang-14", RECORDS, "-s"))

    # Go's linker puts this mark in every program.
    Path("go.c").write_text('const char info[] = "\\xff Go buildinf:"; int main() {}')
    run("cc", "go.c", "-o", "go_program")
    assert "is a Go program" in refusal("./go_program")

    Path("app.jar").write_bytes(b"PK\3\4")
    assert "runs on the JVM" in refusal("./app.jar")
    for line, cause in (("$dir/jazzer_driver", "runs on the JVM"), ("$dir/t.pkg", "PyInstaller")):
        Path("wrapper").write_text(f"#!/bin/sh\n# LLVMFuzzerTestOneInput\n{line}\n")
        os.chmod("wrapper", 0o755)
        assert cause in refusal("./wrapper")
