"""Warnings about a build and its seeds that can be given before any fuzzing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from kraken_server.corpus.seed_files import SeedFile
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.uninstrumented import find_uncovered
from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.launch import LIBRARIES, library_folders
from kraken_server.ipc.protocol import RunnerKind
from kraken_server.ipc.records import Target
from kraken_server.languages import python
from kraken_server.models import Build, Notice
from kraken_server.target.files import find_libraries, is_runtime, is_system_library
from kraken_server.target.variants import TargetInfo
from kraken_server.toolchain.clang import find_symbolizer
from kraken_server.util.packages import how_to_install
from kraken_server.util.text import printable

# With fewer edges, a program is likely to be only a harness for a library that the system provides.
_THIN_HARNESS_EDGES = 500
_MOST_NAMED = 5  # functions, in one warning


def build_warnings(
    target: Target, fast: TargetInfo, build: Build, seeds: Sequence[SeedFile]
) -> list[Notice]:
    """Returns warnings about missing coverage, symbols and sanitizers, and about input files."""
    found = [*_on_coverage(target, fast), *_on_symbols(target, fast)]
    found += [*_on_files(target, seeds), *_on_sanitizers(fast, build)]
    return [Notice(code=code, message=printable(text), remedy=fix) for code, text, fix in found]


def stale_build_warning(edited: Sequence[str]) -> Notice:
    """Returns the warning that some source files have changed since the target was built."""
    more = f" and {len(edited) - 1:,} more" if edited[1:] else ""
    message = f"The target was built before the last change to {edited[0]}{more}."
    remedy = "Build it again. If `kraken init` set it up, run `kraken build`."
    return Notice(code="stale-build", message=printable(message), remedy=remedy)


def _on_coverage(target: Target, fast: TargetInfo) -> Iterator[tuple[str, str, str]]:
    binary = binary_info_of(target.command[0])
    if fast.has_threads:
        place = "the harness" if binary.is_python else "LLVMFuzzerInitialize or in main()"
        yield (
            "threads-before-fork",
            "The target starts threads before its first input, and runs do not inherit them.",
            f"If runs wait for them, start them in {place}.",
        )
    if fast.runner is RunnerKind.AFL:
        yield (
            "no-regions",
            "The target was built for AFL++, so it has no regions and no coverage by source line, "
            "and its comparisons cannot be seen.",
            "Rebuild it with kraken-cc, which is also faster.",
        )
        return
    if binary.is_python:
        yield from _on_python(fast)
        return
    if binary.is_libfuzzer and not binary.is_rust:
        yield (
            "no-regions",
            "The target was built for libFuzzer, and runs as it is.",
            "A rebuild with kraken-cc would add speed, a dictionary of its constants, the search "
            "for boundaries, exact line coverage, and advice on blockers.",
        )
    for module in [] if binary.is_libfuzzer else fast.code:
        if not module.has_regions:
            yield (
                "no-regions",
                f"{os.fsdecode(module.path)} was built without Kraken's LLVM pass, so it is "
                "slower, and functions stand in for regions.",
                f"Install LLVM's headers, and rebuild with kraken-cc. {how_to_install('llvm-dev')}",
            )
        elif functions := find_uncovered(module.path).names:
            more = len(functions) - _MOST_NAMED
            named = ", ".join(functions[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
            yield (
                "uninstrumented-code",
                f"No coverage is seen in some functions of {os.fsdecode(module.path)}: {named}.",
                "If that code is to be fuzzed, compile its objects and static libraries with "
                "kraken-cc, without assembly, and keep it off any deny list.",
            )
    if names := _uninstrumented_libraries(target, fast):
        yield (
            "uninstrumented-library",
            f"No coverage is seen in {', '.join(names)}.",
            "If that code is to be fuzzed, build it with kraken-cc.",
        )


def _on_python(fast: TargetInfo) -> Iterator[tuple[str, str, str]]:
    if len(fast.code) == 1:
        yield (
            "uninstrumented-code",
            "No coverage is seen outside the script, unless its runs import more.",
            "Import the code to be fuzzed within `with atheris.instrument_imports():`, from its "
            "source files. Build native extensions with kraken-cc.",
        )


def _uninstrumented_libraries(target: Target, fast: TargetInfo) -> list[str]:
    covered = {os.path.realpath(os.fsdecode(module.path)) for module in fast.code}
    is_thin_harness = sum(module.edge_count for module in fast.code) < _THIN_HARNESS_EDGES
    folders = library_folders(target)
    return [
        name
        for name, path in find_libraries(target.command[0], folders).items()
        if path and not is_runtime(name) and os.path.realpath(path) not in covered
        if is_thin_harness or not (is_system_library(path) or path.endswith(f"{LIBRARIES}/{name}"))
    ]


def _on_symbols(target: Target, fast: TargetInfo) -> Iterator[tuple[str, str, str]]:
    modules = (os.fsdecode(module.path) for module in fast.code)
    programs = [] if binary_info_of(target.command[0]).is_python else [target.command[0]]
    compiled = (path for path in modules if not python.is_source(path))
    paths = map(os.path.realpath, [*programs, *compiled, *target.twins])
    for path in filter(_is_stripped, dict.fromkeys(paths)):
        yield (
            "stripped",
            f"{path} is stripped, so its bugs are named by offset, and a rebuild renames them.",
            "Link it without -s, and do not run strip on it.",
        )


def _is_stripped(path: str) -> bool:
    """Says whether a file has no symbols, and no link to a separate file that has them."""
    with suppress(KrakenError), open_module(os.fsencode(path)) as elf:
        return not any(map(elf.has_section, (".symtab", ".debug_info", ".gnu_debuglink")))
    return False


def _on_files(target: Target, seeds: Sequence[SeedFile]) -> Iterator[tuple[str, str, str]]:
    for word in [] if target.cwd else target.command[1:]:
        if not os.path.isabs(word) and os.path.isfile(word):
            yield (
                "relative-path",
                f"The target runs in a scratch folder, so it will not find {word}.",
                "If it should read that file, give the absolute path, or set cwd.",
            )
    if long := sum(seed.size > target.max_len for seed in seeds):
        text = f"Only the first {target.max_len:,} bytes of {long} of the seeds are used."
        yield "long-seeds", text, "Use smaller seeds."


def _on_sanitizers(fast: TargetInfo, build: Build) -> Iterator[tuple[str, str, str]]:
    if not find_symbolizer():
        text = "llvm-symbolizer is missing, so bugs are grouped by address and have no names."
        yield "no-symbolizer", text, how_to_install("llvm")
    for twin in build.variants[1:]:
        if not twin.sanitizers:
            yield (
                "twin-without-sanitizer",
                f"{twin.command[0]} is given as a sanitized build, but has no sanitizer.",
                "Build it with -fsanitize=address, undefined or memory.",
            )
    binary = binary_info_of(build.variants[0].command[0])
    if any(variant.sanitizers for variant in build.variants):
        return
    if binary.is_rust:
        yield (
            "no-sanitizer",
            "No build has a sanitizer, so memory errors in unsafe code go unnoticed.",
            "If it has any, give a build by `cargo +nightly fuzz build` as --sanitized.",
        )
    elif binary.is_python:
        if not all(python.is_source(os.fsdecode(module.path)) for module in fast.code):
            yield (
                "no-sanitizer",
                "No extension has a sanitizer, so most memory errors go unnoticed.",
                "Build the extensions with -fsanitize=address.",
            )
    else:
        yield (
            "no-sanitizer",
            "No build has a sanitizer, so most memory errors go unnoticed.",
            "Make a second build with -fsanitize=address, and give it as --sanitized.",
        )
