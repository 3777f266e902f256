"""Stands in for clang: adds the instrumentation, and links the runtime."""

import os
import sys

from kraken_server.errors import KrakenError
from kraken_server.native import native_path
from kraken_server.toolchain.arguments import Invocation
from kraken_server.toolchain.clang import find_clang
from kraken_server.toolchain.plugin import find_plugin


def cc() -> None:
    _run("kraken-cc", "gcc")


def cxx() -> None:
    _run("kraken-c++", "g++")


def _run(name: str, mode: str) -> None:
    try:
        clang = find_clang()
        invocation = Invocation(sys.argv[1:])
        # Ours come first where the user's should win, and last where the order of linking matters.
        before = _compile_flags(name, clang, invocation) if invocation.compiles else []
        after = _link_flags(invocation) if invocation.links else []
    except KrakenError as error:
        sys.exit(f"{name}: error: {error}")
    command = [clang, f"--driver-mode={mode}", *_quiet(before), *invocation.arguments]
    os.execv(clang, command + _quiet(after))


def _quiet(flags: list[str]) -> list[str]:
    """An unused flag of ours must not fail a build that has -Werror."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"] if flags else []


def _compile_flags(name: str, clang: str, invocation: Invocation) -> list[str]:
    flags = ["-fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp", "-gline-tables-only"]
    flags.append("-fdebug-info-for-profiling")  # inlined functions keep their whole names
    if invocation.is_sanitized:
        flags.append("-fno-omit-frame-pointer")  # for the stacks of allocations
    try:
        flags.append(f"-fpass-plugin={find_plugin(clang)}")
    except KrakenError as error:
        # Some of configure's checks take any output for a failure.
        if not any("conftest" in source for source in invocation.sources):
            effect = "Functions will stand in for regions, and the target will be slower."
            print(f"{name}: warning: {error.cause} {effect} {error.remedy}", file=sys.stderr)
    return flags


def _link_flags(invocation: Invocation) -> list[str]:
    words = ["--build-id"]
    if invocation.is_shared:
        words += ["-z", "nodelete"]  # its counters stay mapped, so it must not be unloaded
    else:
        if invocation.is_harness:
            words += ["-u", "LLVMFuzzerTestOneInput", native_path("libkraken-driver.a")]
        words += [native_path("core.o"), "--export-dynamic-symbol=__kraken_register", "-ldl"]
    words.append(native_path("shim.o"))
    # As linker arguments, these are out of reach of the user's `-x c`.
    flags = [flag for word in words for flag in ("-Xlinker", word)]
    if not invocation.is_sanitized:
        # Coverage alone would pull in UBSan's runtime, which turns a SIGSEGV into exit status 1.
        flags.append("-fno-sanitize-link-runtime")
    return flags
