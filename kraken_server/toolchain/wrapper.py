"""Runs clang with the flags that add Kraken's instrumentation and link its runtime."""

import os
import sys

from kraken_server.errors import KrakenError
from kraken_server.toolchain.archives import object_with_records
from kraken_server.toolchain.arguments import Invocation
from kraken_server.toolchain.clang import find_clang, tool_beside
from kraken_server.toolchain.plugin import find_plugin
from kraken_server.util.packages import how_to_install
from kraken_server.util.system import native_path

# These macros of AFL++ do nothing in Kraken.
_COVERAGE_MACROS = ("COVERAGE_ON", "COVERAGE_OFF", "COVERAGE_DISCARD", "COVERAGE_SKIP")
_LEAK_MACROS = ("LEAK_CHECK", "LSAN_ON", "LSAN_OFF")


def _c_call(result: str, name: str, parameter: str = "void", argument: str = "") -> str:
    """Returns an expression that declares a runtime function and calls it, in C or in C++."""
    name = f"__kraken_afl_{name}"
    declaration = f'extern {result} {name}({parameter}) __asm__("{name}")'
    return f"(__extension__({{ {declaration}; {name}({argument}); }}))"


# AFL++'s macros are defined in terms of the functions in executor/runtime/optional/.
_MACROS = {
    "COMPILER": "1",
    "HAVE_MANUAL_CONTROL": "1",
    "INIT()": _c_call("void", "init"),
    "LOOP(runs)": _c_call("int", "loop", "unsigned", "runs"),
    "FUZZ_TESTCASE_BUF": _c_call("unsigned char *", "buffer"),
    "FUZZ_TESTCASE_LEN": _c_call("unsigned", "length"),
    **{f"{name}()": "struct __kraken;" for name in ("FUZZ_INIT", "COVERAGE", "COVERAGE_START_OFF")},
    **{f"{name}()": "((void)0)" for name in (*_COVERAGE_MACROS, *_LEAK_MACROS)},
}

AFL_MACROS = [f"-D__AFL_{name}={text}" for name, text in _MACROS.items()]


def cc() -> None:
    """Runs the `kraken-cc` command."""
    _run("kraken-cc", "gcc")


def cxx() -> None:
    """Runs the `kraken-c++` command."""
    _run("kraken-c++", "g++")


def llvm_tool() -> None:
    """Runs LLVM's own tool for `kraken-llvm-ar` or `kraken-llvm-ranlib`.

    For link-time optimisation, CMake looks for LLVM's archiver under the compiler's prefix.
    """
    name = os.path.basename(sys.argv[0]).removeprefix("kraken-")
    try:
        if not (tool := tool_beside(find_clang(), name)):
            raise KrakenError(f"{name} is not installed.", how_to_install("llvm"))
    except KrakenError as error:
        sys.exit(f"kraken-{name}: error: {error}")
    os.execv(tool, [tool, *sys.argv[1:]])


def _run(name: str, mode: str) -> None:
    try:
        clang = find_clang()
        invocation = Invocation(sys.argv[1:])
        _check_platform(name, invocation)
        is_instrumented = invocation.compiles and not invocation.other_platform
        # Compiler flags go first, so that the user's win. Linker flags go last, as order matters.
        before = _compile_flags(name, clang, invocation) if is_instrumented else []
        before += AFL_MACROS if invocation.sources else []
        after = _link_flags(invocation, mode) if invocation.links else []
        if after and (path := object_with_records(clang, invocation.words)):
            after += ["-Xlinker", path]
    except KrakenError as error:
        sys.exit(f"{name}: error: {error}")
    command = [clang, f"--driver-mode={mode}", *_quiet(before), *invocation.arguments]
    os.execv(clang, command + _quiet(after))


