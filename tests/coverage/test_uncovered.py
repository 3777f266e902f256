"""Code without coverage in a static link, and code without symbols."""

import os
import shutil
from pathlib import Path

import pytest

from kraken_server.coverage.uninstrumented import find_uncovered
from tests.support import TARGETS, codes, fuzz, run, titles, write_seeds

FUNCTIONS = ["library_parse", "read_body", "read_header", "read_name"]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A static library that gcc built, from a file with the same name as one of Kraken's."""
    folder = tmp_path_factory.mktemp("plain")
    shutil.copy(TARGETS / "two_crashes.c", folder / "core.c")
    run("gcc", "-O2", "-g", "-fPIC", f"-I{TARGETS}", "-c", folder / "core.c", "-o", folder / "a.o")
    run("ar", "rcs", folder / "libplain.a", folder / "a.o")
    return folder / "libplain.a"


def uncovered_in(program):
    return sorted(find_uncovered(os.fsencode(program)).names)


@pytest.mark.parametrize(
    ("clang", "flags"),
    [
        ("clang-14", "-O0"),
        ("clang-14", "-fsanitize=address,undefined -fuse-ld=gold"),
        ("clang-14", "-fsanitize=thread -fuse-ld=lld -flto"),
        ("clang-19", "-fsanitize=memory"),
        ("clang-19", "-fsanitize=leak -static-libstdc++ -static-libgcc"),
        ("clang-22", "-O2 -fsanitize=thread -fuse-ld=lld -Wl,--gc-sections"),
    ],
)
def test_the_toolchains_code_is_not_named_and_the_users_is(build, plain, clang, flags):
    program = build("throws.cpp", *flags.split(), "-Wl,-u,library_parse", plain, clang=clang)
    assert uncovered_in(program) == FUNCTIONS


def test_an_empty_function_does_not_expose_the_runtime_that_follows_it():
    source = "int LLVMFuzzerTestOneInput() { return 0; } void never() { __builtin_unreachable(); }"
    Path("t.c").write_text(source)
    run("kraken-cc", "-O2", "-fsanitize=fuzzer", "t.c")
    assert uncovered_in("a.out") == []


def test_cxx_functions_are_named_as_in_their_source(build, tmp_path):
    Path("plain.cpp").write_text(
        "#include <vector>\n"
        "namespace { int hidden() { return std::vector<int>(9).size(); } }\n"
        "namespace shop { struct Till { int sum() const; }; }\n"
        "int shop::Till::sum() const { return hidden(); }\n"
    )
    run("g++", "-c", "plain.cpp")
    assert uncovered_in(build("ladder.c", tmp_path / "plain.o")) == ["hidden", "shop::Till::sum"]


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"]], ids=str)
def test_it_gets_a_warning_and_each_crash_in_it_is_a_bug(build, plain, out, tmp_path, flags):
    seeds = write_seeds(tmp_path / "seeds", b".", b"H", b"B", b"N")
    summary = fuzz(out, build("uses_library.c", *flags, plain), "-i", seeds, runs=1)
    assert codes(summary) == ["uninstrumented-code"]
    assert all(name in summary["warnings"][0]["message"] for name in FUNCTIONS)
    assert titles(out) == ["segv in read_body", "segv in read_header", "segv in read_name"]


def test_a_stripped_target_gets_a_warning_unless_it_names_a_file_of_symbols(build, tmp_path):
    run("objcopy", "--only-keep-debug", build("maze.c"), "t.debug")
    run("strip", build("maze.c"), "-o", "t")
    assert codes(fuzz(tmp_path / "bare", "./t", runs=1)) == ["stripped"]
    run("objcopy", "--add-gnu-debuglink=t.debug", "t")
    assert codes(fuzz(tmp_path / "linked", "./t", runs=1)) == []
