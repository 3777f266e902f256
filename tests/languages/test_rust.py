"""A project's cargo-fuzz targets are built with stable Rust, and their panics are bugs."""

import json
import os
import shutil
from pathlib import Path

import pytest

from kraken_server.languages import rust
from tests.languages.support import (
    SOURCES,
    by_title,
    check_the_next_build,
    fix_one_bug_and_add_another,
    report_of,
)
from tests.support import kraken, run
from tests.test_docs import block, follow

CHECK = "panic in records::Reader::check"
HASH = "::h0123456789abcdef"


def test_the_guide_and_then_a_new_version_with_other_symbols(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # With these, libFuzzer compiles in half the time, and only for the first build.
    monkeypatch.setenv("CXXFLAGS", "-O0 -g0")
    monkeypatch.setenv("CXX", "ccache c++")
    monkeypatch.chdir(shutil.copytree(SOURCES / "crate", tmp_path / "records"))
    table, _, listed, coverage, _ = follow(block("from-cargo-fuzz.md", "sh"))
    assert "fuzz/fuzz_targets/resize.rs" in table
    assert "the name is reserved, with 0 more bytes" in listed
    assert not Path("fuzz/target").exists()

    bugs = by_title("out/read")
    assert set(bugs) == {CHECK, "panic in records::Reader::last", "panic in records::read_key"}
    assert {(bug["kind"], bug["location"]["file"]) for bug in bugs.values()} == {
        ("panic", "src/lib.rs")
    }
    (typed,) = by_title("out/resize").values()
    assert "(\n    123456789,\n    true,\n)" in report_of("out/resize", typed)
    assert "harness's type" not in report_of("out/read", bugs[CHECK])

    assert "src/lib.rs" in coverage
    assert "hex-" not in coverage
    assert "library/core" not in coverage
    files = json.loads(kraken("cover", "out", "--dependencies", "--json").stdout)["files"]
    assert any("/hex-" in each["file"] and each["lines"] for each in files)

    Path("Cargo.toml").write_text(Path("Cargo.toml").read_text().replace("0.1.0", "0.2.0"))
    fix_one_bug_and_add_another(Path("src/lib.rs"), "std::hint::black_box(rest);")
    run("kraken", "build", RUSTFLAGS="-Csymbol-mangling-version=v0")
    check_the_next_build(
        "out/read", os.path.abspath("fuzz/bin/read"), CHECK, "panic in records::read"
    )


def test_a_project_without_targets_or_with_an_error_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(shutil.copytree(SOURCES / "crate", tmp_path / "records"))
    shutil.rmtree("src")
    done = kraken("init", fresh=True)
    assert done.returncode == 2
    assert "no targets specified in the manifest" in done.stderr
    shutil.rmtree("fuzz")
    assert "has no cargo-fuzz target" in kraken("init", fresh=True).stderr


@pytest.mark.parametrize(
    ("older", "newer", "name"),
    [
        (f"a::parse{HASH} (.llvm.12)", "a::parse::<&[u8]> (.llvm.3)", "a::parse"),
        (f"a::B$LT$T$GT$::f{HASH}", "<a::B<alloc::vec::Vec<u8>>>::f", "a::B::f"),
        (f"_$LT$a..B$u20$as$u20$c..D$LT$T$GT$$GT$::f{HASH}", "<a::B as c::D<u8>>::f", "a::B::f"),
        (f"a::m::_$LT$impl$u20$a..B$GT$::f{HASH}", "<a::B>::f::<fn() -> u8>", "a::B::f"),
        (f"a::m::_$LT$impl$u20$c..D$u20$for$u20$u8$GT$::f{HASH}", "<u8 as c::D>::f", "u8::f"),
        (f"a::f::_$u7b$$u7b$closure$u7d$$u7d${HASH}", "a::f::{closure#1}", "a::f"),
    ],
)
def test_both_ways_to_name_a_symbol_give_one_name(older, newer, name):
    assert {rust.bare_name(each) for each in (older, newer, name)} == {name}
