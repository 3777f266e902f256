"""Builds each program once for every fuzzer, and once more to measure coverage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.peers.tools import AFL_TOOLS, LIBAFL_RUNTIME, LIBFUZZER_CLANG, Tool, clang_version
from benchmarks.programs import RECIPES, Program
from benchmarks.work import ROOT as ROOT
from benchmarks.work import WORK as WORK
from benchmarks.work import digest, run, update


@dataclass(frozen=True)
class Variant:
    """One way to compile the recipes. `targets/common.sh` explains the variables."""

    cc: str
    cxx: str
    cflags: str = "-O2"
    engine: str = "-fsanitize=fuzzer"
    variables: Mapping[str, str] = field(default_factory=dict)
    clang: str = "clang"  # This is the compiler that `cc` runs.
    tool: Tool | None = None  # This must be built first.
    parts: tuple[str, ...] = ()  # These folders of Kraken's end up inside the target.
    relinks: str = ""  # The objects come from this variant.
    has_dictionary: bool = False


def _kraken(cflags: str) -> Variant:
    parts = ("llvm_pass", "executor/runtime", "kraken_server/toolchain")
    return Variant("kraken-cc", "kraken-c++", cflags, parts=parts)


def _afl(cflags: str, cmplog: bool) -> Variant:
    cc = str(AFL_TOOLS.folder / "afl-clang-fast")
    variables = {"AFL_QUIET": "1", "AFL_PATH": str(AFL_TOOLS.folder)}
    if cmplog:
        variables |= {"AFL_LLVM_CMPLOG": "1", "AFL_LLVM_DICT2FILE_NO_MAIN": "1"}
    return Variant(
        cc, f"{cc}++", cflags, variables=variables, tool=AFL_TOOLS, has_dictionary=cmplog
    )


_ASAN = "-O2 -fsanitize=address"
_LIBFUZZER = (
    LIBFUZZER_CLANG,
    LIBFUZZER_CLANG.replace("clang", "clang++"),
    "-O2 -fsanitize=fuzzer-no-link",
)

VARIANTS = {
    "kraken": _kraken("-O2"),
    "kraken-asan": _kraken(_ASAN),
    "libfuzzer": Variant(*_LIBFUZZER, clang=LIBFUZZER_CLANG),
    "libafl": Variant(
        *_LIBFUZZER,
        engine=f"{LIBAFL_RUNTIME.folder}/libFuzzer.a -lstdc++",
        clang=LIBFUZZER_CLANG,
        tool=LIBAFL_RUNTIME,
        relinks="libfuzzer",
    ),
    "afl": _afl("-O2", cmplog=False),
    "afl-asan": _afl(_ASAN, cmplog=False),
    "afl-cmplog": _afl("-O2", cmplog=True),
    "neutral": Variant(
        "clang",
        "clang++",
        "-O0 -fprofile-instr-generate -fcoverage-mapping",
        engine=str(RECIPES / "replay_main.c"),
    ),
}


def binary(program: Program, variant: str) -> Path:
    return program.builds / variant / program.name


def dictionary(program: Program, variant: str) -> Path:
    """Returns the file in which AFL++'s compiler lists the constants that the code compares."""
    return program.builds / variant / f"{program.recipe}.dict"


def build_digest(program: Program, variant: str) -> str:
    """Returns a hash of everything that the binary depends on, wherever the checkout is."""
    chosen = VARIANTS[variant]
    recipe = sorted(path for path in (RECIPES / program.recipe).iterdir() if path.is_file())
    return digest(
        [RECIPES / "common.sh", *recipe, *(ROOT / part for part in chosen.parts)],
        repr(chosen).replace(str(WORK), "").replace(str(ROOT), ""),
        clang_version(chosen.clang),
        chosen.tool and chosen.tool.identity,
        program.patch and program.patch.identity,
    )


def build(program: Program, variant: str) -> None:
    """Does nothing if the binary is up to date."""
    chosen = VARIANTS[variant]
    if chosen.tool:
        chosen.tool.install()
    if chosen.relinks:
        build(program, chosen.relinks)
    stamp = program.builds / variant / f"{program.recipe}.stamp"
    title = f"{program.recipe} for {variant}"
    update(stamp, build_digest(program, variant), title, lambda: _run_recipe(program, variant))


def _run_recipe(program: Program, variant: str) -> None:
    chosen = VARIANTS[variant]
    variables = {"CC": chosen.cc, "CXX": chosen.cxx, "CFLAGS": chosen.cflags, **chosen.variables}
    variables |= {"ENGINE": chosen.engine, "OUT": str(program.builds / variant)}
    if chosen.relinks:
        variables["RELINK"] = str(program.builds / chosen.relinks)
    if chosen.has_dictionary:
        dictionary(program, variant).write_text("")  # The compiler appends to it.
        variables["AFL_LLVM_DICT2FILE"] = str(dictionary(program, variant))
    if program.patch:
        variables["SRC"] = str(program.patch.folder / "src")
        variables["CFLAGS"] += f" {program.patch.link_flags}"
    run(["bash", RECIPES / "fetch.sh"])
    run(["bash", RECIPES / program.recipe / "build.sh"], variables)