def _quiet(flags: list[str]) -> list[str]:
    """Marks flags as possibly unused, so that they cannot fail a build that has -Werror."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"] if flags else []


def _warn(name: str, invocation: Invocation, text: str) -> None:
    # Some of configure's checks take any output for a failure.
    if not any("conftest" in source for source in invocation.sources):
        print(f"{name}: warning: {text}", file=sys.stderr)


def _check_platform(name: str, invocation: Invocation) -> None:
    """Refuses to link for another platform, and warns about compiling for one.

    Compiling is allowed because a build may also compile firmware or BPF with its $CC.
    """
    if not (option := invocation.other_platform):
        return
    cause = f"Kraken supports only x86-64 Linux targets, and {option} asks for another kind."
    remedy = "Remove that option, or use clang itself for what is not to be fuzzed."
    if invocation.links:
        raise KrakenError(cause, remedy)
    if invocation.compiles:
        _warn(name, invocation, f"{cause} This file is compiled without coverage. {remedy}")


def _export_lists(invocation: Invocation) -> None:
    """Puts the allowlist and the denylist in the environment, where the LLVM pass reads them."""
    for kind in ("ALLOWLIST", "DENYLIST"):
        ours = f"KRAKEN_{kind}"
        given = (invocation.lists.get(ours), os.getenv(ours), os.getenv(f"AFL_LLVM_{kind}"))
        if path := next(filter(None, given), None):
            if not os.path.isfile(path):
                cause = f"The {kind.lower()} {path} is not a file."
                raise KrakenError(cause, "Give its full path.")
            os.environ[ours] = path


def _compile_flags(name: str, clang: str, invocation: Invocation) -> list[str]:
    _export_lists(invocation)
    flags = ["-fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp", "-gline-tables-only"]
    flags.append("-fdebug-info-for-profiling")  # Inlined functions keep their full names.
    flags.append("-fno-discard-value-names")  # Blockers are explained by the names of parameters.
    if invocation.is_sanitized:
        flags.append("-fno-omit-frame-pointer")  # Sanitizers need it for allocation stacks.
    try:
        flags.append(f"-fpass-plugin={find_plugin(clang)}")
    except KrakenError as error:
        effect = "Functions will stand in for regions, and the target will be slower."
        _warn(name, invocation, f"{error.cause} {effect} {error.remedy}")
    return flags


def _libfuzzer_libraries(invocation: Invocation, mode: str) -> list[str]:
    """Returns the libraries that clang links with libFuzzer, which harnesses use without naming."""
    if invocation.is_shared or invocation.has_flag("-nostdlib", "-nodefaultlibs"):
        return []
    libraries = []
    if invocation.is_harness and mode == "gcc" and not invocation.has_flag("-nostdlib++"):
        libraries = ["-lstdc++"]  # clang reads this as whichever library -stdlib= chooses.
        if invocation.has_static_cxx_library:
            libraries = ["-Wl,--push-state,-Bstatic", *libraries, "-Wl,--pop-state"]
    if invocation.sanitizers:
        libraries += ["-lm", "-lpthread", "-lrt", "-lresolv"]
    # A library that the target does not use is not loaded, so it does not slow a start or a fork.
    return ["-Wl,--push-state,--as-needed", *libraries, "-Wl,--pop-state"] if libraries else []


def _link_flags(invocation: Invocation, mode: str) -> list[str]:
    words = ["--build-id"]
    if invocation.is_shared:
        words += ["-z", "nodelete"]  # Its counters stay mapped, so it must not be unloaded.
    else:
        if invocation.is_harness:
            words += ["-u", "LLVMFuzzerTestOneInput"]
        words.append(native_path("libkraken-driver.a"))
        words += [native_path("core.o"), "--export-dynamic-symbol=__kraken_register", "-ldl"]
    # libtool may have added the shim already, having seen it in a trial link of C++.
    if not any(word.endswith("/_native/shim.o") for word in invocation.arguments):
        words.append(native_path("shim.o"))
    # As linker arguments, these are out of reach of the user's `-x c`.
    flags = [flag for word in words for flag in ("-Xlinker", word)]
    flags += _libfuzzer_libraries(invocation, mode)
    if not invocation.is_sanitized:
        # Coverage alone would pull in UBSan's runtime, which turns a SIGSEGV into exit status 1.
        flags.append("-fno-sanitize-link-runtime")
    return flags
